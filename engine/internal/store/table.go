// Package store is the hash table under the engine: keys with a kind, a
// deadline and a value, packed into pages outside the Go heap.
//
// A small key costs twelve bytes more than its contents, and about ten in the
// index. The garbage collector sees none of it. Every operation is bounded by
// the size of a page, including growth, shrinking and expiry.
//
// The package knows nothing of locks, clocks or what values mean.
package store

import (
	"encoding/binary"
	"math"
)

// NoDeadline is the deadline of a key that never expires.
const NoDeadline = math.MaxInt64

// A Table is a set of keys. It is not safe for concurrent use.
type Table struct {
	index   index
	slab    slab
	objects objects

	tracked uint32 // changedBit, or 0
	changed []ref

	keys, expiring int
	size           int
	earliest       int64 // no later than any deadline in the table
	sweepAt        int   // the page at which Sweep goes on
}

// NewTable returns an empty table that takes its memory from pool.
func NewTable(pool *Pool) *Table {
	t := &Table{slab: slab{pool: pool, classes: make([][]uint32, len(cellSizes))}, earliest: NoDeadline}
	t.index.init(&t.slab)
	return t
}

// Release returns the table's memory to its pool. It must not be used again.
func (t *Table) Release() {
	t.index.release()
	t.slab.release()
}

// An Entry is the result of looking up a key: its record, or the lack of one.
// It and the bytes it returns are good only until the table next changes.
type Entry struct {
	rec record
	ref ref
}

// Exists reports whether the key is in the table, expired or not. The other
// methods are only for entries that exist.
func (e Entry) Exists() bool { return e.rec != nil }

// Key returns the entry's key.
func (e Entry) Key() []byte { return e.rec.key() }

// Kind returns the kind of its value.
func (e Entry) Kind() Kind { return e.rec.kind() }

// Deadline returns the time from which it is expired.
func (e Entry) Deadline() int64 { return e.rec.deadline() }

// Value returns what Put stored.
func (e Entry) Value() []byte { return e.rec.value() }

// Object returns what PutObject stored in e, or nil if it holds bytes.
func (t *Table) Object(e Entry) Object {
	if !e.rec.boxed() {
		return nil
	}
	return t.objects.boxes[e.rec.handle()].object
}

// Find looks up a key, whose hash is h.
func (t *Table) Find(h Hash, key []byte) Entry {
	r, rec := t.index.find(h, key)
	return Entry{rec, r}
}

// Put stores a copy of value under key; old is what Find returned for it.
// Neither key nor value may be bytes of the table's own.
func (t *Table) Put(h Hash, key []byte, old Entry, kind Kind, deadline int64, value []byte) {
	flags, rec := uint32(kind)<<kindShift, old.rec
	if !keepsCell(rec, headerBytes+len(key)+len(value)) || rec.boxed() || deadline < rec.deadline() || deadline == NoDeadline != (rec.deadline() == NoDeadline) {
		t.put(h, key, old, flags, deadline, value)
		return
	}
	// This is a charge to a key that is there. None of the table's counts change.
	listed := rec.changed()
	rec.set(len(key), flags|t.tracked, deadline, value)
	if t.tracked != 0 && !listed {
		t.hint(old.ref)
	}
}

// keepsCell reports whether a record of this size stays in a cell. It does while it
// fills more than a third of it, so one that hovers around a class boundary does
// not move back and forth.
func keepsCell(cell record, size int) bool { return size <= len(cell) && 3*size > len(cell) }

// PutObject is Put for an Object. Call it again after changing the object, to
// keep the table's size right.
func (t *Table) PutObject(h Hash, key []byte, old Entry, kind Kind, deadline int64, object Object) {
	b := box{object, object.Size(), t.tracked != 0}
	if old.Exists() && t.Object(old) == object {
		b.fresh = t.objects.boxes[old.rec.handle()].fresh
	}
	t.size += b.size
	var value [handleBytes]byte
	binary.LittleEndian.PutUint32(value[:], uint32(t.objects.add(b)))
	t.put(h, key, old, uint32(kind)<<kindShift|boxedBit, deadline, value[:])
}

func (t *Table) put(h Hash, key []byte, old Entry, flags uint32, deadline int64, value []byte) {
	if len(key) > MaxKeyBytes || len(value) > MaxValueBytes {
		panic("store: key or value too long")
	}
	size := headerBytes + len(key) + len(value)
	r, rec := old.ref, old.rec
	moves := !keepsCell(rec, size)
	if moves {
		if old.Exists() && size > len(rec) {
			size = roomToGrow(size, len(value))
		}
		r = t.slab.alloc(size)
		rec = t.slab.cell(r)
		copy(rec[headerBytes:], key)
	}
	listed := !moves && rec.changed()
	if old.Exists() {
		t.forget(old.rec)
	}
	rec.set(len(key), flags|t.tracked, deadline, value)
	t.keys++
	t.size += len(rec) + indexBytes
	if t.tracked != 0 && !listed {
		t.hint(r)
	}
	if deadline != NoDeadline {
		t.expiring++
		t.earliest = min(t.earliest, deadline)
		t.slab.noteDeadline(r, deadline)
	}

	switch {
	case !old.Exists():
		t.index.insert(h, r)
	case moves:
		t.index.segment(h).replace(h, old.ref, r)
		t.freeCell(old.ref)
	}
}

// Delete removes an entry that exists, and whose key has the hash h.
func (t *Table) Delete(h Hash, e Entry) {
	t.forget(e.rec)
	t.index.remove(h, e.ref)
	t.freeCell(e.ref)
}

// forget takes a record that is about to go out of the table's counts.
func (t *Table) forget(rec record) {
	t.keys--
	t.size -= t.SizeOf(Entry{rec: rec})
	if rec.deadline() != NoDeadline {
		t.expiring--
	}
	if rec.boxed() {
		t.objects.remove(rec.handle())
	}
}

// freeCell frees a cell that the index no longer points to.
func (t *Table) freeCell(hole ref) {
	if moved := t.slab.free(hole); moved != hole {
		rec := t.slab.cell(hole)
		h := HashOf(rec.key())
		t.index.segment(h).replace(h, moved, hole)
		if rec.changed() {
			t.hint(hole)
		}
		t.prefetchNextMoves(moved)
	}
}

// Len returns the number of keys, counting expired ones until they are swept.
func (t *Table) Len() int { return t.keys }

// Expiring returns how many of the keys have a deadline.
func (t *Table) Expiring() int { return t.expiring }

// indexBytes is a key's share of the index, which is from a third to five sixths full.
const indexBytes = 12

// Size returns the bytes of memory that the table's keys take. It leaves out the
// unused part of the last page of each size, so that it moves with every key.
func (t *Table) Size() int { return t.size }

// SizeOf returns an entry's part of Size.
func (t *Table) SizeOf(e Entry) int {
	if e.rec.boxed() {
		return len(e.rec) + indexBytes + t.objects.boxes[e.rec.handle()].size
	}
	return len(e.rec) + indexBytes
}
