package store

import (
	"sync/atomic"
	"unsafe"
)

// A lookup in a large table misses the processor's caches twice, and waits for
// each: once for the bucket, then for the record. A caller that knows its next
// keys can call PrefetchBucket for all of them, then PrefetchRecord, and have
// the misses overlap.
//
// These two are safe for concurrent use: a lock for each was a twentieth of the
// server's time. What they find may be out of date, which only wastes a prefetch.
// A bucket may be read as it changes, or after its page has been put to another
// use; but a pool's pages stay mapped, and what is read is checked.

// PrefetchBucket starts to load the bucket that Find will read for h.
func (t *Table) PrefetchBucket(h Hash) {
	prefetch(uintptr(unsafe.Pointer(t.index.segment(h).probe(h, 0))), 1)
}

// PrefetchRecord starts to load the record that Find will most likely read for h.
func (t *Table) PrefetchRecord(h Hash) {
	b := t.index.segment(h).probe(h, 0)
	if m := b.match(h.tag()); m != 0 {
		t.slab.prefetch(b.refs[m.first()])
	}
}

// prefetchNextMoves is called when the last cell of a class, at moved, has filled a
// hole. The cells before it fill the next holes, and each then has its bucket
// rewritten. Those two cache misses are otherwise most of the cost of a record that
// outgrows its cell: see BenchmarkGrowingRecords.
func (t *Table) prefetchNextMoves(moved ref) {
	const bucketAhead, cellAhead = 3, 8 // a cell has to arrive before its key can be hashed
	size := int(t.slab.pages[moved.page()].cellSize)
	if offset := moved.offset() - cellAhead*size; offset >= 0 {
		t.slab.prefetch(makeRef(moved.page(), offset))
	}
	if offset := moved.offset() - bucketAhead*size; offset >= 0 {
		t.PrefetchBucket(HashOf(t.slab.cell(makeRef(moved.page(), offset)).key()))
	}
}

// A page's hint is its address, plus how much to prefetch of a cell in it.
const (
	maxPrefetchBytes = 1024 // a record with tokens is read to its end
	hintSizeMask     = 2*maxPrefetchBytes - 1
)

func (p *page) setHint() {
	atomic.StoreUintptr(&p.hint, uintptr(unsafe.Pointer(&p.block[0]))|uintptr(min(p.cellSize, maxPrefetchBytes)))
}

func (s *slab) prefetch(r ref) {
	if pages := s.shared.Load(); pages != nil && int(r.page()) < len(*pages) {
		hint := atomic.LoadUintptr(&(*pages)[r.page()].hint)
		prefetch(hint&^hintSizeMask+uintptr(r.offset()), int(hint&hintSizeMask))
	}
}
