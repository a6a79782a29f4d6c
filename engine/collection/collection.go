// Package collection holds the hashes, lists, sets and sorted sets of the keyspace.
//
// Each has two forms. A small one is a few packed bytes beside its key, and is
// searched from the start. One that outgrows that moves to an indexed form on
// the Go heap, and stays there.
//
// Bytes that these types return are good until the next change, and must not
// be written to. Bytes that they are given are copied.
package collection

import (
	"unsafe"

	"rlserver/engine/internal/store"
	"rlserver/engine/internal/undo"
)

// Large is the indexed form of a collection.
type Large interface {
	store.Object
	len() int
}

// A Value is a collection of any kind, while it is being used. [Hash], [List],
// [Set] and [SortedSet] are views of it. It is meant to be reused.
type Value struct {
	small   packed
	large   Large // if not nil, small is not in use
	changed bool
	undo    *undo.Log
}

// Load makes v the collection that Stored returned; with neither form, an empty
// one. Changes to the large form are noted in back, unless that is nil. The
// small form is never written to, so it needs no undoing.
func (v *Value) Load(small []byte, large Large, back *undo.Log) {
	v.small.load(small)
	v.large, v.changed, v.undo = large, false, back
}

// Stored returns the collection in one of its forms.
func (v *Value) Stored() (small []byte, large Large) { return v.small.data, v.large }

// Changed reports whether v has been written to since Load.
func (v *Value) Changed() bool { return v.changed }

// Empty reports whether nothing is in v.
func (v *Value) Empty() bool { return v.len(1) == 0 }

// len returns the number of elements, given how many packed items make one.
func (v *Value) len(itemsEach int) int {
	if v.large != nil {
		return v.large.len()
	}
	return v.small.len() / itemsEach
}

// bytesOf returns the bytes of s without copying them.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf is the other way round, for a string that nothing keeps.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
