package engine_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/collection"
	"rlserver/engine/limit"
)

// nextChanges returns the chunks of a feed's next change set, joined.
func nextChanges(feed *engine.Feed) (joined []byte) {
	feed.Next(false, func(chunk []byte, _ bool) { joined = append(joined, chunk...) })
	return joined
}

// follower returns an engine on the same clock that has applied some change sets.
func (f *fixture) follower(changeSets ...[]byte) *fixture {
	f.t.Helper()
	other := &fixture{engine.New(engine.Options{Clock: f.clock}), f.t, f.clock}
	f.t.Cleanup(other.Close)
	other.Follow()
	for _, p := range changeSets {
		other.apply(p)
	}
	return other
}

func (f *fixture) apply(chunk []byte) {
	f.t.Helper()
	require.NoError(f.t, f.NewTx().Apply(chunk))
}

func (f *fixture) run(act func(*engine.Tx)) {
	tx := f.NewTx()
	tx.Run(engine.AllLocks, f.Now(), func() { act(tx) })
}

func (f *fixture) dump() (lines []string) {
	f.run(func(tx *engine.Tx) { lines = dump(tx)[1:] }) // less the count, which has keys that are not yet swept
	return lines
}

func TestAFollowerHoldsTheSameKeys(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, f *fixture, rng *rand.Rand) {
		feed, follower, tx := f.Lead(), f.follower(), f.NewTx()
		var log [][]byte
		renewedFrom, kept := 0, 0
		for step := range 4000 {
			f.advanceMs(1)
			_ = tx.Attempt(engine.AllLocks, func() bool {
				undone := rng.IntN(4) == 0
				change(tx, rng, undone || rng.IntN(100) == 0)
				return !undone
			})
			if rng.IntN(20) > 0 {
				continue
			}
			if feed.Repeat(rng.IntN(2)) {
				kept, renewedFrom = renewedFrom, len(log)+1
			}
			log = append(log, nextChanges(feed))
			if follower.apply(log[len(log)-1]); rng.IntN(10) == 0 {
				require.Equal(t, f.dump(), follower.dump(), "step %d", step)
				require.Equal(t, f.dump(), f.follower(log[kept:]...).dump(), "step %d, from the last rewrite", step)
			}
		}
		assert.Positive(t, kept)
	})
}

