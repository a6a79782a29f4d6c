package engine

import (
	"context"
	"time"

	"rlserver/engine/internal/store"
)

// An expired key is gone for every reader at once, since Tx.find checks its
// deadline. What is here gets its memory back when nobody asks for it again.

const (
	// The sweeper rests between rounds for restFactor times as long as the
	// last one took, within these bounds. Millions of keys that expire at an
	// even pace are then swept in batches, not continuously.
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
		tx := e.NewTx()
		rest := time.NewTimer(minSweepRest)
		for {
			select {
			case <-ctx.Done():
				return
			case <-rest.C:
			}
			start := time.Now()
			e.keepTime(ctx)
			tx.sweep(ctx)
			tx.sweepAllTokens(ctx)
			rest.Reset(min(max(restFactor*time.Since(start), minSweepRest), maxSweepRest))
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// sweep makes one round of the keyspace, a page at a time, and gives the memory
// that comes free back to the system.
func (tx *Tx) sweep(ctx context.Context) {
	e := tx.engine
	var pace pacer
	for i := range uint(store.Stripes) {
		for db := 0; db < allDatabases && ctx.Err() == nil; pace.yield() {
			tx.Run(1<<i, Instant{}, func() {
				db = e.sweepPage(tx.stripe(i), db, tx.expiryTime())
				tx.boundChangeLog(tx.stripe(i))
			})
		}
		for ctx.Err() == nil && e.pool.Release() {
			pace.yield()
		}
	}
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
			return false // changes to it may be on their way; its end will be too
		}
		s.expire(db, t, entry)
		return true
	})
	e.account(s, t.Size()-before)
	return more
}

// expire is told of each key that is about to be dropped for its deadline.
// Whoever has applied the Feed can do the same unasked, unless the deadline is
// news to them, or the value is a large one.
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
