package engine_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

var paced = map[string]limit.Limit{"sliding": per(kinds["sliding"], 1, time.Second), "bucket": per(kinds["bucket"], 1, time.Second)}

// request, like the helpers that follow, uses the key "a".
func (f *fixture) request(r limit.Request) limit.Decision {
	f.t.Helper()
	d, err := f.Ask("a", r)
	require.NoError(f.t, err)
	return d
}

// queue makes a call that may wait for a day, and returns its wait.
func (f *fixture) queue(lim limit.Limit, id string) int64 {
	f.t.Helper()
	d := f.request(limit.Request{Limit: lim, Cost: 1, ID: id, Delay: 24 * time.Hour})
	require.True(f.t, d.Allowed)
	return d.RetryAfterMs
}

func (f *fixture) settleTo(id string, cost int64) {
	f.t.Helper()
	_, err := f.Settle("a", limit.Settlement{Token: id, Cost: cost})
	require.NoError(f.t, err)
}

// pacingLimits returns sliding and bucket limits, with rates that do not divide their windows.
func pacingLimits(rng *rand.Rand, n int) (limits []limit.Limit) {
	for i := range n {
		lim := per(kinds[pick(rng, "sliding", "bucket", "bucket")], pick[int64](rng, 3, 7, 1000), time.Duration(pick(rng, 10, 1000)+i)*time.Millisecond)
		if lim.Algorithm == limit.Bucket {
			lim.Burst = pick[int64](rng, 3, 5, 40)
		}
		limits = append(limits, lim)
	}
	return limits
}

func partsOn(limits []limit.Limit, call limit.Request) (parts []engine.Part) {
	for _, call.Limit = range limits {
		parts = append(parts, engine.Part{Key: engine.KeyOf([]byte("a")), Request: call})
	}
	return parts
}

// The model is a limiter with no Delay, which each caller asks at the moment of acting.
func TestWaitingCallsGetTheEarliestMomentInTurn(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, f *fixture, rng *rand.Rand) {
		w := newWorld(t, f, rng)
		w.limits = pacingLimits(rng, 1+rng.IntN(3))
		var models []*model
		for _, lim := range w.limits {
			models = append(models, newModel(lim))
		}
		replicate, last := w.replicate(), int64(0)
		for step := range 200 {
			replicate()
			w.advanceMs(pick(rng, 0, 0, 1, rng.Int64N(100), rng.Int64N(1500)))
			call := limit.Request{Cost: 1 + rng.Int64N(3), ID: pick(rng, "", fmt.Sprint(step)), Delay: pick(rng, 0, time.Second, 5*time.Second)}
			now := w.nowMs()
			moment := max(now, last)
			for i, m := range models {
				moment += m.waitFor(moment, limit.Request{Limit: w.limits[i], Cost: call.Cost}, noRepeat)
			}
			d, err := w.DecideAll(partsOn(w.limits, call))
			require.NoError(t, err)
			tooLong := moment - now - call.Delay.Milliseconds()
			require.Equal(t, tooLong <= 0, d.Allowed, "step %d", step)
			if !d.Allowed {
				require.Equal(t, tooLong, d.RetryAfterMs, "step %d", step)
				continue
			}
			require.Equal(t, moment-now, d.RetryAfterMs, "step %d", step)
			for i, m := range models {
				require.True(t, m.decide(moment, limit.Request{Limit: w.limits[i], Cost: call.Cost}).Allowed)
			}
			last = moment
		}
	})
}

