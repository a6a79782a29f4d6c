package engine_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

func partOn(key string, lim limit.Limit) engine.Part {
	return engine.Part{Key: engine.KeyOf([]byte(key)), Request: limit.Request{Limit: lim, Cost: 1}}
}

func TestGroupsInOppositeOrdersChargeAllOrNone(t *testing.T) {
	const tightest, roomy = 2000, 1_000_000
	f := newFixture(t)
	var parts []engine.Part
	for name, kind := range kinds {
		parts = append(parts, partOn(name, per(kind, roomy, time.Minute)))
	}
	parts[2].Max = tightest

	var admitted atomic.Int64
	var callers sync.WaitGroup
	for range 32 {
		slices.Reverse(parts)
		mine := slices.Clone(parts)
		callers.Go(func() {
			for range 200 {
				if verdict, err := f.DecideAll(mine); assert.NoError(t, err) && verdict.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	callers.Wait()
	assert.Equal(t, int64(tightest), admitted.Load())
	for _, p := range parts {
		assert.Equal(t, p.Max-tightest, f.ask(string(p.Key.Name()), limit.Request{Limit: p.Limit, Peek: true}).Remaining)
	}
}

func TestAGroupThatIsAnErrorChargesNothing(t *testing.T) {
	f, lim := newFixture(t), per(kinds["fixed"], 1, time.Hour)
	window := func(seconds int) engine.Part { return partOn("full", per(lim, 1, time.Duration(seconds)*time.Second)) }
	for i := range limit.MaxPerKey - 1 {
		f.charge("full", window(i+1).Limit)
	}
	require.NoError(t, f.Use("text", func(tx *engine.Tx, k engine.Key) error { return tx.Set(k, nil, engine.Never) }))
	var many []engine.Part
	for i := range engine.MaxParts {
		many = append(many, partOn(fmt.Sprint(i), lim))
	}
	for want, rest := range map[string][]engine.Part{
		"already has 16 limits": {window(100), window(101)},
		"another type":          {partOn("text", lim)},
		"are one count":         {partOn("first", per(lim, 9, time.Hour))},
		"at most 32":            many,
		"no valid algorithm":    {partOn("other", limit.Limit{})},
	} {
		_, err := f.DecideAll(append([]engine.Part{partOn("first", lim)}, rest...))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, 2, f.stats().Keys(), want)
	}
	assert.True(t, f.charge("full", window(102).Limit).Allowed, "the last place is still free")
}

// The sizes are those of a key with one charge, in the form that has no room for options.
func TestAKeyPaysOnlyForTheOptionsInUse(t *testing.T) {
	for name, size := range map[string]int{"sliding": 8, "fixed": 5, "aligned": 5, "counter": 6, "bucket": 10} {
		var set limit.Set
		now, lim := newFixture(t).nowMs(), per(kinds[name], 5, time.Minute)
		decide := func(r limit.Request) {
			_, err := set.Decide(&r, now, new(limit.Decision))
			require.NoError(t, err)
		}
		lim.Lockout = time.Hour
		decide(limit.Request{Limit: lim, Cost: 1})
		require.True(t, set.Short())
		plain := set.Encode(nil, set.End())
		assert.LessOrEqual(t, len(plain), size, name)

		decide(limit.Request{Limit: lim, Cost: 1, ID: "token"})
		set.Acquire(&limit.Claim{Max: 1, Cost: 1, TTL: time.Second, Holder: "job"}, now, new(limit.Decision))
		_, _, err := set.Settle(limit.Settlement{Token: "token"}, now)
		require.NoError(t, err)
		set.Release("job", now)
		set.ForgetSettled("token", now)
		require.True(t, set.Short(), name)
		assert.Equal(t, plain, set.Encode(nil, set.End()), "%s, once its token and lease are gone", name)
	}
}
