package engine

import (
	"fmt"

	"rlserver/engine/internal/store"
)

// MaxWatches is the most keys that one Tx can watch.
const MaxWatches = 1 << 16

// ErrTooManyWatches is returned by Watch at its limit.
var ErrTooManyWatches = fmt.Errorf("a connection can watch at most %d keys", MaxWatches)

// A watchID names a key by its hash. Two keys that collide in all 64 bits would
// only make a transaction try again.
type watchID struct {
	hash store.Hash
	db   int
}

// A watchedKey counts the changes to a key, for as long as anyone watches it.
type watchedKey struct{ changes, watchers int }

// A watch is what a Tx saw of a key when it began to watch.
type watch struct {
	changes  int
	deadline int64
}

// Watch makes Unwatch report whether k changes or expires in the meantime.
func (tx *Tx) Watch(k Key) error {
	id := watchID{k.hash, tx.db}
	if _, ok := tx.watches[id]; ok {
		return nil
	}
	if len(tx.watches) == MaxWatches {
		return ErrTooManyWatches
	}
	s := tx.find(k)
	if s.stripe.watched == nil {
		s.stripe.watched = make(map[watchID]watchedKey)
	}
	if tx.watches == nil {
		tx.watches = make(map[watchID]watch)
	}
	w := s.stripe.watched[id]
	w.watchers++
	s.stripe.watched[id] = w
	tx.watches[id] = watch{w.changes, tx.deadline(s, Unchanged)}
	tx.watchLocks |= k.Lock()
	return nil
}

// WatchLocks returns the locks of the keys that are being watched.
func (tx *Tx) WatchLocks() Locks { return tx.watchLocks }

// Unwatch stops watching keys, and reports whether any changed. It needs WatchLocks.
func (tx *Tx) Unwatch() (changed bool) {
	for id, seen := range tx.watches {
		watched := tx.stripe(id.hash.Stripe()).watched
		w := watched[id]
		changed = changed || w.changes != seen.changes || seen.deadline <= tx.now
		if w.watchers--; w.watchers == 0 {
			delete(watched, id)
		} else {
			watched[id] = w
		}
	}
	tx.watches, tx.watchLocks = nil, 0
	return changed
}

// touch tells the watchers of a key that it has changed.
func (s *stripe) touch(id watchID) {
	if len(s.watched) == 0 {
		return
	}
	if w, ok := s.watched[id]; ok {
		w.changes++
		s.watched[id] = w
	}
}

// touchAll is touch for every key in a database.
func (s *stripe) touchAll(db int) {
	for id := range s.watched {
		if t := s.tables[db]; id.db == db && t != nil && t.Holds(id.hash) {
			s.touch(id)
		}
	}
}
