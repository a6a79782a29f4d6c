package engine_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/collection"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

const testCap = 1 << 20

func newCappedFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, clock: new(enginetest.Clock)}
	f.Engine = engine.New(engine.Options{Clock: f.clock, Memory: engine.NewMemory(testCap)})
	t.Cleanup(f.Close)
	return f
}

// flood makes new keys until there is no room, and returns how many.
func (f *fixture) flood(prefix string, lim limit.Limit) (made int) {
	f.t.Helper()
	for i := range testCap / 20 {
		if _, err := f.Decide(fmt.Sprint(prefix, i), lim, 1); err == nil {
			made++
		} else {
			require.ErrorIs(f.t, err, engine.ErrFull)
		}
	}
	return made
}

func TestAFloodOfKeysEvictsNothing(t *testing.T) {
	f, logins := newCappedFixture(t), per(kinds["sliding"], 50, time.Hour)
	f.ask("spent", limit.Request{Limit: logins, Cost: 50})
	f.charge("busy", logins)
	made := f.flood("flood:", per(kinds["fixed"], 1, time.Hour))

	stats := f.stats()
	assert.InDelta(t, testCap*0.95, stats.Bytes, testCap*0.05)
	assert.Equal(t, made+2, stats.Keys())
	assert.Equal(t, int64(made), stats.Decisions[limit.Fixed].Admitted, "what was taken back is not counted")
	assert.Equal(t, int64(testCap/20-made), f.Memory().Refused())
	assert.False(t, f.charge("spent", logins).Allowed)
	for left := int64(48); left >= 0; left-- {
		f.advanceMs(1000)
		require.Equal(t, left, f.charge("busy", logins).Remaining, "a key that is there has room to grow")
	}
}

func TestExpiredKeysMakeRoomAtOnce(t *testing.T) {
	f, lim := newCappedFixture(t), per(kinds["fixed"], 1, time.Second)
	made := f.flood("a", lim)
	f.advanceMs(1000)
	assert.InEpsilon(t, made, f.flood("b", lim), 0.05)
}

func TestGrowthStopsAtTheCapAndRefusalsGoOn(t *testing.T) {
	f, lim := newCappedFixture(t), per(kinds["sliding"], 1000, time.Hour)
	locking := per(kinds["fixed"], 1, time.Hour)
	locking.Lockout = 2 * time.Hour
	f.charge("login", locking)
	keys := f.flood("key", lim)
	for range 30 {
		f.advanceMs(1000)
		for i := range keys / 2 {
			_, _ = f.Decide(fmt.Sprint("key", i), lim, 1) // it may be full
		}
	}
	assert.InDelta(t, testCap, f.stats().Bytes, testCap*0.02)
	assert.Equal(t, locking.Lockout.Milliseconds(), f.charge("login", locking).RetryAfterMs)
	verdict, err := f.DecideAll([]engine.Part{
		{Key: engine.KeyOf([]byte("login")), Request: limit.Request{Limit: locking, Cost: 1}},
		{Key: engine.KeyOf([]byte("new")), Request: limit.Request{Limit: locking, Cost: 2}},
	})
	require.NoError(t, err)
	assert.False(t, verdict.Allowed)
	assert.True(t, f.peek("new", lim, 1))
	assert.NoError(t, f.Reset("key0"))
}

func TestAChangeThatDoesNotFitLeavesNoTrace(t *testing.T) {
	f, rng := newCappedFixture(t), rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		f.run(func(tx *engine.Tx) { change(tx, rng, false) })
	}
	f.flood("flood:", per(kinds["fixed"], 1, time.Hour))
	before, tx, announced := f.dump(), f.NewTx(), false
	for range 50 {
		err := tx.Change(engine.AllLocks, f.Now(), func() {
			change(tx, rng, true)
			assert.NoError(t, tx.Attempt(0, func() bool { change(tx, rng, true); return rng.IntN(2) == 0 }))
			tx.Then(func() { announced = true })
			assert.NoError(t, tx.Set(engine.KeyOf([]byte("huge")), make([]byte, testCap), engine.Never))
		})
		require.ErrorIs(t, err, engine.ErrFull)
	}
	assert.Equal(t, before, f.dump())
	assert.False(t, announced)
}

func TestCollectionsThatShrinkGiveTheirMemoryBack(t *testing.T) {
	const members = 20_000
	f, before := newFixture(t), heapBytes()
	for i := range 10 {
		f.run(func(tx *engine.Tx) {
			require.NoError(t, tx.SortedSet(engine.KeyOf(fmt.Append(nil, "z", i)), func(z collection.SortedSet) error {
				for m := range members {
					z.Add(collection.Entry{Score: float64(m), Member: fmt.Append(nil, m)})
				}
				z.RemoveRange(1, members)
				return nil
			}))
			require.NoError(t, tx.UnorderedSet(engine.KeyOf(fmt.Append(nil, "s", i)), func(s collection.Set) error {
				for m := range members {
					s.Add(fmt.Append(nil, m))
				}
				for m := range members - 1 {
					s.Remove(fmt.Append(nil, m))
				}
				return nil
			}))
			require.NoError(t, tx.Hash(engine.KeyOf(fmt.Append(nil, "h", i)), func(h collection.Hash) error {
				for m := range members {
					h.Set(fmt.Append(nil, m), nil)
				}
				for m := range members - 1 {
					h.Delete(fmt.Append(nil, m))
				}
				return nil
			}))
		})
	}
	assert.Less(t, heapBytes()-before, f.stats().Bytes+1<<20)
}