// Calls name any of the limits, give up their places, and settle for less.
func TestCallersWhoActOnTimeNeverExceedALimit(t *testing.T) {
	type act struct {
		id       string
		at, cost int64
		limits   []limit.Limit
	}
	eachSeed(t, 120, func(t *testing.T, f *fixture, rng *rand.Rand) {
		w := newWorld(t, f, rng)
		w.limits, w.scale = pacingLimits(rng, 3), 5
		var acts []*act
		replicate := w.replicate()
		for step := range 300 {
			if replicate(); rng.IntN(40) == 0 {
				w.failAnAttempt()
			}
			w.advanceMs(pick(rng, 0, 0, 0, 1, rng.Int64N(30), rng.Int64N(600)))
			if len(acts) > 0 && rng.IntN(3) == 0 {
				if a := acts[max(0, len(acts)-1-rng.IntN(5))]; a.id != "" {
					a.cost = pick(rng, 0, 0, a.cost/2)
					w.settleTo(a.id, a.cost)
				}
				continue
			}
			from := rng.IntN(3)
			a := &act{id: pick(rng, "", fmt.Sprint("t", step), fmt.Sprint("t", step)), cost: 1 + rng.Int64N(3), limits: w.limits[from : from+1+rng.IntN(3-from)]}
			call := limit.Request{Cost: a.cost, ID: a.id, Delay: pick(rng, 0, time.Second, 4*time.Second)}
			call.MinDelay = pick(rng, 0, 0, 0, call.Delay/4)
			d, err := w.DecideAll(partsOn(a.limits, call))
			require.NoError(t, err)
			if d.Allowed {
				require.GreaterOrEqual(t, d.RetryAfterMs, call.MinDelay.Milliseconds())
				require.LessOrEqual(t, d.RetryAfterMs, call.Delay.Milliseconds())
				a.at, acts = w.nowMs()+d.RetryAfterMs, append(acts, a)
			}
		}
		slices.SortStableFunc(acts, func(a, b *act) int { return cmp.Compare(a.at, b.at) })
		for _, lim := range w.limits {
			m := newModel(lim)
			for _, a := range acts {
				if slices.Contains(a.limits, lim) {
					require.True(t, m.decide(a.at, limit.Request{Limit: lim, Cost: a.cost}).Allowed, "%+v on %+v", a, lim)
				}
			}
		}
	})
}

// The queue is long enough for its log to have chunks, which then leave from the back.
func TestWaitersWhoGiveUpInAnyOrderLeaveNoTrace(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, f *fixture, rng *rand.Rand) {
		w := newWorld(t, f, rng)
		lim := per(kinds[pick(rng, "sliding", "sliding", "bucket")], 3, time.Second)
		if lim.Algorithm == limit.Bucket {
			lim.Burst = 1
		}
		w.limits, w.scale = []limit.Limit{lim}, 3
		replicate := w.replicate()
		var waits []int64
		for i := range 900 {
			replicate()
			waits = append(waits, w.queue(lim, fmt.Sprint(i)))
		}
		w.names = len(waits)
		for range 4 {
			stay := 4 + rng.IntN(len(waits)-4)
			order := rng.Perm(len(waits) - stay)
			if rng.IntN(2) == 0 {
				slices.SortFunc(order, func(a, b int) int { return b - a })
			}
			require.NoError(t, w.tx.Attempt(engine.AllLocks, func() bool {
				for i := range waits {
					_, err := w.tx.Settle(engine.KeyOf([]byte("a")), limit.Settlement{Token: fmt.Sprint(len(waits) - i)})
					require.NoError(t, err)
				}
				for range 300 {
					require.NoError(t, w.tx.Decide(engine.KeyOf([]byte("a")), &limit.Request{Limit: lim, Cost: 1, Delay: time.Hour}, new(limit.Decision)))
				}
				return false
			}))
			for _, i := range order {
				replicate()
				w.settleTo(fmt.Sprint(stay+i), 0)
			}
			for i := stay; i < len(waits); i++ {
				replicate()
				require.Equal(t, waits[i], w.queue(lim, fmt.Sprint(i)), "call %d of %d from", i, stay)
			}
		}
	})
}

