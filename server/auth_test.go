package server

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/internal/resptest"
)

const password = "correct-horse"

func TestOnlyTheRightPasswordIsTaken(t *testing.T) {
	f := newFixture(t, setup{Password: password})
	c := f.dial()
	assert.Contains(t, c.Do("HELLO 3"), "-NOAUTH")
	for _, attempt := range []string{"AUTH wrong-horse", "AUTH root " + password, "HELLO 3 AUTH default wrong-horse"} {
		assert.Contains(t, c.Do(attempt), "-WRONGPASS")
		assert.Contains(t, c.Do("PING"), "-NOAUTH")
	}
	for _, attempt := range []string{"AUTH " + password, "AUTH default " + password, "HELLO 3 AUTH default " + password} {
		c.Do(attempt)
		assert.Equal(t, "+PONG", c.Do("PING"))
		assert.NotContains(t, c.Do("CONFIG GET *")+c.Do("INFO")+c.Do("CLIENT LIST"), password)
		assert.Equal(t, "+RESET", c.Do("RESET"))
		assert.Contains(t, c.Do("PING"), "-NOAUTH")
	}
	assert.Contains(t, f.log.String(), "wrong user or password")
	assert.NotContains(t, f.log.String(), "horse")
}

func TestLimitsAreTighterBeforeAuth(t *testing.T) {
	f, large := newFixture(t, setup{Password: password}), strings.Repeat("x", 20_000)
	anonymous := f.dial()
	assert.Contains(t, anonymous.Call("ECHO", large).String(), "Protocol error")
	anonymous.RequireClosed()

	c := f.dial()
	c.Send(resptest.Encode("AUTH", password) + resptest.Encode("ECHO", large))
	assert.Equal(t, "+OK", c.Receive().String())
	assert.Equal(t, large, c.Receive().Text)
}

func TestAUnauthenticatedClientIsDroppedHoweverBusy(t *testing.T) {
	f := newFixture(t, setup{Password: password, HandshakeTimeout: 500 * time.Millisecond})
	member, silent, busy := f.dial(), f.dial(), f.dial()
	assert.Equal(t, "+OK", member.Do("AUTH "+password))
	var err error
	for start := time.Now(); err == nil && time.Since(start) < resptest.Patience; {
		busy.Send("RESET\r\n")
		_, err = busy.TryReceive()
	}
	assert.Error(t, err)
	silent.RequireClosed()
	assert.Equal(t, "+PONG", member.Do("PING"))
}
