package engine

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
)

// A Feed reports what changes in an engine, as change sets, for a disk or another
// machine. Applying them in order to an empty engine gives the same keys, and after
// each of them, every Run has happened in whole or not at all.
//
// A change set holds the latest value of each key that changed, however often it did.
// Copying those under all the locks would stop the server for as long as that
// takes. So a change set starts a new epoch, which is only a counter, and then
// captures one stripe at a time:
//
//   - A Run on one stripe is wholly before or after that stripe's capture.
//   - A Run that may use several reads the epoch once its locks are held, and
//     itself captures each stripe that is behind before it uses it. So it is
//     in the next change set on all of them.
//
// A Feed is for one goroutine at a time.
type Feed struct {
	tx    *Tx
	chunk []byte

	began     *timebase // at the start of the last change set that was stamped, or else of the Feed
	stamped   bool      // some change set has been
	stampedAt Instant

	repeatDB int
	repeatAt store.Cursor
}

// epochs is what a Feed shares with every Tx.
type epochs struct {
	latest atomic.Int64
	whole  atomic.Bool // the latest change set starts from nothing, and has every key
	mu     sync.Mutex  // held to start an epoch, and for lost
	lost   bool        // deletions were dropped, so the next change set has to be whole
}

// A changeLog is what a stripe keeps for the Feed, beside the marks in its tables.
type changeLog struct {
	epoch     int64 // the last one captured
	tracked   bool
	deletions []byte // records since then
	db        int    // that they have selected
	captured  []byte // by a Run, and waiting for the Feed
}

// Lead starts to note changes, and returns the Feed that reports them. It ends
// Follow. An engine has one Feed at a time.
//
// The engine's time goes on from that of the change sets that it has applied.
func (e *Engine) Lead() *Feed {
	tx := e.NewTx()
	tx.Run(AllLocks, Instant{}, func() {
		e.setRole(true)
		e.clock.lead(tx.Stats().Keys() > 0)
		tx.restartTime()
	})
	now := e.Now()
	return &Feed{tx: tx, began: now.base, stampedAt: now}
}

// Follow readies the engine for Apply, and ends the use of any Feed. It reports
// whether there were changes that the Feed had yet to report.
func (e *Engine) Follow() (unreported bool) {
	tx := e.NewTx()
	tx.Run(AllLocks, Instant{}, func() {
		if e.clock.follow(); tx.Stats().Bytes == 0 {
			e.clock.unset()
		}
		e.epochs.mu.Lock()
		defer e.epochs.mu.Unlock()
		unreported, e.epochs.lost = e.epochs.lost, false
		for i := range e.stripes {
			s := &e.stripes[i]
			unreported = unreported || len(s.deletions)+len(s.captured) > 0 ||
				slices.ContainsFunc(s.tables[:], func(t *store.Table) bool { return t != nil && t.MayHaveChanges() })
		}
		e.setRole(false)
	})
	return unreported
}

func (e *Engine) setRole(leading bool) {
	for i := range e.stripes {
		s := &e.stripes[i]
		s.following, s.changeLog = !leading, changeLog{tracked: leading, epoch: e.epochs.latest.Load()}
		s.tokenSweeps.noteUnknown()
		for _, t := range &s.tables {
			if t != nil {
				t.Track(leading)
			}
		}
	}
}

// chunkBytes is the size at which a chunk is handed over, once its stripe is done.
const chunkBytes = 256 << 10

// Next makes a change set, which has at least every change made before the call. It
// hands the chunks to emit, with no lock held; each is good until emit returns.
// If nothing has changed there are none, unless evenIfEmpty is set or a stamp is due.
func (f *Feed) Next(evenIfEmpty bool, emit func(chunk []byte, last bool)) {
	tx, e := f.tx, f.tx.engine
	at := e.Now()
	epoch, whole := e.epochs.next()
	f.chunk = f.chunk[:0]
	if !f.stamped { // the reader must not expire this leader's keys by another's time
		f.chunk = appendStamp(f.chunk, e.clock.stamp(at.base))
	}
	empty := len(f.chunk)
	for db := 0; whole && db < allDatabases; db++ {
		f.chunk = appendOp(f.chunk, opFlush, int64(db))
	}
	var pace pacer
	for i := range uint(store.Stripes) {
		before := len(f.chunk)
		tx.Run(1<<i, at, func() {
			s := tx.stripe(i)
			f.chunk, s.captured = append(f.chunk, s.captured...), nil
			f.chunk = s.capture(f.chunk, epoch, whole)
		})
		if len(f.chunk)-before > chunkBytes/16 {
			pace.yield()
		}
		if len(f.chunk) >= chunkBytes {
			emit(f.chunk, false)
			if f.chunk, empty, evenIfEmpty = f.chunk[:0], 0, true; cap(f.chunk) > 8*chunkBytes {
				f.chunk = nil
			}
		}
	}
	if len(f.chunk) == empty {
		if !evenIfEmpty && at.base == f.began && at.Sub(f.stampedAt) < stampEvery {
			return
		}
		f.chunk = f.chunk[:0]
	}
	f.began, f.stamped, f.stampedAt = at.base, true, at
	emit(appendStamp(f.chunk, e.clock.stamp(at.base)), true)
}

