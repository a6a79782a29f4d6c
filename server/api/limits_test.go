package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRequestsPastALimitAreRefused(t *testing.T) {
	f := newFixture(t, setup{})
	const tooLarge = `413 {"error":"ERR `
	c := f.dial()
	c.send("POST /", "", fmt.Sprint("Content-Length: ", maxBodyBytes+1))
	assert.Contains(t, c.receive(), tooLarge+"the body", "before any of it is sent")

	c = f.dial()
	c.send("POST /", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", maxBodyBytes+1, strings.Repeat(" ", maxBodyBytes+1)), "Transfer-Encoding: chunked")
	assert.Contains(t, c.receive(), tooLarge+"the body")

	words := func(n int) string { return `["DEL"` + strings.Repeat(",1", n-1) + "]" }
	assert.Contains(t, f.dial().do("POST /set/k", strings.Repeat("v", maxWordBytes+1)), tooLarge+"an argument")
	assert.Contains(t, f.dial().do("POST /", words(maxWords+1)), tooLarge+"the request is over its limit of 131072 arguments")
	assert.Contains(t, f.dial().do("POST /pipeline", array(`["INCR","n"]`, maxCommands+1)), tooLarge+"the request is over its limit of 10000 commands")

	f.dial().play([]exchange{
		{"GET /dbsize", "", `200 {"result":0}`},
		{"POST /set/k", strings.Repeat("v", maxWordBytes), `200 {"result":"OK"}`},
		{"POST /", words(maxWords), `200 {"result":0}`},
		{"POST /", fmt.Sprintf("%-*s", 1_000_000, `["PING"]`) + strings.Repeat(" ", maxBodyBytes-1_000_000), pong},
		{"POST /pipeline", array(`["INCR","n"]`, maxCommands), `200 [{"result":1},`},
		{"POST /multi-exec", array(`["INCR","n"]`, maxCommands), `200 [{"result":10001},`},
		{"GET /get/n", "", `200 {"result":"20000"}`},
	})
	f.await("an idle connection holds little", func() bool { return f.service.Memory.Used() < 256<<10 })
}

func TestMemoryFollowsWhatHasArrived(t *testing.T) {
	f := newFixture(t, setup{})
	holds := func(least, most int64) func() bool {
		return func() bool { return f.service.Memory.Used() >= least && f.service.Memory.Used() <= most }
	}
	c := f.dial()
	c.send("POST /set/k", strings.Repeat("v", 100_000), fmt.Sprint("Content-Length: ", maxBodyBytes))
	f.await("the body is counted", holds(100_000, 200_000))
	require.NoError(t, c.Close())
	f.await("a client that has gone holds nothing", func() bool { return f.service.Memory.Used() == 0 })

	c = f.dial()
	_, err := fmt.Fprint(c, "GET /dbsize HTTP/1.1\r\nCookie: ", strings.Repeat("v", 500_000))
	require.NoError(t, err)
	f.await("the header is counted", func() bool { return f.lobby().headerBytes > 500_000 })
	_, err = fmt.Fprint(c, "\r\n", strings.Join(c.headers, "\r\n"), "\r\n\r\n")
	require.NoError(t, err)
	assert.Equal(t, `200 {"result":0}`, c.receive())
	f.await("the header is given back", holds(0, keptBytes))
}

func TestABodyThatCannotFitIsRefusedUnrun(t *testing.T) {
	f := newFixture(t, setup{maxMemory: 1 << 20})
	body := array(`["ECHO","`+strings.Repeat("v", 1<<20)+`"]`, 10)
	c := f.dial()
	c.send("POST /pipeline", body[:8<<20], fmt.Sprint("Content-Length: ", len(body)))
	assert.Contains(t, c.receive(), `503 {"error":"OOM the request was not run`)
	assert.Equal(t, pong, f.dial().do("GET /ping", ""))
}

func TestAStalledBodyIsRefusedUnrun(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial()
	c.send("POST /", `["INCR","n"]`, "Content-Length: 13")
	f.await("the body is awaited", func() bool { return f.service.Memory.Used() > 0 })
	f.listener.advance(readTimeout + tick)
	assert.Equal(t, `408 {"error":"ERR the body did not arrive in time"}`, c.receive())
	assert.Equal(t, `200 {"result":0}`, f.dial().do("GET /dbsize", ""))
}

func TestStalledConnectionsAreClosed(t *testing.T) {
	f := newFixture(t, setup{})
	closedAfter := func(timeout time.Duration, what string) {
		t.Helper()
		f.listener.advance(timeout + tick)
		f.await(what, func() bool { return f.service.Status().Clients == 0 && f.lobby().conns == 0 })
	}
	// awaitConn waits until the server has got as far as the test has.
	awaitConn := func(ready func(*conn) bool) {
		t.Helper()
		f.await("the server catches up", func() (found bool) {
			for c := range f.listener.conns.Range {
				found = found || ready(c.(*conn))
			}
			return found
		})
	}
	isIdle := func(c *conn) bool { return c.readBy.Load() > f.listener.after(readTimeout) }
	isReading := func(c *conn) bool { return c.readBy.Load() != 0 && !isIdle(c) }

	f.dial()
	awaitConn(isReading)
	closedAfter(readTimeout, "a client that sends nothing")

	c := f.dial()
	for range 3 {
		assert.Equal(t, pong, c.do("GET /ping", ""))
		awaitConn(isIdle)
		f.listener.advance(idleTimeout / 2)
	}
	closedAfter(idleTimeout/2, "an idle client")

	c = f.dial()
	c.do("POST /set/large", strings.Repeat("v", 1<<20))
	awaitConn(isIdle)
	_, err := fmt.Fprint(c, "GET /ping HTTP/1.1\r\n")
	require.NoError(t, err)
	awaitConn(isReading)
	closedAfter(readTimeout, "a client that stops in a header")

	body := array(`["GET","large"]`, maxCommands)
	f.dial().send("POST /pipeline", body, fmt.Sprint("Content-Length: ", len(body)))
	awaitConn(func(c *conn) bool { return c.writeBy.Load() != 0 })
	closedAfter(writeTimeout, "a client that does not read")
}

func TestAPipelineStartsNoCommandsPastItsTime(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial()
	c.do("POST /set/large", strings.Repeat("v", 1<<20))
	body := array(`["GET","large"],["INCR","n"]`, 200)
	c.send("POST /pipeline", body, fmt.Sprint("Content-Length: ", len(body)))
	_, err := c.in.Peek(1) // the server has begun, and waits for the client to read
	require.NoError(t, err)
	assert.Less(t, f.service.Memory.Used(), int64(4<<20), "replies are not gathered")
	f.clock.Advance(pipelineTimeout + time.Second)

	response := c.receive()
	ran, refused := strings.Count(response, `{"result":`), strings.Count(response, `{"error":"ERR the command was not run: its pipeline`)
	assert.Equal(t, 400, ran+refused)
	assert.Positive(t, refused)
	assert.Equal(t, fmt.Sprintf(`200 {"result":"%d"}`, ran/2), c.do("GET /get/n", ""))
}

func TestAClientThatLeavesItsReplyHoldsNothing(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial()
	c.do("POST /set/large", strings.Repeat("v", 1<<20))
	body := array(`["GET","large"]`, maxCommands)
	c.send("POST /pipeline", body, fmt.Sprint("Content-Length: ", len(body)))
	_, err := c.in.Peek(1)
	require.NoError(t, err)
	require.NoError(t, c.Close())
	f.await("its memory comes back", func() bool { return f.service.Memory.Used() == 0 })
	assert.Less(t, f.service.Status().Commands, int64(100))
}
