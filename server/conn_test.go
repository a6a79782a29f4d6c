package server

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func TestRacingConnectionsGetExactlyTheLimit(t *testing.T) {
	f := newFixture(t, setup{})
	clients := make([]*resptest.Client, 64)
	for i := range clients {
		clients[i] = f.dial()
	}
	for _, command := range []string{"RL.SLIDING k 100 60s", "RL.FIXED k 100 60s", "RL.FIXED k 100 60s ALIGNED", "RL.COUNTER k 100 60s", "RL.BUCKET k 100 60s"} {
		for range 10 { // five at a time, so that the connections take turns
			for _, c := range clients {
				c.Send(strings.Repeat(resptest.Encode(strings.Fields(command)...), 5))
			}
		}
		var remaining, want []string
		for _, c := range clients {
			for range 50 {
				if d := c.Receive().Items; d[0].Text == "1" {
					remaining = append(remaining, d[2].Text)
				}
			}
		}
		for n := range 100 {
			want = append(want, strconv.Itoa(n))
		}
		assert.ElementsMatch(t, want, remaining, command)
	}
}

func TestInlineCommandsAsPeopleTypeThem(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	c.Send("\uFEFFping\r\n\r\n  ECHO\t \"a b\"  \n*0\r\nrl.fixed k 2 '10 s'\tpeek\n")
	assert.Equal(t, "+PONG", c.Receive().String())
	assert.Equal(t, `"a b"`, c.Receive().String())
	assert.Regexp(t, `^\[1 2 2 0 `, c.Receive().String())
}

func TestAMalformedFrameEndsOnlyItsConnection(t *testing.T) {
	f := newFixture(t, setup{})
	bystander := f.dial()
	for frame, cause := range map[string]string{
		"*1\r\n$9223372036854775807\r\n": "invalid bulk length",
		"*1\r\n$-2\r\n":                  "invalid bulk length",
		"*400000000\r\n":                 "the limit is 131072 arguments",
		"*1\r\n$4194305\r\n":             "the limit is 4194304 bytes",
		"*1\r\n:1\r\n":                   "expected '$', got ':'",
		"*1\r\n$1\r\nabc\r\n":            "invalid bulk length",
		"$4 PING\r\n":                    "cannot start with '$'",
		"ECHO \"open\r\n":                "unbalanced quotes",
		strings.Repeat("x", 5000):        "too big inline request",
		"ECHO \"\\x41\"\r\n":             "knows only the escapes",
		"\x16\x03\x01":                   "does not speak TLS",
	} {
		c := f.dial()
		c.Send("PING\r\n" + frame + "FLUSHALL\r\n")
		assert.Equal(t, "+PONG", c.Receive().String())
		assert.Contains(t, c.Receive().String(), cause)
		c.RequireClosed()
	}
	assert.Equal(t, "+PONG", bystander.Do("PING"))
}

func TestACommandOverTheLimitIsRefusedAndOneUnderItRuns(t *testing.T) {
	c, arg := newFixture(t, setup{}).dial(), strings.Repeat("x", authenticatedLimits.ArgBytes)
	assert.Equal(t, "0", c.Call("DEL", arg, arg, arg).String())
	assert.Contains(t, c.Call("RL.FIXED", arg, "1", "1s").String(), "key is longer than 4096 bytes")
	assert.Contains(t, c.Call("DEL", arg, arg, arg, arg).String(), "command too long")
	c.RequireClosed()
}

func TestAnHTTPRequestRunsNothing(t *testing.T) {
	f := newFixture(t, setup{})
	owner := f.dial()
	owner.Do("RL.FIXED /k 1 1m")
	for _, head := range []string{"POST / HTTP/1.1\r\nHost: x\r\n", "PUT /a HTTP/1.0\n", "DEL /k HTTP/1.1\r\n", "PRI * HTTP/2.0\r\n"} {
		c := f.dial()
		c.Send(head + "\r\nFLUSHALL\r\n")
		assert.Contains(t, c.Receive().String(), "not HTTP")
		c.RequireClosed()
	}
	assert.Equal(t, "1", owner.Do("EXISTS /k"))
}

