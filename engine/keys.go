package engine

import (
	"fmt"

	"rlserver/engine/internal/store"
)

// MaxKeyBytes is the length of the longest key that can be created.
const MaxKeyBytes = store.MaxKeyBytes

// ErrKeyTooLong is returned for a key of more than MaxKeyBytes.
var ErrKeyTooLong = fmt.Errorf("key is longer than %d bytes", MaxKeyBytes)

// A Type is the kind of value that a key holds.
type Type uint8

// The types of key.
const (
	None Type = iota // there is no such key
	RateLimit
	String
	Hash
	List
	SortedSet
	Set
)

var typeNames = [...]string{None: "none", RateLimit: "ratelimit", String: "string", Hash: "hash", List: "list", SortedSet: "zset", Set: "set"}

// String returns the name that the TYPE command gives.
func (t Type) String() string { return typeNames[t] }

// Type returns the type of k.
func (tx *Tx) Type(k Key) Type {
	s := tx.find(k)
	if !s.Exists() {
		return None
	}
	return Type(s.Kind())
}

// Delete removes k, and reports whether it existed.
func (tx *Tx) Delete(k Key) bool {
	s := tx.find(k)
	existed := s.Exists()
	tx.remove(s)
	return existed
}

// Rename moves a key and its expiry to another name, whatever was there. It
// reports whether the key existed.
func (tx *Tx) Rename(from, to Key) (bool, error) {
	if len(to.name) > MaxKeyBytes {
		return false, ErrKeyTooLong
	}
	s := tx.find(from)
	if !s.Exists() || from.Equal(to) {
		return s.Exists(), nil
	}
	tx.exportBeforeRename(from)
	tx.exportBeforeRename(to)
	s = tx.find(from)
	t, deadline, v := Type(s.Kind()), s.Deadline(), tx.copyValue(s)
	tx.remove(s)
	if s = tx.find(to); t == RateLimit {
		s.stripe.tokenSweeps.noteUnknown()
	}
	tx.put(s, t, deadline, v)
	return true, nil
}

// copyValue returns what is in s, in a form that put can be given.
func (tx *Tx) copyValue(s *slot) value {
	v := s.value()
	tx.encoded = append(tx.encoded[:0], v.bytes...)
	v.bytes = tx.encoded
	return v
}

// FlushDB removes every key of the selected database. It needs AllLocks.
func (tx *Tx) FlushDB() { tx.flush(tx.db) }

// FlushAll is FlushDB for every database.
func (tx *Tx) FlushAll() {
	for db := range Databases {
		tx.flush(db)
	}
}

// A database is the tables of one, by stripe.
type database [store.Stripes]*store.Table

func (tx *Tx) flush(db int) {
	old := tx.swapDatabase(db, new(database))
	if tx.journal.open() {
		tx.journal.keys = append(tx.journal.keys, oldKey{db: db, flushed: old})
	}
	tx.Then(func() {
		tx.stripe(0).noteFlush(db)
		tx.engine.startGeneration()
		old.release()
	})
}

// swapDatabase puts other tables in the place of a database's, and returns those.
func (tx *Tx) swapDatabase(db int, tables *database) *database {
	for i := range uint(store.Stripes) {
		s := tx.stripe(i)
		tx.catchUp(s)
		s.touchAll(db)
		before := s.size()
		tables[i] = tx.engine.setTable(s, db, tables[i])
		tx.grown.bytes += s.size() - before
		tx.engine.account(s, s.size()-before)
	}
	return tables
}

func (d *database) release() {
	for _, t := range d {
		if t != nil {
			t.Release()
		}
	}
}

// setTable gives a stripe a table, or with nil none, and returns the one that it had.
func (e *Engine) setTable(s *stripe, db int, t *store.Table) (old *store.Table) {
	e.unlocked[db][s.number].Store(t)
	old, s.tables[db] = s.tables[db], t
	return old
}
