package engine

import (
	"context"
	"slices"
	"time"

	"rlserver/engine/internal/store"
	"rlserver/internal/beat"
)

// An expired key is gone for every reader at once, since Tx.find checks its
// deadline. What is here gets its memory back when nobody asks for it again.

const (
	// The sweeper rests between rounds for restFactor times as long as the
	// last one took, within these bounds. Millions of keys that expire at an
	// even pace are then swept in batches, not continuously. The sweepers of a
	// process all wake at multiples of minSweepRest.
	minSweepRest = 100 * time.Millisecond
	maxSweepRest = time.Second
	restFactor   = 20

	// sweepLagMs is how overdue a key is when the sweeper counts as behind.
	sweepLagMs = 3000
	// helpEvery is how many new keys pay for sweeping one page when it is.
	helpEvery = 16
)

// startSweeper watches the wall clock and sweeps, in the background, until stop is called.
func (e *Engine) startSweeper() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s := sweeper{tx: e.NewTx()}
		s.tx.sweeps = true
		timer := time.NewTimer(minSweepRest)
		for {
			select {
			case <-ctx.Done():
				return
			case <-timer.C:
			}
			start := time.Now()
			e.keepTime(ctx)
			s.sweepUnlessIdle(ctx)
			rest := min(restFactor*time.Since(start), maxSweepRest-minSweepRest)
			timer.Reset(rest.Truncate(minSweepRest) + beat.Until(minSweepRest))
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// A sweeper remembers its last round.
type sweeper struct {
	tx      *Tx
	sweptAt Instant
	dueSoon bool // some key was to expire within maxSweepRest
	skipped int
}

// sweepUnlessIdle sweeps only once in maxSweepRest while no key is used or expires.
func (s *sweeper) sweepUnlessIdle(ctx context.Context) {
	const mostSkipped = int(maxSweepRest/minSweepRest) - 1
	e := s.tx.engine
	now := e.Now()
	busy := e.usedSinceSweep.Swap(false) || s.dueSoon || !e.memory.roomy()
	if !busy && s.skipped < mostSkipped && now.base == s.sweptAt.base && now.Sub(s.sweptAt) < maxSweepRest {
		s.skipped++
		return
	}
	s.sweptAt, s.skipped = now, 0
	s.dueSoon = s.tx.sweep(ctx)
	s.tx.sweepAllTokens(ctx)
}

// noteUse is called by every Run, once its locks are held.
func (tx *Tx) noteUse() {
	if used := &tx.engine.usedSinceSweep; !used.Load() && !tx.sweeps {
		used.Store(true)
	}
}

// sweep makes one round of the keyspace, a page at a time, and gives the memory
// that comes free back to the system. It reports whether a key expires within maxSweepRest.
func (tx *Tx) sweep(ctx context.Context) (dueSoon bool) {
	e := tx.engine
	var pace pacer
	for i := range uint(store.Stripes) {
		for db := 0; db < allDatabases && ctx.Err() == nil; pace.yield() {
			tx.Run(1<<i, Instant{}, func() {
				db = e.sweepPage(tx.stripe(i), db, tx.expiryTime())
				tx.boundChangeLog(tx.stripe(i))
				dueSoon = dueSoon || db == allDatabases && tx.stripe(i).due(tx.now+maxSweepRest.Milliseconds())
			})
		}
		for ctx.Err() == nil && e.pool.Release() {
			pace.yield()
		}
	}
	return dueSoon
}

// due reports whether a key of the stripe may have expired by a time.
func (s *stripe) due(by int64) bool {
	return slices.ContainsFunc(s.tables[:], func(t *store.Table) bool { return t != nil && t.Due(by) })
}

// sweepPage sweeps one page in the first database, from db on, whose round is
// not over. It returns that database, or allDatabases if there is none.
func (e *Engine) sweepPage(s *stripe, db int, now int64) int {
	for ; db < allDatabases; db++ {
		t := s.tables[db]
		if t == nil {
			continue
		}
		if e.sweepTable(s, db, now) {
			break
		}
		if t.Len() == 0 {
			e.setTable(s, db, nil).Release()
		}
	}
	return db
}

func (e *Engine) sweepTable(s *stripe, db int, now int64) (more bool) {
	t := s.tables[db]
	before := t.Size()
	more = t.Sweep(now, func(entry store.Entry) bool {
		if s.following && t.Object(entry) != nil {
			return false // a patch to it may be on its way, so wait for the leader to delete it
		}
		s.expire(db, t, entry)
		return true
	})
	e.account(s, t.Size()-before)
	return more
}

// expire is called for each key that is about to be dropped for its deadline.
// A follower expires keys by itself, so the Feed reports the deletion only if it
// has yet to report this deadline, or the value is a large one.
func (s *stripe) expire(db int, t *store.Table, e store.Entry) {
	s.expired++
	if e.Changed() || t.Object(e) != nil {
		s.noteDeletion(db, e.Key())
	}
}

// helpSweep is called for each new key. Many cores can create keys faster than
// the one sweeper frees them, so when it is behind they share its work.
func (tx *Tx) helpSweep(s *slot) {
	if s.table.Len()%helpEvery == 0 && s.table.Due(tx.now-sweepLagMs) {
		tx.engine.sweepTable(s.stripe, tx.db, tx.now)
	}
}
