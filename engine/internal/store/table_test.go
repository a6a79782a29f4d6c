package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type blob struct {
	Object
	bytes []byte
}

func (b *blob) Size() int { return len(b.bytes) }

type item struct {
	kind     Kind
	deadline int64
	value    string
}

// keysOfStripeZero returns n keys that belong in one table.
func keysOfStripeZero(n int) (keys [][]byte) {
	for i := 0; len(keys) < n; i++ {
		if key := fmt.Append(nil, i); HashOf(key).Stripe() == 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *Table) item(e Entry) item {
	if object := t.Object(e); object != nil {
		return item{e.Kind(), e.Deadline(), string(object.(*blob).bytes)}
	}
	return item{e.Kind(), e.Deadline(), string(e.Value())}
}

func (t *Table) contents() map[string]item {
	all := make(map[string]item)
	for c := Cursor(0); c.Stripe() == 0; {
		c = t.Scan(c, func(e Entry) { all[string(e.Key())] = t.item(e) })
	}
	return all
}

func (t *Table) sweepAll(now int64) {
	for t.Due(now) {
		t.Sweep(now, func(Entry) bool { return true })
	}
}

func TestTableMatchesAMap(t *testing.T) {
	pool := Pool{Resident: new(atomic.Int64)}
	defer pool.Close()
	table, want := NewTable(&pool), make(map[string]item)
	keys, rng := keysOfStripeZero(20_000), rand.New(rand.NewPCG(1, 1))

	for now := range int64(12) {
		deleteShare := []int{10, 10, 50, 95}[now%4] // the table swells and drains
		for range 30_000 {
			key := keys[rng.IntN(len(keys))]
			h := HashOf(key)
			e := table.Find(h, key)
			if old, ok := want[string(key)]; ok != e.Exists() || ok && old != table.item(e) {
				require.Failf(t, "wrong entry", "key %s", key)
			}
			if rng.IntN(100) < deleteShare {
				if delete(want, string(key)); e.Exists() {
					table.Delete(h, e)
				}
				continue
			}
			size := rng.IntN(1 << rng.IntN(8))
			if rng.IntN(500) == 0 {
				size = rng.IntN(MaxValueBytes + 1)
			}
			value := bytes.Repeat([]byte{byte(rng.Int())}, size)
			it := item{Kind(rng.IntN(8)), []int64{now, now + 1, now + 3, NoDeadline}[rng.IntN(4)], string(value)}
			if want[string(key)] = it; rng.IntN(10) == 0 {
				table.PutObject(h, key, e, it.kind, it.deadline, &blob{bytes: value})
			} else {
				table.Put(h, key, e, it.kind, it.deadline, value)
			}
		}

		table.sweepAll(now)
		expiring := 0
		for key, it := range want {
			if it.deadline <= now {
				delete(want, key)
			} else if it.deadline != NoDeadline {
				expiring++
			}
		}
		require.Equal(t, want, table.contents())
		require.Len(t, want, table.Len())
		require.Equal(t, expiring, table.Expiring())
		for pool.Release() {
		}
	}

	for key := range want {
		h := HashOf([]byte(key))
		table.Delete(h, table.Find(h, []byte(key)))
	}
	assert.Zero(t, table.Size())
	for pool.Release() {
	}
	assert.Equal(t, int64(pool.frameBytes()), pool.Resident.Load(), "an empty table is one segment")
	table.Release()
	assert.Len(t, append(pool.resident, pool.released...), pool.frames, "every frame is back, once")
}
