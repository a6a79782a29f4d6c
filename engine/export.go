package engine

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// An export chunk is a stamp, and then the records of whole keys, as a Feed would
// write them. Chunks can be joined end to end.
//
// An export is a scan, so its memory does not grow with the keys and it takes one lock
// at a time. It is not a snapshot: that would need the old value of every key that
// changes meanwhile, and a busy server changes most of them.

// Generation returns a random number that changes whenever a database is emptied.
// An export is whole only if all its steps ran in one generation.
func (e *Engine) Generation() uint64 { return e.generation.Load() }

func (e *Engine) startGeneration() { e.generation.Store(rand.Uint64()) }

// An Export reads every key of an engine, a chunk at a time. It has each key that
// existed when it began exactly once, as it was at some moment since, unless the key
// was deleted or expired first. It is for one goroutine at a time, but any may Close it.
type Export struct {
	engine *Engine
	limit  uint64 // the cursor after its last database

	// These are guarded by exports.mu.
	cursor  uint64 // a database times ScanEnd, plus a store.Cursor; set with that stripe's lock held
	renamed renamedKeys
	err     error
}

var errExportClosed = errors.New("the export has ended")

// NewExport starts an export, which must be closed unless it is read to its end. The
// Private database is in it only on request, and its keys are not counted.
func (e *Engine) NewExport(private bool) *Export {
	x := &Export{engine: e, limit: Databases * ScanEnd}
	if private {
		x.limit += ScanEnd
	}
	e.exports.mu.Lock()
	defer e.exports.mu.Unlock()
	e.exports.active = append(e.exports.active, x)
	return x
}

// Close ends an export early.
func (x *Export) Close() {
	x.engine.exports.mu.Lock()
	defer x.engine.exports.mu.Unlock()
	x.end(errExportClosed)
}

// end frees what x holds, and makes Next fail. It needs exports.mu.
func (x *Export) end(err error) {
	all := &x.engine.exports
	all.active = slices.DeleteFunc(all.active, func(other *Export) bool { return other == x })
	x.renamed, x.err = renamedKeys{}, cmp.Or(x.err, err)
}

// Next returns an export chunk of about this many bytes, how many keys it has, and
// whether more chunks follow. tx must be of the same engine, and outside Run.
func (x *Export) Next(tx *Tx, bytes int) (chunk []byte, keys int, more bool, err error) {
	// The stamp is made last, since no change may be later than it, and is then put in front.
	const stampRoom = 128
	began := x.engine.Now()
	chunk, keys = x.scan(tx, make([]byte, stampRoom, stampRoom+bytes+bytes/16), stampRoom+bytes)

	x.engine.exports.mu.Lock()
	chunk, keys = append(chunk, x.renamed.records...), keys+x.renamed.keys
	x.renamed.records, x.renamed.keys = nil, 0
	if more, err = x.cursor < x.limit, x.err; !more {
		x.end(errExportClosed)
	}
	x.engine.exports.mu.Unlock()

	stamp := appendStamp(nil, x.engine.clock.stamp(began.base))
	chunk = chunk[stampRoom-len(stamp):]
	copy(chunk, stamp)
	return chunk, keys, more, err
}

// scan appends keys to chunk until it is this long, or there are no more.
func (x *Export) scan(tx *Tx, chunk []byte, length int) (_ []byte, keys int) {
	defer tx.Select(tx.db)
	var selected, keysLeft int
	add := func(t *store.Table, e store.Entry) {
		if e.Deadline() <= tx.now || x.skips(tx.db, e) {
			return
		}
		if tx.db != selected {
			chunk, selected = appendOp(chunk, opSelect, int64(tx.db)), tx.db
		}
		if chunk = tx.appendWhole(chunk, t, e); len(chunk) >= length {
			keysLeft = 0
		}
		if tx.db != Private {
			keys++
		}
	}
	for pace := transferPacer(); x.cursor < x.limit && len(chunk) < length; pace.yield() {
		at := store.Cursor(x.cursor % ScanEnd)
		tx.db, keysLeft = int(x.cursor/ScanEnd), math.MaxInt
		tx.Run(1<<at.Stripe(), Instant{}, func() {
			next := tx.scanStep(at, &keysLeft, add)
			x.engine.exports.mu.Lock()
			defer x.engine.exports.mu.Unlock()
			x.cursor += uint64(next - at)
		})
	}
	return chunk, keys
}

// appendWhole appends the record of all of a key.
func (tx *Tx) appendWhole(b []byte, t *store.Table, e store.Entry) []byte {
	object := t.Object(e)
	if limits, ok := object.(*limit.Set); ok {
		limits.UndoWith(tx.journal.undo(), tx.now) // upgrades one of format 1
	}
	// Saving a large value makes it forget the changes that the Feed has yet to report.
	if object != nil && tx.stripe(KeyOf(e.Key()).hash.Stripe()).tracked {
		t.Touch(e)
	}
	return appendEntry(b, t, e, true)
}

// ShareExport appends each key in some export chunks to the share that shareOf
// names, so that each share is export chunks too. Private keys go to every share.
func ShareExport(chunks []byte, shares [][]byte, shareOf func(key []byte) int) error {
	const unstamped = -1
	selected := make([]int, len(shares))
	var stamp []byte
	add := func(i, db int, encoded []byte) {
		if selected[i] == unstamped {
			shares[i], selected[i] = append(shares[i], stamp...), 0
		}
		if selected[i] != db {
			shares[i], selected[i] = appendOp(shares[i], opSelect, int64(db)), db
		}
		shares[i] = append(shares[i], encoded...)
	}
	return readExport(chunks, func(rec *record, db int, encoded []byte) error {
		switch {
		case rec.op == opStamp:
			stamp = encoded
			for i := range selected {
				selected[i] = unstamped
			}
		case db == Private:
			for i := range shares {
				add(i, db, encoded)
			}
		default:
			add(shareOf(rec.key.name), db, encoded)
		}
		return nil
	})
}

// readExport visits the stamps and keys in some export chunks.
func readExport(chunks []byte, visit func(rec *record, db int, encoded []byte) error) error {
	var rec record
	db := 0
	for r := codec.NewReader(chunks); r.More(); {
		start := len(chunks) - r.Len()
		if rec.read(r); r.Err() != nil || start == 0 && rec.op != opStamp {
			return codec.ErrMalformed
		}
		switch rec.op {
		case opSelect:
			db = int(rec.number)
			continue
		case opStamp:
			if db = 0; !rec.stamp.plausible() {
				return codec.ErrMalformed
			}
		case opValue, opObject:
		default:
			return codec.ErrMalformed
		}
		if err := visit(&rec, db, chunks[start:len(chunks)-r.Len()]); err != nil {
			return err
		}
	}
	return nil
}