func TestQuitRunsNothingAfterIt(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial()
	c.Send("QUIT\r\nRL.FIXED k 1 1m\r\n")
	assert.Equal(t, "+OK", c.Receive().String())
	c.RequireClosed()
	assert.Equal(t, "0", f.dial().Do("DBSIZE"))
}

func TestAPipelineMayBeWrittenWholeBeforeAnyOfItIsRead(t *testing.T) {
	c, padding := newFixture(t, setup{}).dial(), strings.Repeat("x", 4000)
	const commands = 8000 // far more than the kernel buffers in both directions
	var pipeline strings.Builder
	for i := range commands {
		pipeline.WriteString(resptest.Encode("ECHO", fmt.Sprint(i, padding)))
	}
	c.Send(pipeline.String())
	require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
	for i := range commands {
		require.Equal(t, fmt.Sprint(i, padding), c.Receive().Text)
	}
	c.RequireClosed()
}

func TestABusyClientThatHangsUpIsNoticed(t *testing.T) {
	f := newFixture(t, setup{})
	for pings := range 20 {
		c := f.dial()
		for range pings {
			c.Do("PING")
		}
		c.Send("PING\r\n")
		require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
		assert.Equal(t, "+PONG", c.Receive().String())
		c.RequireClosed()
	}
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	f := newFixture(t, setup{StallTimeout: 300 * time.Millisecond})
	c, echo := f.dial(), []byte(resptest.Encode("ECHO", strings.Repeat("x", 1<<20)))
	require.NoError(t, c.Conn.SetWriteDeadline(time.Now().Add(resptest.Patience)))
	sent := 0
	for ; sent < 200; sent++ {
		if _, err := c.Conn.Write(echo); err != nil {
			break
		}
	}
	assert.Less(t, sent, 150, "the server stops reading once 64 MiB of replies wait")
	f.waitForClients(0)
	assert.Contains(t, f.log.String(), "stopped reading")
}

func TestABusyClientThatLeavesRepliesUnreadIsReleased(t *testing.T) {
	f := newFixture(t, setup{StallTimeout: 300 * time.Millisecond})
	c := f.dial()
	c.Call("SET", "k", strings.Repeat("x", 1<<20))
	for range 8 { // enough to be read without the plain Read
		c.Do("PING")
	}
	c.Send(strings.Repeat("GET k\r\n", 100))
	f.waitForClients(0)
}

func TestAReplyOverTheLimitIsAnErrorAndLosesNothing(t *testing.T) {
	c, element := newFixture(t, setup{}).dial(), strings.Repeat("x", 4<<20)
	for range 18 {
		c.Call("RPUSH", "l", element)
	}
	assert.Contains(t, c.Do("LPOP l 18"), "would be over 64 MiB")
	assert.Equal(t, "18", c.Do("LLEN l"))
}

func TestHalfACommandTimesOutButIdlenessDoesNot(t *testing.T) {
	f := newFixture(t, setup{StallTimeout: 200 * time.Millisecond, HandshakeTimeout: 200 * time.Millisecond})
	idle, stalled := f.dial(), f.dial()
	stalled.Send("*1\r\n$4\r\nPI")
	stalled.RequireClosed()
	time.Sleep(200 * time.Millisecond)
	assert.Equal(t, "+PONG", idle.Do("PING"))
}

func TestADecisionOverTheWireDoesNotAllocate(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	var batch []byte
	for _, name := range []string{"RL.SLIDING", "RL.FIXED", "RL.COUNTER"} {
		batch = append(batch, resptest.Encode(name, "key", "1000000", "1.5h", "COST", "2")...)
	}
	batch = append(batch, resptest.Encode("PING")...)
	replies := make([]byte, 4096)
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		_, err := c.Conn.Write(batch)
		for n := 0; err == nil && !bytes.HasSuffix(replies[:n], []byte("+PONG\r\n")); {
			n, err = c.Conn.Read(replies)
		}
		if err != nil || replies[0] != '*' {
			t.Errorf("got %q, %v", replies, err)
		}
	}))
}