func TestAWaitingCallThatIsSentAgainGetsTheRestOfItsWait(t *testing.T) {
	for name, lim := range paced {
		f := newFixture(t)
		assert.Equal(t, []int64{0, 1000, 2000}, []int64{f.queue(lim, "x"), f.queue(lim, "y"), f.queue(lim, "z")}, name)
		f.advanceMs(400)
		assert.Equal(t, []int64{0, 600}, []int64{f.queue(lim, "x"), f.queue(lim, "y")}, name)

		impatient := f.request(limit.Request{Limit: lim, Cost: 1, ID: "y"})
		assert.False(t, impatient.Allowed, "%s: a caller that cannot wait must not act early", name)
		assert.Equal(t, int64(600), impatient.RetryAfterMs, name)
		assert.Equal(t, int64(2600), f.queue(lim, ""), "%s: nothing was charged twice", name)
	}
}

func TestOtherLimitsOfAWaitingCallMustHaveRoomNow(t *testing.T) {
	f := newFixture(t)
	limits := []limit.Limit{paced["sliding"], per(kinds["fixed"], 3, 10*time.Second), {Algorithm: limit.Lease, Max: 9, Window: time.Minute}}
	var got []string
	for i := range 4 {
		d, err := f.DecideAll(partsOn(limits, limit.Request{Cost: 1, ID: fmt.Sprint(i), Delay: time.Hour}))
		require.NoError(t, err)
		got = append(got, fmt.Sprint(d.Allowed, d.RetryAfterMs))
	}
	assert.Equal(t, []string{"true 0", "true 1000", "true 2000", "false 10000"}, got)
	assert.Equal(t, f.nowMs()+62_000, f.report().LeasesEndAtMs, "a lease lasts for its ttl after the wait")
}

func TestALockoutOrShadowMakesNobodyWait(t *testing.T) {
	for name, lim := range paced {
		f, locking, shadow := newFixture(t), lim, lim
		locking.Lockout, shadow.Shadow = time.Minute, true
		assert.Equal(t, []int64{0, 0, 0, 1000}, []int64{f.queue(shadow, ""), f.queue(shadow, ""), f.queue(locking, ""), f.queue(locking, "")}, name)
		require.False(t, f.charge("a", locking).Allowed)
		d := f.request(limit.Request{Limit: locking, Cost: 1, Delay: time.Hour})
		assert.Equal(t, "false 60000", fmt.Sprint(d.Allowed, d.RetryAfterMs), name)
	}
}

// A refund ahead of a waiter and one behind it must not, between them, free the waiter's own cost.
func TestRefundsAroundAWaiterLeaveItsCost(t *testing.T) {
	f, lim := newFixture(t), paced["bucket"]
	lim.Burst = 20
	f.request(limit.Request{Limit: lim, Cost: 5, ID: "ahead"})
	f.request(limit.Request{Limit: lim, Cost: 5, Delay: time.Minute, MinDelay: 5 * time.Second})
	f.request(limit.Request{Limit: lim, Cost: 10, ID: "behind"})
	f.settleTo("ahead", 0)
	f.clock.Advance(5 * time.Second)
	f.settleTo("behind", 0)
	assert.Equal(t, []int64{5}, f.used("a"))
}

func TestAHigherRateDoesNotCrowdThoseWhoWait(t *testing.T) {
	f, lim := newFixture(t), paced["bucket"]
	lim.Burst = 1
	for range 3 {
		f.queue(lim, "")
	}
	lim.Max = 10
	assert.Equal(t, int64(2100), f.queue(lim, ""))
}

// Each round gives up a place near the back of a queue, and takes a new one.
func BenchmarkWaitingCalls(b *testing.B) {
	for name, kind := range paced {
		for _, waiting := range []int{1000, 100_000} {
			b.Run(fmt.Sprint(name, "/", waiting), func(b *testing.B) {
				f := newFixture(b)
				r := limit.Request{Limit: kind, Cost: 1, Delay: limit.MaxWindow}
				for i := range waiting {
					r.ID = fmt.Sprint(i)
					f.request(r)
				}
				for b.Loop() {
					_, _ = f.Settle("a", limit.Settlement{Token: r.ID})
					_, _ = f.Ask("a", r)
				}
			})
		}
	}
}
