package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/service"
)

func TestConnectionsWithNoTokenKeepNobodyOut(t *testing.T) {
	f := newFixture(t, setup{Config: service.Config{MaxClients: 3}, maxMemory: 1 << 20})
	known := f.dial()
	assert.Equal(t, pong, known.do("GET /ping", ""))

	refused, silent := f.dial().with(), f.dial()
	assert.Contains(t, refused.do("GET /ping", ""), "401 ")
	room := int(f.listener.lobby.size()/lobbyConnBytes) + 1
	for range room + 20 {
		f.dial()
	}
	assert.Equal(t, "200 ", f.dial().do("GET /proxy", ""))
	assert.Equal(t, pong, f.dial().do("GET /ping", ""))
	assert.Equal(t, pong, known.do("GET /ping", ""), "a connection that has logged in stays")
	assert.LessOrEqual(t, f.lobby().conns, room)
	assert.Zero(t, f.service.Status().Rejected)
	for _, oldest := range []*client{refused, silent} {
		_, err := oldest.in.ReadByte()
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestAConnectionIsNotEvictedBeforeItIsRead(t *testing.T) {
	f := newFixture(t, setup{})
	l := lobby{freeBytes: func() int64 { return lobbyConnBytes }, warn: quiet.Warn}
	unread, next := newConn(f.listener, f.dial().Conn.(*net.TCPConn)), newConn(f.listener, nil)
	require.Zero(t, l.tryJoin(unread))
	time.Sleep(loginGrace)
	assert.Positive(t, l.tryJoin(next))
	l.startGrace(unread)
	time.Sleep(loginGrace)
	assert.Zero(t, l.tryJoin(next))
	assert.True(t, unread.evicted.Load())
}

func TestPastMaxClientsAProxyIsAnsweredAndACommandRefused(t *testing.T) {
	f := newFixture(t, setup{Config: service.Config{MaxClients: 1}})
	first := f.dial()
	assert.Equal(t, pong, first.do("GET /ping", ""))

	for request, want := range map[string]string{
		"GET /proxy":  "200 ",
		"GET /incr/n": `503 {"error":"ERR max number of clients reached"}`,
	} {
		c := f.dial()
		assert.Equal(t, want, c.do(request, ""))
		_, err := c.in.ReadByte()
		assert.ErrorIs(t, err, io.EOF)
	}
	assert.Equal(t, `200 {"result":0}`, first.do("GET /dbsize", ""))
}

func TestUnfinishedHeadersMakeWayForAProxys(t *testing.T) {
	f := newFixture(t, setup{maxMemory: 1 << 20})
	const valueBytes = 500_000
	var stalled []*client
	for held := int64(0); len(stalled) < 3; {
		c := f.dial()
		_, err := fmt.Fprint(c, "GET /proxy HTTP/1.1\r\nCookie: ", strings.Repeat("v", valueBytes))
		require.NoError(t, err)
		held += headerByteCost*valueBytes - freeHeaderBytes
		f.await("the header has arrived", func() bool { return f.lobby().headerBytes >= held })
		stalled = append(stalled, c)
	}
	assert.Zero(t, f.service.Memory.Used(), "clients that have logged in keep their memory")

	assert.Equal(t, "200 ", f.dial().do("GET /proxy", "", "Cookie: "+strings.Repeat("v", valueBytes)))
	assert.Contains(t, stalled[0].receive(), "400 ")
}

func TestAHeaderThatCannotFitIsAnswered(t *testing.T) {
	f := newFixture(t, setup{maxMemory: 1 << 20})
	assert.Contains(t, f.dial().do("GET /proxy", "", strings.Repeat("a:\r\n", 200_000)+"a:"), "400 ")
}

func TestAProxysHeaderNeverWaitsForTheMemoryOfClients(t *testing.T) {
	f := newFixture(t, setup{maxMemory: 1 << 20})
	all := f.service.Memory.NewAccount(nil).NewClaim()
	all.Set(int(f.service.Memory.Limit()))
	defer all.Set(0)
	cookie := "Cookie: " + strings.Repeat("v", 32<<10)
	assert.Equal(t, "200 ", f.dial().do("GET /proxy", "", cookie))
	assert.Contains(t, f.dial().do("GET /ping", "", cookie), `503 {"error":"OOM`)
}

func TestShutdownDoesNotWaitForASilentConnection(t *testing.T) {
	f := newFixture(t, setup{})
	f.dial()
	f.await("it is accepted", func() bool { return f.lobby().conns == 1 })
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second) // net/http alone waits five
	defer cancel()
	assert.NoError(t, f.server.Shutdown(ctx))
}
