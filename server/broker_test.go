package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMessagesArriveInOrderAndStopAtUnsubscribe(t *testing.T) {
	f := newFixture(t, setup{})
	listener, talker := f.dial(), f.dial()
	assert.Equal(t, `["subscribe" "news" 1]`, listener.Do("SUBSCRIBE news"))
	assert.Contains(t, listener.Do("GET k"), "Can't execute 'get'")
	for i := range 500 {
		require.Equal(t, "1", talker.Do(fmt.Sprint("PUBLISH news ", i)))
	}
	listener.Send("UNSUBSCRIBE\r\n")
	for i := range 500 {
		require.Equal(t, fmt.Sprintf(`["message" "news" "%d"]`, i), listener.Receive().String())
	}
	assert.Equal(t, `["unsubscribe" "news" 0]`, listener.Receive().String())
	assert.Equal(t, "0", talker.Do("PUBLISH news late"))
	assert.Equal(t, "nil", listener.Do("GET k"))
}

func TestAStalledSubscriberIsDroppedAndBlocksNobody(t *testing.T) {
	f := newFixture(t, setup{})
	stalled, reading, talker := f.dial(), f.dial(), f.dial()
	stalled.Do("SUBSCRIBE news")
	reading.Do("SUBSCRIBE news")
	text := strings.Repeat("x", 1<<20)
	// 64 MiB may be unread and 32 more queued, on top of what the kernel's buffers take.
	for range 64 + 32 + 48 {
		talker.Call("PUBLISH", "news", text)
		require.Len(t, reading.Receive().Items[2].Text, len(text))
	}
	f.waitForClients(2)
	assert.Equal(t, "1", talker.Do("PUBLISH news x"))
	assert.Contains(t, f.log.String(), "subscriber that fell behind")
}
