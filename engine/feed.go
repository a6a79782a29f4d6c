package engine

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
)

// A Feed reports an engine's changes in passes, for a disk or another machine.
// Applying its passes in order to an empty engine gives the same keys, and after
// each pass, every Run has happened in whole or not at all.
//
// A pass holds the latest value of each key that changed, however often it did.
// Copying those under all the locks would stop the server for as long as that
// takes. So a pass begins with a cut, which is only a number going up, and then
// captures one shard at a time:
//
//   - A Run on one shard is wholly before or after that shard's capture.
//   - A Run that may use several reads the number once its locks are held, and
//     itself captures each shard that is behind before it uses it. So it is
//     after the cut on all of them.
//
// A Feed is for one goroutine at a time.
type Feed struct {
	tx    *Tx
	piece []byte

	began     *timebase // at the start of the last pass that was stamped, or else of the Feed
	stamped   bool      // some pass has been
	stampedAt Instant

	repeatDB int
	repeatAt store.Cursor
}

// cuts is what a Feed shares with every Tx.
type cuts struct {
	latest atomic.Int64
	whole  atomic.Bool // the latest pass starts from nothing, and has every key
	mu     sync.Mutex  // held to make a cut, and for lost
	lost   bool        // deletions were dropped, so the next pass has to be whole
}

// A trail is what a shard keeps for the Feed, beside the marks in its tables.
type trail struct {
	cut       int64 // the last one captured
	tracked   bool
	deletions []byte // records since then
	db        int    // that they have selected
	captured  []byte // by a Run, and waiting for the Feed
}

// Lead starts to note changes, and returns the Feed that reports them. It ends
// Follow. An engine has one Feed at a time.
//
// The engine's time goes on from that of the passes that it has applied.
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
		e.cuts.mu.Lock()
		defer e.cuts.mu.Unlock()
		unreported, e.cuts.lost = e.cuts.lost, false
		for i := range e.shards {
			s := &e.shards[i]
			unreported = unreported || len(s.deletions)+len(s.captured) > 0 ||
				slices.ContainsFunc(s.tables[:], func(t *store.Table) bool { return t != nil && t.MayHaveChanges() })
		}
		e.setRole(false)
	})
	return unreported
}

func (e *Engine) setRole(leading bool) {
	for i := range e.shards {
		s := &e.shards[i]
		s.following, s.trail = !leading, trail{tracked: leading, cut: e.cuts.latest.Load()}
		s.tokenSweeps.noteUnknown()
		for _, t := range &s.tables {
			if t != nil {
				t.Track(leading)
			}
		}
	}
}

// pieceBytes is the size at which a piece is handed over, once its shard is done.
const pieceBytes = 256 << 10

// Next makes a pass, which has at least every change made before the call. It
// hands the pieces to emit, with no lock held; each is good until emit returns.
// If nothing has changed there are none, unless evenIfEmpty is set or a stamp is due.
func (f *Feed) Next(evenIfEmpty bool, emit func(piece []byte, last bool)) {
	tx, e := f.tx, f.tx.engine
	at := e.Now()
	cut, whole := e.cuts.next()
	f.piece = f.piece[:0]
	if !f.stamped { // the reader must not expire this leader's keys by another's time
		f.piece = appendStamp(f.piece, e.clock.stamp(at.base))
	}
	empty := len(f.piece)
	for db := 0; whole && db < allDatabases; db++ {
		f.piece = appendOp(f.piece, opFlush, int64(db))
	}
	var pace pacer
	for i := range uint(store.Shards) {
		before := len(f.piece)
		tx.Run(1<<i, at, func() {
			s := tx.shard(i)
			f.piece, s.captured = append(f.piece, s.captured...), nil
			f.piece = s.capture(f.piece, cut, whole)
		})
		if len(f.piece)-before > pieceBytes/16 {
			pace.yield()
		}
		if len(f.piece) >= pieceBytes {
			emit(f.piece, false)
			if f.piece, empty, evenIfEmpty = f.piece[:0], 0, true; cap(f.piece) > 8*pieceBytes {
				f.piece = nil
			}
		}
	}
	if len(f.piece) == empty {
		if !evenIfEmpty && at.base == f.began && at.Sub(f.stampedAt) < stampEvery {
			return
		}
		f.piece = f.piece[:0]
	}
	f.began, f.stamped, f.stampedAt = at.base, true, at
	emit(appendStamp(f.piece, e.clock.stamp(at.base)), true)
}

func (c *cuts) next() (cut int64, whole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	whole, c.lost = c.lost, false
	c.whole.Store(whole)
	return c.latest.Add(1), whole
}

// capture appends the shard's changes, if it is behind cut.
func (s *shard) capture(b []byte, cut int64, whole bool) []byte {
	if s.cut >= cut {
		return b
	}
	selected := s.db
	b = append(b, s.deletions...)
	s.cut, s.deletions, s.db = cut, nil, 0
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

// catchUp captures a shard that a Run on several is about to use.
func (tx *Tx) catchUp(s *shard) {
	if s.tracked {
		s.captured = s.capture(s.captured, tx.cut, tx.engine.cuts.whole.Load())
	}
}

func (t *trail) noteDeletion(db int, key []byte) {
	if !t.tracked {
		return
	}
	if db != t.db {
		t.deletions, t.db = appendOp(t.deletions, opSelect, int64(db)), db
	}
	t.deletions = codec.AppendBytes(append(t.deletions, opDelete), key)
}

// noteFlush is for the first shard, whose records come before all others.
func (t *trail) noteFlush(db int) {
	if t.tracked {
		t.deletions = appendOp(t.deletions, opFlush, int64(db))
	}
}

// boundTrail keeps deletions from piling up while the Feed is stuck, as on a
// full disk. Past the point where a whole pass would be as cheap, it asks for one.
func (tx *Tx) boundTrail(s *shard) {
	if len(s.deletions) <= max(pieceBytes, s.size()/4) {
		return
	}
	c := &tx.engine.cuts
	c.mu.Lock()
	defer c.mu.Unlock()
	s.captured = s.capture(s.captured, c.latest.Load(), c.whole.Load()) // the pass under way needs them
	if len(s.deletions) > 0 {
		s.deletions, s.db, c.lost = nil, 0, true
	}
}

// Repeat makes the next pass include more keys, changed or not, until they take
// about this many bytes of memory. Large values are included whole.
// It reports true when it has been through all of them; the
// next call starts again. Once that pass is kept, the passes before the first
// call are not needed, and with them go the keys that have ended.
func (f *Feed) Repeat(bytes int) (done bool) {
	var pace pacer
	for ; bytes > 0 && f.repeatDB < allDatabases; pace.yield() {
		f.tx.db = f.repeatDB
		f.tx.Run(1<<f.repeatAt.Shard(), Instant{}, func() {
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
