package client

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

// A historyOfOne is the history of a limit of 5 an hour, on a clock that stands still.
type historyOfOne struct {
	*history
	limiter *Limiter
}

func newHistoryOfOne(t *testing.T) historyOfOne {
	t.Helper()
	return historyOfOne{newHistory(new(enginetest.Clock).Wall), newClient(t, Options{}).MustLimiter("p", "5/hour")}
}

// hear records the server's answer to a call that was sent at some version of the history.
func (h historyOfOne) hear(key string, d limit.Decision, since uint64) {
	ch := chargeOf(h.limiter, key)
	d.Limit, d.ResetAtMs = 5, enginetest.Start.Add(time.Hour).UnixMilli()
	h.record(&ch, &d, d.Allowed, since)
}

func (h historyOfOne) admits(key string) bool {
	ch := chargeOf(h.limiter, key)
	return h.check(&ch, h.instant()).Allowed
}

func TestLateRecordOfAnOlderAnswerKeepsTheRefusal(t *testing.T) {
	h, roomy := newHistoryOfOne(t), limit.Decision{Allowed: true, Remaining: 4}
	h.hear("k", limit.Decision{RetryAfterMs: 60_000}, 0)
	h.hear("k", roomy, 0)
	assert.False(t, h.admits("k"))
	h.hear("k", roomy, h.version.Load())
	assert.True(t, h.admits("k"), "a later answer replaces it")
}

func TestFloodOfKeysEvictsNoRefusal(t *testing.T) {
	h := newHistoryOfOne(t)
	h.hear("refused", limit.Decision{RetryAfterMs: time.Hour.Milliseconds()}, 0)
	h.hear("used up", limit.Decision{Allowed: true}, 0)
	floodWith := func(d limit.Decision) {
		for i := range 4 * cacheSets * cacheWays {
			h.hear(strconv.Itoa(i), d, h.version.Load())
		}
	}
	floodWith(limit.Decision{Allowed: true, Remaining: 1})
	assert.False(t, h.admits("used up"))
	floodWith(limit.Decision{RetryAfterMs: 2 * time.Hour.Milliseconds()})
	assert.False(t, h.admits("refused"))
	assert.True(t, h.admits("new"))
}
