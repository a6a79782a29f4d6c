package engine

import (
	"errors"

	"rlserver/engine/internal/store"
)

// ErrWrongType is returned for a key that holds another type of value.
var ErrWrongType = errors.New("the key holds another type of value")

// A slot is a key's place in the selected database. It is good until the next
// find, put or remove.
type slot struct {
	key    Key
	stripe *stripe
	table  *store.Table // nil if the stripe has no keys in this database
	store.Entry
}

// find looks up k. Together with put and remove it is the only way to a key, so
// nothing else has to think of expiry, memory, watchers, undoing or the Feed.
func (tx *Tx) find(k Key) *slot {
	s := &tx.slot
	s.key, s.stripe, s.Entry = k, tx.stripe(k.hash.Stripe()), store.Entry{}
	if s.stripe.epoch < tx.epoch {
		tx.catchUp(s.stripe)
	}
	if s.table = s.stripe.tables[tx.db]; s.table == nil {
		return s
	}
	s.Entry = s.table.Find(k.hash, k.name)
	if s.Exists() && s.Deadline() <= tx.now {
		grown := tx.grown
		s.stripe.expire(tx.db, s.table, s.Entry)
		tx.drop(s)
		tx.grown = grown // memory that expiry frees must not offset what this call adds
		s.Entry = store.Entry{}
	}
	return s
}

// findTyped is find for a key that has to be of type t, or could be created as one.
func (tx *Tx) findTyped(k Key, t Type) (*slot, error) {
	if len(k.name) > MaxKeyBytes {
		return nil, ErrKeyTooLong
	}
	if tx.engine.closed {
		return nil, ErrClosed
	}
	if tx.base.realigning() {
		tx.realignOnce(k)
	}
	s := tx.find(k)
	if s.Exists() && Type(s.Kind()) != t {
		return nil, ErrWrongType
	}
	return s, nil
}

// A value is what a key holds: bytes, which put copies, or an object.
type value struct {
	bytes  []byte
	object store.Object
}

// value returns what is in s, without copying it.
func (s *slot) value() value {
	if !s.Exists() {
		return value{}
	}
	if object := s.table.Object(s.Entry); object != nil {
		return value{object: object}
	}
	return value{bytes: s.Value()}
}

// willChange is called before every change to a key, other than its expiry.
func (tx *Tx) willChange(s *slot) {
	s.stripe.touch(watchID{s.key.hash, tx.db})
	if tx.journal.open() {
		tx.journal.save(tx.db, s)
	}
}

// putUntil is put for a deadline that may have passed.
func (tx *Tx) putUntil(s *slot, t Type, deadline int64, v value) {
	if deadline <= tx.now {
		tx.remove(s)
	} else {
		tx.put(s, t, deadline, v)
	}
}

// put stores a value in s, which find returned.
func (tx *Tx) put(s *slot, t Type, deadline int64, v value) {
	tx.willChange(s)
	if s.table == nil {
		s.table = store.NewTable(&tx.engine.pool)
		s.table.Track(s.stripe.tracked)
		tx.engine.setTable(s.stripe, tx.db, s.table)
	}
	before := s.table.Size()
	if v.object != nil {
		s.table.PutObject(s.key.hash, s.key.name, s.Entry, store.Kind(t), deadline, v.object)
	} else {
		s.table.Put(s.key.hash, s.key.name, s.Entry, store.Kind(t), deadline, v.bytes)
	}
	if s.table.Size() != before {
		tx.grow(s, before)
	}
	if !s.Exists() {
		tx.grown.keys++
		tx.helpSweep(s)
	}
}

// remove deletes the key in s, if it exists.
func (tx *Tx) remove(s *slot) {
	if s.Exists() {
		tx.willChange(s)
		s.stripe.noteDeletion(tx.db, s.key.name)
		tx.drop(s)
	}
}

// drop takes a key out of its table, without telling watchers, the journal or the Feed.
func (tx *Tx) drop(s *slot) {
	before := s.table.Size()
	s.table.Delete(s.key.hash, s.Entry)
	tx.grow(s, before)
	tx.grown.keys--
}

// grow accounts for a change in the size of the table of s.
func (tx *Tx) grow(s *slot, before int) {
	tx.grown.bytes += s.table.Size() - before
	tx.engine.account(s.stripe, s.table.Size()-before)
}
