package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine/limit"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// eachSeed runs a property with several fixed seeds.
func eachSeed(t *testing.T, seeds uint64, property func(*testing.T, *fixture, *rand.Rand)) {
	t.Helper()
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { property(t, newFixture(t), rand.New(rand.NewPCG(seed, 0))) })
	}
}

// randomLimits returns every kind of limit, on two windows.
func randomLimits(rng *rand.Rand) []limit.Limit {
	var limits []limit.Limit
	for _, window := range []time.Duration{
		pick(rng, time.Millisecond, 2*time.Millisecond, 7*time.Millisecond, 100*time.Millisecond),
		pick(rng, time.Second, 61*time.Second, 24*time.Hour, limit.MaxWindow),
	} {
		for _, name := range slices.Sorted(maps.Keys(kinds)) {
			limits = append(limits, per(kinds[name], 0, window))
		}
	}
	return limits
}

func randomRequest(rng *rand.Rand, lim limit.Limit, scale int64) limit.Request {
	lim.Max = pick(rng, scale, scale, scale, scale/2, 0)
	if lim.Algorithm == limit.Bucket {
		lim.Burst = pick(rng, 0, 0, scale/3, min(2*scale, limit.MaxAmount-1))
	}
	return limit.Request{
		Limit: lim,
		Cost:  pick(rng, 1, 1, 0, rng.Int64N(scale/3+1), rng.Int64N(scale+1), min(lim.Max+1, limit.MaxAmount)),
		Peek:  rng.IntN(5) == 0,
	}
}

func randomWait(rng *rand.Rand, lim limit.Limit) int64 {
	window := lim.Window.Milliseconds()
	return pick(rng, 0, 0, 0, 0, 1, 1, rng.Int64N(window/16+1), rng.Int64N(window/16+1), pick(rng, 0, window-1, window, window/2))
}

func TestDecisionsMatchTheModel(t *testing.T) {
	eachSeed(t, 80, func(t *testing.T, f *fixture, rng *rand.Rand) {
		limits, scale := randomLimits(rng), pick[int64](rng, 1, 5, 1000, limit.MaxAmount)
		if rng.IntN(2) == 0 { // a key with one count takes a shorter way
			limits = []limit.Limit{pick(rng, limits...)}
		}
		models := make(map[limit.Limit]*model)
		ends := make(map[limit.Limit]int64)
		for step := range 400 {
			lim := pick(rng, limits...)
			if models[lim] == nil {
				models[lim] = newModel(lim)
			}
			f.advanceMs(randomWait(rng, pick(rng, limits[0], limits[0], lim)))
			r := randomRequest(rng, lim, scale)
			require.Equal(t, models[lim].decide(f.nowMs(), r), f.ask("key", r), "step %d: %+v", step, r)

			ends[lim] = models[lim].freeAt(f.nowMs())
			end := slices.Max(slices.Collect(maps.Values(ends)))
			require.Equal(t, end-f.nowMs(), f.ttl("key"), "the key lasts as long as anything in it counts")
		}
	})
}

// The logs here swell past the size that is stored inline, and drain again.
func TestLongLogsMatchTheModel(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, f *fixture, rng *rand.Rand) {
		limits := []limit.Limit{
			per(kinds["sliding"], pick[int64](rng, 1500, 100_000), 3*time.Second),
			per(kinds["sliding"], limit.MaxAmount, 2*time.Second),
			per(kinds["counter"], 1000, 10*time.Second),
		}
		models := []*model{newModel(limits[0]), newModel(limits[1]), newModel(limits[2])}
		neighbour := newModel(limits[0])
		for step := range 6000 {
			f.advanceMs(rng.Int64N(3))
			if rng.IntN(1500) == 0 {
				f.advanceMs(1000 + rng.Int64N(2200))
			}
			i := pick(rng, 0, 0, 0, 1, 1, 2)
			r := limit.Request{Limit: limits[i], Cost: pick(rng, 1, 1, 1+rng.Int64N(limits[i].Max/500))}
			if rng.IntN(8) == 0 {
				r.Cost, r.Peek = rng.Int64N(r.Max), true
			}
			require.Equal(t, models[i].decide(f.nowMs(), r), f.ask("key", r), "step %d: %+v", step, r)
			// This key has one count, and shares the buffers of the engine's Tx.
			lone := limit.Request{Limit: limits[0], Cost: 1}
			require.Equal(t, neighbour.decide(f.nowMs(), lone), f.ask("neighbour", lone), "step %d", step)
		}
	})
}

func TestRulesOfEveryAlgorithm(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, f *fixture, rng *rand.Rand) {
		lim, scale := pick(rng, randomLimits(rng)...), pick[int64](rng, 3, 1000, limit.MaxAmount-1)
		for range 200 {
			f.advanceMs(randomWait(rng, lim))
			r := randomRequest(rng, lim, scale)
			look := limit.Request{Limit: r.Limit, Peek: true}
			if look.Algorithm == limit.Bucket { // where naming a higher rate is a change
				look.Burst = limit.MaxAmount
			} else {
				look.Max = limit.MaxAmount
			}
			before := f.ask("key", look)
			d := f.ask("key", r)

			if !d.Allowed || r.Peek {
				require.Equal(t, before, f.ask("key", look), "a refusal or a peek costs nothing")
			}
			require.True(t, f.peek("key", r.Limit, d.Remaining), "what remains passes")
			require.False(t, f.peek("key", r.Limit, d.Remaining+1), "and no more")
			if d.RetryAfterMs > 0 {
				if r.Peek {
					call := r
					call.Peek = false
					require.Equal(t, d, f.ask("key", call), "a peek is refused as the call is")
				}
				f.advanceMs(d.RetryAfterMs - 1)
				require.False(t, f.peek("key", r.Limit, r.Cost), "a retry 1 ms early is refused")
				f.advanceMs(1)
				require.True(t, f.ask("key", r).Allowed, "a retry on time passes")
			}
		}
	})
}
