package engine

import (
	"rlserver/engine/collection"
	"rlserver/engine/internal/store"
)

// The largest small collection has to fit in a record.
const _ = uint(store.MaxValueBytes - collection.MaxSmallBytes)

// Hash calls use with the hash at k, and stores what use makes of it. A missing
// key is an empty hash, and the other way round. use must not use tx.
func (tx *Tx) Hash(k Key, use func(collection.Hash) error) error {
	return tx.collection(k, Hash, func(v *collection.Value) error { return use(collection.Hash{Value: v}) })
}

// List is Hash for a list.
func (tx *Tx) List(k Key, use func(collection.List) error) error {
	return tx.collection(k, List, func(v *collection.Value) error { return use(collection.List{Value: v}) })
}

// SortedSet is Hash for a sorted set.
func (tx *Tx) SortedSet(k Key, use func(collection.SortedSet) error) error {
	return tx.collection(k, SortedSet, func(v *collection.Value) error { return use(collection.SortedSet{Value: v}) })
}

// UnorderedSet is Hash for a set.
func (tx *Tx) UnorderedSet(k Key, use func(collection.Set) error) error {
	return tx.collection(k, Set, func(v *collection.Value) error { return use(collection.Set{Value: v}) })
}

func (tx *Tx) collection(k Key, t Type, use func(*collection.Value) error) error {
	s, err := tx.findTyped(k, t)
	if err != nil {
		return err
	}
	v, stored := &tx.buffers().collection, s.value()
	large, _ := stored.object.(collection.Large)
	v.Load(stored.bytes, large, tx.journal.undo())
	err = use(v)

	switch small, large := v.Stored(); {
	case !v.Changed():
	case v.Empty():
		tx.remove(s)
	case large != nil:
		tx.put(s, t, tx.deadline(s, Unchanged), value{object: large})
	default:
		tx.put(s, t, tx.deadline(s, Unchanged), value{bytes: small})
	}
	v.Load(nil, nil, nil) // an idle Tx must not keep a deleted collection alive
	return err
}
