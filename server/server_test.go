package server

import (
	"context"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine/limit"
	"rlserver/internal/resptest"
)

func TestMaxClients(t *testing.T) {
	f := newFixture(t, setup{MaxClients: 1})
	first := f.dial()
	first.Do("PING")
	second := f.dial()
	assert.Equal(t, "-ERR max number of clients reached", second.Receive().String())
	second.RequireClosed()

	require.NoError(t, first.Conn.Close())
	f.waitForClients(0)
	assert.Contains(t, f.dial().Do("INFO stats"), "rejected_connections:1")
}

func TestShutdownAnswersEveryCommandThatRan(t *testing.T) {
	f := newFixture(t, setup{})
	idle, busy := f.dial(), f.dial()
	idle.Do("PING")
	busy.Do("PING")
	lim := limit.Limit{Algorithm: limit.Fixed, Max: limit.MaxAmount, Window: time.Hour}
	go func() {
		batch := strings.Repeat(resptest.Encode("RL.FIXED", "k", strconv.FormatInt(lim.Max, 10), "1h"), 100)
		for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
			_, err = io.WriteString(busy.Conn, batch)
		}
	}()
	stopped := make(chan error)
	go func() { stopped <- f.shutdown(resptest.Patience) }()

	var answered int64
	for _, err := busy.TryReceive(); err == nil; _, err = busy.TryReceive() {
		answered++
	}
	idle.RequireClosed()
	require.NoError(t, <-stopped)
	d, err := f.engine.Peek("k", lim, 0)
	require.NoError(t, err)
	assert.Equal(t, lim.Max-d.Remaining, answered)
}

func TestShutdownGivesUpOnAClientThatDoesNotRead(t *testing.T) {
	f := newFixture(t, setup{})
	f.dial().Send(strings.Repeat(resptest.Encode("ECHO", strings.Repeat("x", 1<<20)), 40))
	require.ErrorIs(t, f.shutdown(300*time.Millisecond), context.DeadlineExceeded)
	assert.Empty(t, f.clients())
}
