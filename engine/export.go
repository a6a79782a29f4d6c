package engine

import (
	"math"
	"math/rand/v2"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// An export chunk is a stamp, and then the records of whole keys, as a Feed would
// write them. Chunks can be joined end to end.
//
// An export is a scan, so it takes no memory and one lock at a time, but is no
// snapshot. A Feed keeps transactions whole by copying a stripe ahead of any that
// would straddle it, and for every key that is memory and a stall that grow with the keys.

// Generation returns a random number that changes whenever a database is emptied.
// An export is whole only if all its steps ran in one generation.
func (e *Engine) Generation() uint64 { return e.generation.Load() }

func (e *Engine) startGeneration() { e.generation.Store(rand.Uint64()) }

// Export returns an export chunk of about this many bytes, with the keys from
// cursor on, how many those are, and the cursor to go on from. An export starts
// and ends at cursor 0. It has each key that exists throughout exactly once, as it
// was at some moment meanwhile. The Private database is in it only on request, and
// its keys are not counted.
//
// Call it outside Run.
func (tx *Tx) Export(cursor uint64, bytes int, private bool) (chunk []byte, keys int, next uint64) {
	defer tx.Select(tx.db)
	end := Databases * ScanEnd
	if private {
		end += ScanEnd
	}
	// The stamp is made last, since no change may be later than it, and is then put in front.
	const stampRoom = 128
	chunk = make([]byte, stampRoom, stampRoom+bytes+bytes/16)
	began, selected := tx.engine.Now(), 0
	var left int
	add := func(t *store.Table, e store.Entry) {
		if e.Deadline() <= tx.now {
			return
		}
		if tx.db != selected {
			chunk, selected = appendOp(chunk, opSelect, int64(tx.db)), tx.db
		}
		if chunk = tx.appendWhole(chunk, t, e); len(chunk) >= bytes {
			left = 0
		}
		if tx.db != Private {
			keys++
		}
	}
	pace := transferPacer()
	for ; cursor < end && (len(chunk) == stampRoom || len(chunk) < bytes); pace.yield() {
		at := store.Cursor(cursor % ScanEnd)
		tx.db, left = int(cursor/ScanEnd), math.MaxInt
		tx.Run(1<<at.Stripe(), Instant{}, func() { cursor += uint64(tx.scanStep(at, &left, add) - at) })
	}
	if cursor >= end {
		cursor = 0
	}
	stamp := appendStamp(nil, tx.engine.clock.stamp(began.base))
	chunk = chunk[stampRoom-len(stamp):]
	copy(chunk, stamp)
	return chunk, keys, cursor
}

// appendWhole appends the record of all of a key.
func (tx *Tx) appendWhole(b []byte, t *store.Table, e store.Entry) []byte {
	object := t.Object(e)
	if limits, ok := object.(*limit.Set); ok {
		limits.UndoWith(nil, tx.now) // upgrades one of format 1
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
