package engine

import "time"

// A script finds out which keys it needs as it runs. Locking all of them for
// it would run scripts one at a time, and waiting for a lock out of order could
// deadlock. So it never waits while it holds locks: if the next one is not free,
// its changes are rolled back, and it starts again with that lock among the first.
// The set of locks only grows, so the retries end.

// Attempt is Change for an act that may turn out to need more locks, or fail half
// way. act calls Extend before it uses a key. If it returns false, its changes
// are rolled back; and if Extend had failed, it is then called again.
//
// The time is read once the locks are held, so two attempts on one key never
// see it in the wrong order. Inside Run, Attempt uses the locks and time of
// that, which must be AllLocks.
func (tx *Tx) Attempt(locks Locks, act func() (keep bool)) (err error) {
	defer tx.Select(tx.db)
	if tx.running {
		return tx.undoably(act)
	}
	if tx.engine.memory.Tight() {
		tx.reclaim()
	}
	for again := true; again; {
		tx.Run(locks, Instant{}, func() {
			tx.missed, tx.epoch = 0, tx.engine.epochs.latest.Load()
			err = tx.undoably(act)
			locks, again = tx.held|tx.missed, tx.missed != 0
		})
	}
	return err
}

// Extend adds to the locks of an Attempt. If it reports false, act must return false.
func (tx *Tx) Extend(locks Locks) bool {
	for l := locks &^ tx.held; l != 0; l = l.rest() {
		s := &tx.engine.stripes[l.first()]
		if !s.mu.TryLock() {
			tx.missed = l
			return false
		}
		// The stripe must have been last used in an earlier microsecond: that is the
		// finest time a script can see, and scripts use it as a unique ID. The
		// stripe must also not be in a later epoch than the attempt; see Feed.
		if s.nanos > tx.nanos-int64(time.Microsecond) || s.epoch > tx.epoch {
			s.mu.Unlock()
			tx.missed = l
			return false
		}
		tx.held |= 1 << l.first()
	}
	return true
}
