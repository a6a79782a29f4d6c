package integration

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

func downClient(t *testing.T, opts client.Options) *client.Client {
	t.Helper()
	opts.URL, opts.Clock = "redis://127.0.0.1:"+resptest.FreePort(t), new(testClock)
	return newClient(t, opts)
}

func TestEveryOperationFollowsTheFallback(t *testing.T) {
	for fallback, admitted := range map[client.Fallback]int{client.FailOpen: 2, client.FailLocal: 1, client.FailClosed: 0} {
		c := downClient(t, client.Options{Fallback: fallback, Rules: testRules})
		one, shadow := c.MustLimiter("p", client.Sliding(1, "1m")), c.MustLimiter("p", client.Sliding(0, "1m").Shadow())
		got := map[string]int{}
		for _, holder := range []string{"a", "b"} {
			for name, d := range map[string]client.Decision{
				"group":     allowAll(t, c, one.On("k"), shadow.On("k")).Decision,
				"rule":      allow(t, c.MustRule("login"), "k"),
				"lease":     acquire(t, c.MustSemaphore("p", 1, time.Minute), holder),
				"shadow":    allow(t, shadow, "k"),
				"unlimited": allow(t, c.MustRule("api"), "health"),
			} {
				assert.ErrorIs(t, d.Cause, client.ErrUnavailable, name)
				if d.Allowed {
					got[name]++
				}
			}
		}
		for name, want := range map[string]int{"group": admitted, "rule": admitted, "lease": admitted, "shadow": 2, "unlimited": 2} {
			assert.Equal(t, want, got[name], "%s under fallback %d", name, fallback)
		}
		assert.Equal(t, fallback != client.FailClosed, allow(t, c.MustRule("unknown"), "k").Allowed)
		assertGroupMistakes(t, c)
	}
}

func TestGroupFollowsItsStrictestFallback(t *testing.T) {
	c := downClient(t, client.Options{Fallback: client.FailOpen})
	open := c.MustLimiter("p", client.Sliding(1, "1m"))
	local, closed := open.WithFallback(client.FailLocal), open.WithFallback(client.FailClosed)
	assert.False(t, allowAll(t, c, local.On("a"), closed.On("b"), local.On("c"), open.On("d")).Allowed)
	assert.True(t, allowAll(t, c, local.On("a"), open.On("b")).Allowed)
	assert.False(t, allowAll(t, c, open.On("b"), local.On("c")).Allowed)
}

func TestChangesInAnOutageFailButReachTheLocalCounts(t *testing.T) {
	c := downClient(t, client.Options{Fallback: client.FailLocal})
	l, s := c.MustLimiter("p", client.Sliding(1, "1m")), c.MustSemaphore("s", 1, time.Minute)
	allow(t, l, "k", client.Token("job"))
	_, err := l.Settle(t.Context(), "k", "job", 0)
	assert.ErrorIs(t, err, client.ErrUnavailable)
	assert.True(t, allow(t, l, "k").Allowed)

	acquire(t, s, "a")
	_, err = s.Release(t.Context(), "k", "a")
	assert.ErrorIs(t, err, client.ErrUnavailable)
	assert.True(t, acquire(t, s, "b").Allowed)

	assert.ErrorIs(t, l.Ban(t.Context(), "bob", time.Hour), client.ErrUnavailable)
	assert.Equal(t, time.Hour, allow(t, l, "bob").RetryAfter)
}

const littleMemory = 64 << 10

// flood makes new keys until a decision is as wanted, and returns that.
func flood(t *testing.T, l *client.Limiter, until func(client.Decision) bool) client.Decision {
	t.Helper()
	for i := range littleMemory {
		if d := allow(t, l, strconv.Itoa(i)); until(d) {
			return d
		}
	}
	require.FailNow(t, "memory never ran out")
	return client.Decision{}
}

func TestFullServerStillLimits(t *testing.T) {
	s := startCappedServer(t, service.Config{}, nil, engine.NewMemory(littleMemory))
	l := newClient(t, client.Options{URL: "redis://" + s.addr, MaxMemory: littleMemory, Clock: &s.clock}).MustLimiter("p", client.Fixed(2, "1m"))
	allow(t, l, "old")
	flood(t, l, func(d client.Decision) bool { return d.Degraded })

	for _, want := range []bool{true, true, false} {
		d := allow(t, l, "a key that is new")
		assert.Equal(t, want, d.Allowed)
		assert.ErrorIs(t, d.Cause, client.ErrFull)
		assert.ErrorIs(t, d.Cause, client.ErrUnavailable)
	}
	assert.False(t, allow(t, l.WithFallback(client.FailClosed), "another new key").Allowed)
	assert.Equal(t, client.Decision{Allowed: true, Limit: 2, ResetAt: at(time.Minute)}, allow(t, l, "old"))

	d := flood(t, l, func(d client.Decision) bool {
		return d.Degraded && strings.Contains(d.Cause.Error(), "in this process")
	})
	assert.True(t, d.Allowed)
}

func TestFullProcessRefusesNewKeysAndKeepsTheOld(t *testing.T) {
	var clock testClock
	var log logBuffer
	l := newClient(t, client.Options{MaxMemory: littleMemory, Clock: &clock, Logger: log.logger()}).MustLimiter("p", client.Fixed(2, "1m"))
	allow(t, l, "old")
	d := flood(t, l, func(d client.Decision) bool { return d.Degraded })
	assert.False(t, d.Allowed)
	assert.ErrorIs(t, d.Cause, client.ErrFull)
	assert.Contains(t, log.String(), "MaxMemory")
	assert.Equal(t, client.Decision{Allowed: true, Limit: 2, ResetAt: at(time.Minute)}, allow(t, l, "old"))

	clock.Advance(time.Hour)
	served := func() bool { d, _ := l.Allow(t.Context(), "new"); return d.Allowed }
	assert.Eventually(t, served, patience, tick)
}
