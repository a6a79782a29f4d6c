package engine

import (
	"encoding/binary"

	"rlserver/engine/internal/store"
)

// ScanEnd is above every cursor.
const ScanEnd = uint64(store.End)

// A cursor is a place in an order that differs from process to process. So a scan
// stops only at multiples of cursorTags, and the bits below say whose cursor it is.
// Up to tens of millions of keys, every bucket ends at such a multiple anyway.
const cursorTags = 1 << 24

// OwnsCursor reports whether a cursor is 0, or looks like one that this engine's
// Scan returned. It takes one of another engine for its own once in 16 million times.
func (e *Engine) OwnsCursor(cursor uint64) bool {
	return cursor == 0 || cursor%cursorTags == e.cursorTag
}

// Scan calls visit for about count keys of the selected database, from cursor
// on, and returns the cursor to go on from. A scan starts and ends at cursor 0,
// and sees each key that exists throughout exactly once. visit may neither keep
// the key nor use tx, and stops the scan early by returning false.
//
// Inside Run it needs AllLocks. Outside, it locks one stripe at a time, only to
// copy a few keys, so that a scan of any length holds up nobody.
func (tx *Tx) Scan(cursor uint64, count int, visit func(key []byte, t Type) bool) uint64 {
	found := tx.encoded // a type, two bytes of length and a key, for each
	c := store.Cursor(cursor - cursor%cursorTags)
	step := func() {
		c = tx.scanStep(c, &count, func(_ *store.Table, e store.Entry) {
			if e.Deadline() > tx.now {
				found = binary.LittleEndian.AppendUint16(append(found, byte(e.Kind())), uint16(len(e.Key())))
				found = append(found, e.Key()...)
			}
		})
	}

	var pace pacer
	for (count > 0 || c%cursorTags != 0) && c < store.End {
		found, count = found[:0], max(count, 1)
		tx.Run(1<<c.Stripe(), tx.engine.Now(), step)
		if cap(found) <= store.MaxValueBytes {
			tx.encoded = found
		}
		for rest := found; len(rest) > 0; {
			end := 3 + int(binary.LittleEndian.Uint16(rest[1:]))
			if !visit(rest[3:end], Type(rest[0])) {
				return tx.engine.tagged(c)
			}
			rest = rest[end:]
		}
		if count > 0 && !tx.running {
			pace.yield()
		}
	}
	return tx.engine.tagged(c)
}

func (e *Engine) tagged(c store.Cursor) uint64 {
	if c >= store.End {
		return 0
	}
	return uint64(c-c%cursorTags) + e.cursorTag
}

// scanStep visits a few keys of one stripe, from c on, and takes them off count.
// It returns the cursor that follows them.
func (tx *Tx) scanStep(c store.Cursor, count *int, visit func(*store.Table, store.Entry)) store.Cursor {
	const most = 256 // keys and buckets, under one lock
	t, end := tx.stripe(c.Stripe()).tables[tx.db], c.NextStripe()
	if t == nil {
		return end
	}
	for work := 0; work < most && *count > 0 && c < end; work++ {
		c = t.Scan(c, func(e store.Entry) {
			work, *count = work+1, *count-1
			visit(t, e)
		})
	}
	return c
}
