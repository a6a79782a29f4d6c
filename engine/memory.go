package engine

import (
	"errors"
	"math"
	"sync/atomic"

	"rlserver/engine/internal/store"
)

// ErrFull is returned by a change that needs more memory than is left.
var ErrFull = errors.New("the keys have used all the memory that they may")

// Memory counts what keys take, against a cap. Several engines can share one.
//
// No live key is ever evicted, since that would hand out a fresh allowance. Near
// the cap, each change is journalled, and is rolled back if it turns out to need
// more than is left. So no command has to foresee what it will take, and one that
// frees as much as it adds always goes through.
type Memory struct {
	limit int64
	// New keys stop short of the cap, so that a flood of them leaves room for
	// the keys that are there to go on counting.
	newKeyLimit int64
	// Above tightAt, every change is made so that it can be undone.
	tightAt int64
	// Above roomyAt, expired keys and spare tokens are freed ahead of each change.
	roomyAt int64

	used    atomic.Int64
	refused atomic.Int64
	offHeap atomic.Int64
}

// NewMemory returns a Memory with a cap in bytes, or with none if that is zero.
func NewMemory(limit int64) *Memory {
	if limit == 0 {
		limit = math.MaxInt64
	}
	const largestValue = 4 << 20
	m := &Memory{limit: limit, newKeyLimit: limit - limit/16, tightAt: limit - limit/8}
	m.roomyAt = max(m.tightAt, m.newKeyLimit-largestValue)
	return m
}

// Limit returns the cap, or zero.
func (m *Memory) Limit() int64 { return m.limit % math.MaxInt64 }

// Used returns the bytes that keys take, to within a KiB for each stripe.
func (m *Memory) Used() int64 { return m.used.Load() }

// Refused returns how many changes have failed with ErrFull.
func (m *Memory) Refused() int64 { return m.refused.Load() }

// OffHeap returns the bytes that the engines hold and Go's runtime does not know of.
func (m *Memory) OffHeap() int64 { return m.offHeap.Load() }

func (m *Memory) takesNewKeys() bool { return m.used.Load() < m.newKeyLimit }

func (m *Memory) roomy() bool { return m.used.Load() <= m.roomyAt }

// ample is roomy with a margin. Shedding tokens goes on that far, or a server that
// hovers at roomyAt would search for them after every call.
func (m *Memory) ample() bool { return m.used.Load() <= m.roomyAt-min(m.limit/64, 256<<10) }

// Tight reports whether the cap is so near that each Change is checked against it.
func (m *Memory) Tight() bool { return m.used.Load() > m.tightAt }

// Memory returns what the engine's keys are counted in.
func (e *Engine) Memory() *Memory { return e.memory }

// growth is what a Tx has added since its undoable changes began.
type growth struct{ bytes, keys int }

// account notes that a stripe's keys take more memory, or less. Far from the cap
// it tells the shared counter only now and then.
func (e *Engine) account(s *stripe, bytes int) {
	const batch = 1 << 10
	if s.unposted += bytes; s.unposted >= batch || s.unposted <= -batch || e.memory.Tight() {
		e.memory.used.Add(int64(s.unposted))
		s.unposted = 0
	}
}

func (s *stripe) size() (bytes int) {
	for _, t := range &s.tables {
		if t != nil {
			bytes += t.Size()
		}
	}
	return bytes
}

// Change is Run for an act that may need memory. If the cap leaves no room for
// what it has added, all that it did is taken back, and the error is ErrFull.
// Inside another Change or an Attempt, only the outer one is checked against the cap.
func (tx *Tx) Change(locks Locks, at Instant, act func()) error {
	if tx.running || !tx.engine.memory.Tight() {
		tx.Run(locks, at, act)
		return nil
	}
	return tx.changeIfRoom(locks, at, act)
}

func (tx *Tx) changeIfRoom(locks Locks, at Instant, act func()) (err error) {
	tx.reclaim()
	tx.Run(locks, at, func() {
		err = tx.undoably(func() bool {
			act()
			return true
		})
	})
	return err
}

// fits reports whether the growth so far may stay.
func (tx *Tx) fits() bool {
	m := tx.engine.memory
	limit := m.limit
	if tx.grown.keys > 0 {
		limit = m.newKeyLimit
	}
	return tx.grown.bytes <= 0 || m.used.Load() <= limit
}

// Overdrawn reports whether an Attempt has gone so far past the cap that it
// should give up now, with ErrFull.
func (tx *Tx) Overdrawn() bool {
	m := tx.engine.memory
	return int64(tx.grown.bytes) > m.limit/16 && m.used.Load() > m.limit
}

// reclaim frees expired keys, and then the tokens that can be spared, until there
// is room for the largest value or none are left. It is called with no lock held.
func (tx *Tx) reclaim() {
	if !tx.engine.memory.roomy() {
		tx.engine.reclaimExpired()
		tx.shedTokens()
	}
}

// reclaimExpired frees expired keys without waiting for the sweeper.
func (e *Engine) reclaimExpired() {
	now := e.Now()
	if e.noneExpiredAt.Load() == now.milli() {
		return
	}
	for range 2 * store.Stripes { // the first round of a table may start half way
		i, db := uint(e.reclaimFrom.Load())%store.Stripes, 0
		// A stripe that is busy with a script is not worth the wait.
		if s := &e.stripes[i]; s.mu.TryLock() {
			for db < allDatabases && !e.memory.roomy() {
				db = e.sweepPage(s, db, now.milli())
			}
			s.nanos = max(s.nanos, now.nanos)
			s.mu.Unlock()
		}
		if e.memory.roomy() {
			return
		}
		e.reclaimFrom.Add(1)
	}
	e.noneExpiredAt.Store(now.milli())
}