func TestAChangeSetHasAllOfARunOrNone(t *testing.T) {
	f := newFixture(t)
	feed, follower := f.Lead(), f.follower()
	const accounts = 200
	key := func(i int) engine.Key { return engine.KeyOf(fmt.Append(nil, i)) }
	balance := func(tx *engine.Tx, k engine.Key) int {
		text, _, _ := tx.Get(k)
		n, _ := strconv.Atoi(string(text))
		return n
	}
	add := func(tx *engine.Tx, k engine.Key, n int) {
		assert.NoError(t, tx.Set(k, fmt.Append(nil, balance(tx, k)+n), engine.Never))
	}

	var movers sync.WaitGroup
	for seed := range uint64(4) {
		movers.Go(func() {
			tx, rng := f.NewTx(), rand.New(rand.NewPCG(seed, 0))
			for range 10_000 {
				f.clock.Advance(time.Millisecond)
				from, to := key(rng.IntN(accounts)), key(rng.IntN(accounts))
				move := func() bool {
					if add(tx, from, -1); !tx.Extend(to.Lock()) {
						return false
					}
					add(tx, to, 1)
					return true
				}
				if seed%2 == 0 {
					tx.Run(from.Lock()|to.Lock(), f.Now(), func() { move() })
				} else {
					assert.NoError(t, tx.Attempt(from.Lock(), move))
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { movers.Wait(); close(done) }()
	for last := false; !last; {
		select {
		case <-done:
			last = true
		default:
		}
		follower.apply(nextChanges(feed))
		total := 0
		follower.run(func(tx *engine.Tx) {
			for i := range accounts {
				total += balance(tx, key(i))
			}
		})
		require.Zero(t, total)
	}
}

func TestOnlyWhatChangedIsInAChangeSet(t *testing.T) {
	f, lim := newFixture(t), per(kinds["sliding"], limit.MaxAmount, time.Hour)
	feed, zset := f.Lead(), engine.KeyOf([]byte("zset"))
	grow := func(i int) {
		f.advanceMs(1)
		f.charge("log", lim)
		_, errToken := f.Ask("tokens", limit.Request{Limit: lim, Cost: 1, ID: fmt.Sprint(i)})
		_, errLease := f.Acquire("leases", limit.Claim{Max: lim.Max, TTL: time.Hour, Holder: fmt.Sprint(i), Cost: 1})
		f.run(func(tx *engine.Tx) {
			require.NoError(t, tx.SortedSet(zset, func(z collection.SortedSet) error {
				z.Add(collection.Entry{Score: float64(i), Member: fmt.Append(nil, i)})
				return nil
			}))
		})
		require.NoError(t, errToken)
		require.NoError(t, errLease)
	}
	const size = 20_000
	for i := range size {
		grow(i)
	}
	assert.Greater(t, len(nextChanges(feed)), 20*size)
	assert.Empty(t, nextChanges(feed))
	f.charge("log", per(lim, 1, time.Hour))
	assert.Empty(t, nextChanges(feed), "a refusal changes nothing")
	for i := range 100 {
		grow(size + i)
		require.Less(t, len(nextChanges(feed)), 600)
	}
}

func TestRepeatingGoesByBytes(t *testing.T) {
	const keys, size = 100, 100_000
	f := newFixture(t)
	f.run(func(tx *engine.Tx) {
		for i := range keys {
			require.NoError(t, tx.Set(engine.KeyOf(fmt.Append(nil, i)), make([]byte, size), engine.Never))
		}
	})
	feed, follower := f.Lead(), f.follower()
	for done := false; !done; {
		done = feed.Repeat(size)
		next := nextChanges(feed)
		require.Less(t, len(next), 6*size)
		follower.apply(next)
	}
	assert.Equal(t, keys, follower.stats().Keys())
}

func TestAKeyWhoseLifeWasCutShortStaysGone(t *testing.T) {
	f, key := newFixture(t), engine.KeyOf([]byte("key"))
	feed := f.Lead()
	f.run(func(tx *engine.Tx) { require.NoError(t, tx.Set(key, nil, engine.Never)) })
	first := nextChanges(feed)
	f.run(func(tx *engine.Tx) { require.NoError(t, tx.Expire(key, tx.UnixMilli()+1)) })
	f.advanceMs(1)
	f.waitForKeys(0)
	assert.Zero(t, f.follower(first, nextChanges(feed)).stats().Keys())
}

func TestALargeValueWaitsForItsLaterChanges(t *testing.T) {
	f, key, text := newFixture(t), engine.KeyOf([]byte("key")), bytes.Repeat([]byte("x"), 5000)
	feed := f.Lead()
	f.run(func(tx *engine.Tx) { require.NoError(t, tx.Set(key, text, tx.UnixMilli()+10)) })
	f.charge("small", per(kinds["fixed"], 1, 10*time.Millisecond))
	follower := f.follower(nextChanges(feed))
	f.run(func(tx *engine.Tx) { require.NoError(t, tx.Expire(key, engine.Never)) })
	f.advanceMs(10)
	follower.waitForKeys(1) // so its sweeper has been by
	follower.apply(nextChanges(feed))
	follower.run(func(tx *engine.Tx) {
		got, _, _ := tx.Get(key)
		assert.Equal(t, text, got)
	})
}

func TestAStuckFeedDropsDeletionsAndThenStartsFromNothing(t *testing.T) {
	f, lim := newFixture(t), per(kinds["fixed"], 1, time.Hour)
	feed, churned := f.Lead(), strings.Repeat("k", 4000)
	f.charge("kept", lim)
	f.charge("deleted", lim)
	follower := f.follower(nextChanges(feed))
	require.NoError(t, f.Reset("deleted"))
	for range 1000 {
		f.charge(churned, lim)
		require.NoError(t, f.Reset(churned))
	}
	for range 2 { // the second sweep starts after the last deletion
		f.charge("probe", per(lim, 1, time.Millisecond))
		f.advanceMs(1)
		f.waitForKeys(1)
		time.Sleep(200 * time.Millisecond)
	}

	next := nextChanges(feed)
	assert.Less(t, len(next), 1<<20)
	follower.apply(next)
	assert.Equal(t, 1, follower.stats().Keys())
	assert.False(t, follower.peek("kept", lim, 1))
}

func FuzzApply(f *testing.F) {
	leader := newFixture(f)
	feed, rng := leader.Lead(), rand.New(rand.NewPCG(1, 1))
	for range 3 {
		for range 1500 {
			leader.advanceMs(1)
			leader.run(func(tx *engine.Tx) { change(tx, rng, false) })
		}
		f.Add(nextChanges(feed))
	}
	follower := leader.follower()
	f.Fuzz(func(t *testing.T, chunk []byte) {
		first := follower.NewTx().Apply(chunk)
		follower.Clear()
		require.Zero(t, follower.stats().Bytes)
		require.Equal(t, first, follower.NewTx().Apply(chunk))
		follower.Clear()
	})
}
