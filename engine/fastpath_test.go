package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// A key with one count is charged in its record. A second count rules that out.
func TestAKeyWithOneCountIsDecidedLikeAnyOther(t *testing.T) {
	bystander := limit.Limit{Algorithm: limit.Fixed, Max: limit.MaxAmount, Window: limit.MaxWindow - time.Hour}
	eachSeed(t, 100, func(t *testing.T, f *fixture, rng *rand.Rand) {
		w := newWorld(t, f, rng)
		lim := pick(rng, w.limits...)
		for range 300 {
			r := w.request(lim)
			if rng.IntN(30) > 0 { // tokens and lockouts rule it out too, for a while
				r.ID, r.TTL = "", 0
			}
			if !r.Force && rng.IntN(10) == 0 {
				r.Delay = w.span()
			}
			if rng.IntN(100) == 0 { // a plan does not rule it out
				plan, length := pick(rng, "pro", "pro", ""), pick(rng, limit.Forever, w.span())
				require.NoError(t, f.Use("one", func(tx *engine.Tx, k engine.Key) error { return tx.Assign(k, plan, length) }))
			}
			f.charge("two", bystander)
			want, wantErr := f.Ask("two", r) // a wait may be too long to charge for
			got, err := f.Ask("one", r)
			same(t, wantErr, err, nil, r)
			same(t, want, got, nil, r)
			f.advanceMs(randomWait(rng, lim))
		}
	})
}

// A group keeps a few keys decoded between its passes. These groups have more keys
// than that, in any order, and leases that move them to the Go heap and back.
func TestALargeGroupIsDecidedLikeItsPartsOneByOne(t *testing.T) {
	var keys []string // in one table, so that storing one moves the records of others
	for i := 0; len(keys) < 7; i++ {
		if name := fmt.Sprintf("%06d", i); engine.KeyOf([]byte(name)).Lock() == 1 {
			keys = append(keys, name)
		}
	}
	limits := []limit.Limit{
		{Algorithm: limit.Sliding, Max: 20, Window: time.Second},
		{Algorithm: limit.Sliding, Max: 1e9, Window: time.Minute, Unit: "tokens"},
		{Algorithm: limit.Bucket, Max: 12, Window: time.Second, Lockout: 20 * time.Millisecond},
		{Algorithm: limit.Fixed, Max: 12, Window: 200 * time.Millisecond},
		{Algorithm: limit.Counter, Max: 50, Window: time.Second, Unit: "microusd"},
		{Algorithm: limit.Lease, Max: 5, Window: 50 * time.Millisecond},
	}
	eachSeed(t, 20, func(t *testing.T, grouped *fixture, rng *rand.Rand) {
		apart, tx, admitted := newFixture(t), grouped.NewTx(), 0
		inRecords := rng.IntN(2) == 0 // with no leases and few tokens, keys stay off the heap
		for step := range 600 {
			var parts []engine.Part
			id := fmt.Sprint(step - pick(rng, 0, 0, 0, rng.IntN(5)))
			for _, i := range rng.Perm(len(keys) * len(limits))[:1+rng.IntN(16)] {
				p := partOn(keys[i%len(keys)], limits[i/len(keys)])
				p.Cost = 1 + rng.Int64N(3)
				switch {
				case inRecords && p.Algorithm == limit.Lease:
					p.Algorithm = limit.Sliding
				case inRecords && rng.IntN(20) == 0:
					p.ID, p.TTL = id, 100*time.Millisecond
				case !inRecords && (p.Algorithm == limit.Lease || rng.IntN(4) > 0):
					p.ID = id
				}
				parts = append(parts, p)
			}
			if rng.IntN(3) == 0 {
				require.NoError(t, tx.Attempt(engine.AllLocks, func() (keep bool) {
					require.NoError(t, tx.DecideAll(slices.Clone(parts), new(limit.Decision)))
					return false
				}))
			}
			want, allowed := apart.decideOneByOne(parts)
			verdict, err := grouped.DecideAll(parts)
			same(t, allowed, verdict.Allowed, err, step)
			for i := range parts {
				same(t, want[i], parts[i].Decision, nil, step)
			}
			if allowed {
				admitted++
			}

			if costs := []limit.Cost{{Amount: rng.Int64N(3)}}; rng.IntN(3) > 0 {
				for _, key := range keys {
					same(t, apart.finish(key, id, costs), grouped.finish(key, id, costs), nil, step)
				}
			}
			wait := pick[int64](rng, 0, 1, 3, 10, 10, 30, pick[int64](rng, 0, 0, 1000), int64(rng.IntN(100)/99)*3_600_000)
			grouped.advanceMs(wait)
			apart.advanceMs(wait)
		}
		require.InDelta(t, 300, admitted, 250, "some groups pass, and some do not")
	})
}

// decideOneByOne does what DecideAll does, with a call for each part.
func (f *fixture) decideOneByOne(parts []engine.Part) (decisions []limit.Decision, allowed bool) {
	ask := func(p engine.Part, peek bool) limit.Decision {
		p.Peek = peek
		d, err := f.Ask(string(p.Key.Name()), p.Request)
		require.NoError(f.t, err)
		return d
	}
	for _, p := range parts {
		decisions = append(decisions, ask(p, true))
	}
	allowed = !slices.ContainsFunc(decisions, func(d limit.Decision) bool { return !d.Allowed })
	for i, p := range parts {
		if allowed || !decisions[i].Allowed {
			decisions[i] = ask(p, false)
		}
	}
	return decisions, allowed
}

func (f *fixture) finish(key, token string, costs []limit.Cost) (known bool) {
	require.NoError(f.t, f.Use(key, func(tx *engine.Tx, k engine.Key) (err error) {
		known, err = tx.Finish(k, token, costs)
		return err
	}))
	return known
}

func TestChargingInTheRecordKeepsAPlanAndItsEnd(t *testing.T) {
	f := newFixture(t)
	r := limit.Request{Limit: limit.Limit{Algorithm: limit.Sliding, Max: 100, Window: time.Second}, Cost: 1}
	require.NoError(t, f.Use("k", func(tx *engine.Tx, k engine.Key) error { return tx.Assign(k, "pro", 3*time.Second) }))
	for elapsedMs := 0; elapsedMs < 5000; elapsedMs += 250 {
		d, err := f.Ask("k", r)
		require.NoError(t, err)
		require.EqualValues(t, 100-min(1+elapsedMs/250, 4), d.Remaining, elapsedMs)
		var a limit.Assignment
		require.NoError(t, f.Use("k", func(tx *engine.Tx, k engine.Key) error { return tx.Assignment(k, &a) }))
		require.Equal(t, elapsedMs < 3000, string(a.Plan) == "pro", elapsedMs)
		f.advanceMs(250)
	}
}
