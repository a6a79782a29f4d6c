package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/collection"
	"rlserver/engine/limit"
)

var (
	keyNames = []string{"limit", "string", "hash", "list", "set", "zset"}
	longLog  = per(kinds["sliding"], limit.MaxAmount, 1500*time.Millisecond)
)

// change makes one random change. Errors for the wrong type are part of the mix.
func change(tx *engine.Tx, rng *rand.Rand, destructive bool) {
	which, word := rng.IntN(len(keyNames)), fmt.Append(nil, rng.IntN(400))
	key, adds := engine.KeyOf([]byte(keyNames[which])), rng.IntN(4) > 0
	switch other := engine.KeyOf([]byte(pick(rng, keyNames...))); {
	case destructive && rng.IntN(8) == 0:
		pick(rng, func() { tx.Delete(key) }, func() { _, _ = tx.Rename(key, other) }, func() { _ = tx.Expire(key, tx.UnixMilli()+5) },
			func() { tx.Select(1) }, tx.FlushAll)()
	case which == 0:
		_ = tx.Decide(key, &limit.Request{Limit: longLog, Cost: 1 + rng.Int64N(1000)}, new(limit.Decision))
	case which == 1:
		_ = tx.Set(key, []byte(strings.Repeat(string(word), rng.IntN(2000))), engine.Never)
	case which == 2:
		_ = tx.Hash(key, func(h collection.Hash) error {
			_ = adds && h.Set(word, fmt.Append(nil, rng.Int())) || h.Delete(word)
			return nil
		})
	case which == 3:
		_ = tx.List(key, func(l collection.List) error {
			if end := pick(rng, collection.Left, collection.Right); adds {
				l.Push(end, word)
			} else {
				l.Drop(end, min(l.Len(), 1))
			}
			return nil
		})
	case which == 4:
		_ = tx.UnorderedSet(key, func(s collection.Set) error {
			_ = adds && s.Add(word) || s.Remove(word)
			return nil
		})
	default:
		_ = tx.SortedSet(key, func(z collection.SortedSet) error {
			if z.Remove(word); adds {
				z.Add(collection.Entry{Score: rng.Float64(), Member: word})
			} else if destructive {
				z.RemoveRange(0, rng.IntN(z.Len()+1))
			}
			return nil
		})
	}
}

// dump returns all that can be seen of the keys.
func dump(tx *engine.Tx) (lines []string) {
	add := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	add(tx.Stats().Databases)
	for _, name := range keyNames {
		key := engine.KeyOf([]byte(name))
		add(tx.ExpiresAt(key))
		text, _, _ := tx.Get(key)
		add(string(text))
		for _, most := range []int64{1, 5000, 50_000, limit.MaxAmount} {
			var d limit.Decision
			add(tx.Decide(key, &limit.Request{Limit: per(longLog, most, longLog.Window), Cost: 1, Peek: true}, &d), d)
		}
		_ = tx.Hash(key, func(h collection.Hash) error { h.Each(func(f, v []byte) { add(f, v) }); return nil })
		_ = tx.List(key, func(l collection.List) error { l.Range(0, l.Len(), func(e []byte) { add(e) }); return nil })
		unordered := len(lines)
		_ = tx.UnorderedSet(key, func(s collection.Set) error { s.Each(func(m []byte) { add(m) }); return nil })
		slices.Sort(lines[unordered:])
		_ = tx.SortedSet(key, func(z collection.SortedSet) error {
			z.Range(0, z.Len(), func(e collection.Entry) { add(e) })
			return nil
		})
	}
	return lines
}

// One engine also makes attempts that fail. It must stay the same as one that does not.
func TestAFailedAttemptLeavesNoTrace(t *testing.T) {
	f, control := newFixture(t), newFixture(t)
	tx, controlTx := f.NewTx(), control.NewTx()
	kept, controlKept, lost := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(2, 2))
	for step := range 4000 {
		f.advanceMs(1)
		control.advanceMs(1)
		require.NoError(t, tx.Attempt(engine.AllLocks, func() bool { change(tx, kept, false); return true }))
		controlTx.Run(engine.AllLocks, control.Now(), func() { change(controlTx, controlKept, false) })
		require.NoError(t, tx.Attempt(engine.AllLocks, func() bool {
			for range lost.IntN(10) {
				change(tx, lost, true)
			}
			return false
		}))
		if step%50 == 0 {
			var got, want []string
			tx.Run(engine.AllLocks, f.Now(), func() { got = dump(tx) })
			controlTx.Run(engine.AllLocks, control.Now(), func() { want = dump(controlTx) })
			require.Equal(t, want, got, "step %d", step)
		}
	}
}

// apart returns two keys with different locks.
func apart() (a, b engine.Key) {
	a = engine.KeyOf([]byte("a"))
	for i := 0; b.Lock() == a.Lock() || i == 0; i++ {
		b = engine.KeyOf(fmt.Append(nil, i))
	}
	return a, b
}

func TestAnAttemptStartsAgainRatherThanWait(t *testing.T) {
	f := newFixture(t)
	mine, theirs := apart()
	tx, other := f.NewTx(), f.NewTx()
	tried, done := make(chan struct{}, 2), make(chan struct{})
	other.Run(theirs.Lock(), f.Now(), func() {
		go func() {
			defer close(done)
			assert.NoError(t, tx.Attempt(mine.Lock(), func() bool {
				assert.Equal(t, engine.None, tx.Type(mine), "the first try was undone")
				assert.NoError(t, tx.Set(mine, nil, engine.Never))
				defer func() { tried <- struct{}{} }()
				return tx.Extend(theirs.Lock())
			}))
		}()
		<-tried // and so it ran beside this
	})
	<-done
	assert.Len(t, tried, 1)
	assert.Equal(t, 1, f.stats().Databases[0].Keys)
}