func (c *epochs) next() (epoch int64, whole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	whole, c.lost = c.lost, false
	c.whole.Store(whole)
	return c.latest.Add(1), whole
}

// capture appends the stripe's changes, if it is behind epoch.
func (s *stripe) capture(b []byte, epoch int64, whole bool) []byte {
	if s.epoch >= epoch {
		return b
	}
	selected := s.db
	b = append(b, s.deletions...)
	s.epoch, s.deletions, s.db = epoch, nil, 0
	for db, t := range &s.tables {
		if t == nil {
			continue
		}
		if whole {
			t.TouchAll()
		}
		t.Changes(func(e store.Entry, fresh bool) {
			if db != selected {
				b, selected = appendOp(b, opSelect, int64(db)), db
			}
			b = appendEntry(b, t, e, fresh)
		})
	}
	if selected != 0 {
		b = appendOp(b, opSelect, 0)
	}
	return b
}

// catchUp captures a stripe that a Run on several is about to use.
func (tx *Tx) catchUp(s *stripe) {
	if s.tracked {
		s.captured = s.capture(s.captured, tx.epoch, tx.engine.epochs.whole.Load())
	}
}

func (t *changeLog) noteDeletion(db int, key []byte) {
	if !t.tracked {
		return
	}
	if db != t.db {
		t.deletions, t.db = appendOp(t.deletions, opSelect, int64(db)), db
	}
	t.deletions = codec.AppendBytes(append(t.deletions, opDelete), key)
}

// noteFlush is for the first stripe, whose records come before all others.
func (t *changeLog) noteFlush(db int) {
	if t.tracked {
		t.deletions = appendOp(t.deletions, opFlush, int64(db))
	}
}

// boundChangeLog keeps deletions from piling up while the Feed is stuck, as on a
// full disk. Past the point where a whole change set would be as cheap, it asks for one.
func (tx *Tx) boundChangeLog(s *stripe) {
	if len(s.deletions) <= max(chunkBytes, s.size()/4) {
		return
	}
	c := &tx.engine.epochs
	c.mu.Lock()
	defer c.mu.Unlock()
	s.captured = s.capture(s.captured, c.latest.Load(), c.whole.Load()) // the change set under way needs them
	if len(s.deletions) > 0 {
		s.deletions, s.db, c.lost = nil, 0, true
	}
}

// Repeat makes the next change set include more keys, changed or not, until they take
// about this many bytes of memory. Large values are included whole.
// It reports true when it has been through all of them; the
// next call starts again. Once that change set is kept, the change sets before the first
// call are not needed, and with them go the keys that have ended.
func (f *Feed) Repeat(bytes int) (done bool) {
	var pace pacer
	for ; bytes > 0 && f.repeatDB < allDatabases; pace.yield() {
		f.tx.db = f.repeatDB
		f.tx.Run(1<<f.repeatAt.Stripe(), Instant{}, func() {
			keys := math.MaxInt
			f.repeatAt = f.tx.scanStep(f.repeatAt, &keys, func(t *store.Table, e store.Entry) {
				if e.Deadline() > f.tx.now { // else it would stay in the log until the next time
					t.Touch(e)
				}
				if bytes -= t.SizeOf(e); bytes <= 0 {
					keys = 0
				}
			})
		})
		if f.repeatAt >= store.End {
			f.repeatDB, f.repeatAt = f.repeatDB+1, 0
		}
	}
	if done = f.repeatDB == allDatabases; done {
		f.repeatDB = 0
	}
	return done
}
