package store

import (
	"iter"
	"sync/atomic"
)

// mergeAt is the most keys that two sibling segments hold when they are joined.
const mergeAt = segmentSlots / 4

// An index maps hashes to records by extendible hashing: a directory of hash
// prefixes points to segments that split and merge one at a time. However many
// keys there are, no operation rehashes more than a page of them.
type index struct {
	slab      *slab
	directory atomic.Pointer[directory] // atomic only for prefetching
}

// A directory has an entry for each prefix of depth bits. A segment with a shorter
// prefix fills all the entries that start with it.
type directory struct {
	segments []atomic.Pointer[segment]
	depth    uint8
}

func (x *index) init(s *slab) {
	x.slab = s
	x.directory.Store(&directory{segments: make([]atomic.Pointer[segment], 1)})
	x.install(0, 0)
}

func (x *index) segment(h Hash) *segment {
	d := x.directory.Load()
	return d.segments[h.prefix(d.depth)].Load()
}

// find returns the record with this key, or nil.
func (x *index) find(h Hash, key []byte) (ref, record) {
	s := x.segment(h)
	for i := range uint(segmentBuckets) {
		b := s.probe(h, i)
		for m := b.match(h.tag()); m != 0; m = m.rest() {
			r := b.refs[m.first()]
			if rec := x.slab.cell(r); string(rec.key()) == string(key) {
				return r, rec
			}
		}
		if !b.overflowed() {
			break
		}
	}
	return 0, nil
}

func (x *index) insert(h Hash, r ref) {
	if s := x.segment(h); s.count >= s.splitAt {
		x.split(h, s)
	}
	x.segment(h).insert(h, r)
}

func (x *index) remove(h Hash, r ref) {
	s := x.segment(h)
	s.remove(h, r)
	d := x.directory.Load()
	for s.depth > 0 && s.count <= mergeAt {
		sibling := d.segments[(h.prefix(s.depth)^1)<<(d.depth-s.depth)].Load()
		if sibling.depth != s.depth || s.count+sibling.count > mergeAt {
			return
		}
		x.install(h.prefix(s.depth-1), s.depth-1)
		x.dissolve(s)
		x.dissolve(sibling)
		s = x.segment(h)
	}
}

// split replaces s, the segment of h, with two that have a longer prefix.
func (x *index) split(h Hash, s *segment) {
	if d := x.directory.Load(); s.depth == d.depth {
		doubled := make([]atomic.Pointer[segment], 2*len(d.segments))
		for i := range doubled {
			doubled[i].Store(d.segments[i/2].Load())
		}
		x.directory.Store(&directory{doubled, d.depth + 1})
	}
	x.install(h.prefix(s.depth)<<1, s.depth+1)
	x.install(h.prefix(s.depth)<<1|1, s.depth+1)
	x.dissolve(s)
}

// install puts an empty segment in charge of a prefix.
func (x *index) install(prefix int, depth uint8) {
	s, d := newSegment(x.slab.pool, depth), x.directory.Load()
	span := 1 << (d.depth - depth)
	for i := range span {
		d.segments[prefix*span+i].Store(s)
	}
}

// dissolve moves the keys of a segment that has left the directory to the
// segments that took its place.
func (x *index) dissolve(s *segment) {
	for r := range s.all { // the records are scattered, so let their cache misses overlap
		x.slab.prefetch(r)
	}
	for r := range s.all {
		h := HashOf(x.slab.cell(r).key())
		x.segment(h).insert(h, r)
	}
	s.release(x.slab.pool)
}

// between yields the records with hashes from first through last, which must
// have the same segment and home bucket.
func (x *index) between(first, last Hash) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		s := x.segment(first)
		for i := range uint(segmentBuckets) {
			b := s.probe(first, i)
			for m := b.taken(); m != 0; m = m.rest() {
				e := Entry{x.slab.cell(b.refs[m.first()]), b.refs[m.first()]}
				if h := HashOf(e.Key()); first <= h && h <= last && !yield(e) {
					return
				}
			}
			if !b.overflowed() {
				return
			}
		}
	}
}

// release returns every segment to the pool. The index must not be used again.
func (x *index) release() {
	d := x.directory.Load()
	for i := 0; i < len(d.segments); {
		s := d.segments[i].Load()
		s.release(x.slab.pool)
		i += 1 << (d.depth - s.depth)
	}
}
