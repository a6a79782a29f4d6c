package store

import (
	"fmt"
	"sync/atomic"
	"testing"
)

// BenchmarkGrowingRecords writes each of a million keys five times, a little longer
// each time, as loading the change log of a million sliding logs does.
func BenchmarkGrowingRecords(b *testing.B) {
	keys := make([][]byte, 1_000_000)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "key:%010d", i)
	}
	pool := &Pool{Resident: new(atomic.Int64)}
	defer pool.Close()
	value := make([]byte, 20)
	for b.Loop() {
		t := NewTable(pool)
		for size := 8; size <= len(value); size += 3 {
			for _, key := range keys {
				h := HashOf(key)
				t.Put(h, key, t.Find(h, key), 1, NoDeadline, value[:size])
			}
		}
		t.Release()
	}
}
