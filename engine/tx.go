package engine

import (
	"bytes"
	"math/bits"
	"time"

	"rlserver/engine/collection"
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// A Key is a key's name and its hash. It refers to the name without copying it.
type Key struct {
	name []byte
	hash store.Hash
}

// KeyOf returns the key with this name.
func KeyOf(name []byte) Key { return Key{name, store.HashOf(name)} }

// Name returns the bytes that KeyOf was given.
func (k Key) Name() []byte { return k.name }

// Lock returns the lock that guards k, in every database.
func (k Key) Lock() Locks { return 1 << k.hash.Stripe() }

// Equal reports whether k and other have the same name.
func (k Key) Equal(other Key) bool { return k.hash == other.hash && bytes.Equal(k.name, other.name) }

// Locks is a set of stripe locks. Combine sets with |.
type Locks uint64

// AllLocks guards every key.
const AllLocks Locks = 1<<store.Stripes - 1

func (l Locks) first() int  { return bits.TrailingZeros64(uint64(l)) }
func (l Locks) rest() Locks { return l & (l - 1) }

// A Tx reads and changes keys. It is meant to be reused, by one goroutine at a
// time: it keeps the buffers that make a decision free of allocation. Its
// methods that take a Key may be called only inside Run, with that key's lock.
type Tx struct {
	engine *Engine
	db     int

	counterCell uint8 // the cell that it uses in a Counter that has grown
	sweeps      bool  // this is the background sweeper's Tx
	running     bool
	held        Locks
	missed      Locks // what Extend could not get
	nanos       int64 // steady time
	now         int64 // nanos, in milliseconds
	skewMs      int64 // steady time less the believed date
	base        *timebase

	epoch int64 // of the Feed, if this Run may use several stripes
	grown growth

	journal    *journal // nil until it is needed
	watches    map[watchID]watch
	watchLocks Locks

	slot    slot
	limits  limit.Set
	encoded []byte
	extra   *extraBuffers // nil until it is needed; see Tx.buffers
}

// extraBuffers are those that a plain decision does not use. Every connection has
// a Tx, so keeping these apart keeps an idle connection small.
type extraBuffers struct {
	collection collection.Value
	opened     []*openKey
	parts      []Part
	name       []byte
}

func (tx *Tx) buffers() *extraBuffers {
	if tx.extra == nil {
		tx.extra = new(extraBuffers)
	}
	return tx.extra
}

// NewTx returns a Tx on database 0.
func (e *Engine) NewTx() *Tx {
	return &Tx{engine: e, counterCell: uint8(e.txsMade.Add(1))}
}

// Engine returns the engine whose keys tx uses.
func (tx *Tx) Engine() *Engine { return tx.engine }

// ForgetKeys drops the Tx's references to the names of keys that it has used, so
// that a large buffer which held one can be freed.
func (tx *Tx) ForgetKeys() { tx.slot = slot{} }

// Select switches to a database, from 0 to Databases-1, or Private.
func (tx *Tx) Select(db int) { tx.db = db }

// DB returns the selected database.
func (tx *Tx) DB() int { return tx.db }

// Run calls act with locks held and time standing still. To any other Run that
// shares a lock, all that act does happens at once. The locks are taken in one
// order, so there is no deadlock, and are released even if act panics.
//
// at may be any reading made since the caller received the request, so one
// serves a whole batch. If a key has seen a later time, that is used instead.
// With the zero Instant, the clock is read once the locks are held.
//
// Inside another Run, which must hold the locks, it only calls act.
func (tx *Tx) Run(locks Locks, at Instant, act func()) {
	if tx.running {
		act()
		return
	}
	stripes := &tx.engine.stripes
	tx.nanos = 0
	for l := locks; l != 0; l = l.rest() {
		s := &stripes[l.first()]
		s.mu.Lock()
		tx.nanos = max(tx.nanos, s.nanos)
	}
	tx.running, tx.held, tx.epoch = true, locks, 0
	defer tx.unlock()
	tx.noteUse()
	if locks.rest() != 0 {
		tx.epoch = tx.engine.epochs.latest.Load()
	}
	// A reading from before the skew changed must not decide a key that is realigned.
	if at.base != tx.engine.clock.base.Load() {
		at = tx.engine.Now()
	}
	tx.nanos, tx.base, tx.skewMs = max(tx.nanos, at.nanos), at.base, at.base.skewMs
	tx.now = tx.nanos / int64(time.Millisecond)
	act()
}

// Time returns the time of the current Run, by the wall clock as the engine
// believes it. See [DoubtFor].
func (tx *Tx) Time() time.Time { return time.Unix(0, tx.nanos-tx.skewMs*int64(time.Millisecond)) }

// UnixMilli is Time in Unix milliseconds.
func (tx *Tx) UnixMilli() int64 { return tx.now - tx.skewMs }

// restartTime reads a clock that has just been set, perhaps back, and makes every
// stripe forget the times that it has seen. It needs AllLocks, and returns milliseconds.
func (tx *Tx) restartTime() int64 {
	at := tx.engine.Now()
	tx.nanos = at.nanos
	return at.milli()
}

// expiryTime returns the time up to which keys may be dropped unasked.
func (tx *Tx) expiryTime() int64 {
	if tx.base.unset {
		return 0
	}
	return tx.now
}

func (tx *Tx) unlock() {
	for l := tx.held; l != 0; l = l.rest() {
		s := &tx.engine.stripes[l.first()]
		s.nanos = tx.nanos
		s.mu.Unlock()
	}
	tx.running, tx.held = false, 0
}

// stripe returns a stripe whose lock is held.
func (tx *Tx) stripe(i uint) *stripe {
	if tx.held>>i&1 == 0 {
		panic("engine: a key was used without its lock")
	}
	return &tx.engine.stripes[i]
}
