//go:build !race

package store

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Prefetching reads buckets as they change, by design, so this is not for the race detector.
func TestPrefetchingIsHarmlessWhileATableGrowsAndShrinks(t *testing.T) {
	pool := Pool{Resident: new(atomic.Int64)}
	defer pool.Close()
	table, keys := NewTable(&pool), keysOfStripeZero(10_000)
	defer table.Release()

	var done atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for i := 0; !done.Load(); i++ {
			h := HashOf(keys[i%len(keys)])
			table.PrefetchBucket(h)
			table.PrefetchRecord(h)
		}
	})
	for round := range 10 { // pages that were buckets come back as records, and as nothing
		value := bytes.Repeat([]byte{byte(0xff - round)}, 20*round)
		for _, key := range keys {
			table.Put(HashOf(key), key, Entry{}, 0, NoDeadline, value)
		}
		for _, key := range keys {
			e := table.Find(HashOf(key), key)
			require.True(t, e.Exists() && bytes.Equal(value, e.Value()))
			table.Delete(HashOf(key), e)
		}
		pool.Close()
	}
}
