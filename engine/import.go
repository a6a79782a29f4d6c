package engine

import (
	"cmp"
	"fmt"
	"time"

	"rlserver/engine/collection"
	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// Imported counts the keys of an import, by what became of them.
type Imported struct {
	Added int64
	// Merged keys are keys of limits that existed, and got a count, plan or ban that they lacked.
	Merged int64
	// Kept keys existed, and are unchanged.
	Kept int64
	// Expired keys ended between the export and the import.
	Expired int64
}

// Add adds other to i.
func (i *Imported) Add(other Imported) {
	i.Added += other.Added
	i.Merged += other.Merged
	i.Kept += other.Kept
	i.Expired += other.Expired
}

// Keys returns how many keys i counts in all.
func (i *Imported) Keys() int64 { return i.Added + i.Merged + i.Kept + i.Expired }

// An ImportFilter returns why a key must not be imported, or nil. text is the value
// of a String, and otherwise nil.
type ImportFilter func(db int, key, text []byte) error

// Import adds the keys in some export chunks, from any engine, and does not trust
// their bytes. A key of limits that exists is merged, as in [limit.Set.Merge], and any
// other is kept, so it is safe to repeat. It stops at the first key that is malformed,
// is refused by filter or does not fit, and those before that stay. Private keys are
// not counted.
//
// The time between the two engines' dates has passed for the keys. If this engine's
// date is the earlier, none has. Call it outside Run.
func (tx *Tx) Import(chunks []byte, filter ImportFilter) (counts Imported, err error) {
	defer tx.Select(tx.db)
	defer tx.ForgetKeys()
	var from stamp
	var at Instant
	var scratch limit.Set
	pace := transferPacer()
	const keysPerClockReading = 16
	untimed := 0
	err = readExport(chunks, func(rec *record, db int, _ []byte) error {
		if untimed--; untimed < 0 || rec.op != opValue {
			pace.yield()
			at, untimed = tx.engine.Now(), keysPerClockReading
		}
		if rec.op == opStamp {
			from = rec.stamp
			return nil
		}
		var text []byte
		if rec.kind == String {
			text = rec.contents
		}
		tx.db = db
		tally := &counts
		if db == Private {
			tally = new(Imported)
		}
		err := filter(db, rec.key.name, text)
		if err == nil {
			err = tx.importKey(rec, &from, at, &scratch, tally)
		}
		if err != nil {
			return fmt.Errorf("key %s in database %d: %w", ascii.Quote(rec.key.name), db, err)
		}
		return nil
	})
	return counts, err
}

// plausible reports whether sums of the stamp's times cannot overflow.
func (s *stamp) plausible() bool {
	const mostSkewMs = 1 << 44
	return s.nanos > 0 && -mostSkewMs < min(s.skewMs, s.oldSkewMs) && max(s.skewMs, s.oldSkewMs) < mostSkewMs
}

func (s *stamp) milli() int64 { return s.nanos / int64(time.Millisecond) }

// shiftTo returns how far ahead of the stamp's steady clock another is, going by their dates.
func (s *stamp) shiftTo(at Instant) int64 { return min(at.base.skewMs-s.skewMs, at.milli()-s.milli()) }

// importKey decodes and checks a key before it takes the key's lock. A small set of
// limits is decoded into scratch.
func (tx *Tx) importKey(rec *record, from *stamp, at Instant, scratch *limit.Set, counts *Imported) (err error) {
	by := from.shiftTo(at)
	var limits *limit.Set
	var v value
	deadline := rec.number
	if rec.kind == RateLimit {
		if limits, err = restoreLimits(rec, from, scratch); err != nil {
			return err
		}
		limits.Shift(by, at.milli())
		deadline = limits.End()
	} else {
		if v, err = tx.restoreValue(rec); err != nil {
			return err
		}
		if deadline != store.NoDeadline {
			deadline = min(max(deadline, 0), store.NoDeadline-1-max(0, by)) + by
		}
	}

	var outcome *int64
	add := func() {
		switch s := tx.find(rec.key); {
		case tx.engine.closed:
			err = ErrClosed
		case deadline <= tx.now:
			outcome = &counts.Expired
		case s.Exists() && (limits == nil || Type(s.Kind()) != RateLimit):
			outcome = &counts.Kept
		case limits == nil:
			outcome = &counts.Added
			tx.put(s, rec.kind, deadline, v)
		default:
			if skewMs := from.skewMs + by; skewMs != tx.skewMs && !limits.AlignedTo(tx.now, tx.skewMs) {
				limits.Realign(tx.now, skewMs, tx.skewMs)
			}
			outcome, err = tx.addLimits(s, limits, counts)
		}
	}
	var full error
	if rec.op == opObject { // it may be larger than the margin at which Change starts to check
		full = tx.changeIfRoom(rec.key.Lock(), at, add)
	} else {
		full = tx.Change(rec.key.Lock(), at, add)
	}
	if err = cmp.Or(err, full); err == nil {
		*outcome++
	}
	return err
}

// addLimits stores imported limits in s, or merges them with those that are there.
// It returns the field of counts that says which.
func (tx *Tx) addLimits(s *slot, imported *limit.Set, counts *Imported) (outcome *int64, err error) {
	if !s.Exists() {
		tx.storeLimits(s, imported)
		return &counts.Added, nil
	}
	outcome = &counts.Kept
	err = tx.withLimits(s.key, func(limits *limit.Set) (bool, error) {
		changed, err := limits.Merge(imported, tx.now)
		if changed {
			outcome = &counts.Merged
		}
		return changed, err
	})
	return outcome, err
}

func restoreLimits(rec *record, from *stamp, scratch *limit.Set) (limits *limit.Set, err error) {
	now := from.milli()
	if limits = scratch; rec.op == opValue {
		err = limits.RestoreShort(rec.contents, rec.number, now)
	} else {
		limits = new(limit.Set)
		err = limits.RestoreLarge(rec.contents, now)
	}
	if err == nil && from.oldSkewMs != from.skewMs && !limits.AlignedTo(now, from.skewMs) {
		limits.Realign(now, from.oldSkewMs, from.skewMs)
	}
	return limits, err
}

// restoreValue returns the value in a record of any type but RateLimit.
func (tx *Tx) restoreValue(rec *record) (value, error) {
	if rec.op == opObject {
		object := newObject(rec.kind)
		err := object.Load(rec.contents)
		if large, ok := object.(collection.Large); ok && err == nil && !collection.Sound(large) {
			err = codec.ErrMalformed
		}
		return value{object: object}, err
	}
	v, sound := &tx.buffers().collection, false
	defer v.Load(nil, nil, nil)
	switch rec.kind {
	case String:
		return value{bytes: rec.contents}, nil
	case Hash:
		sound = collection.Hash{Value: v}.Restore(rec.contents)
	case List:
		sound = collection.List{Value: v}.Restore(rec.contents)
	case Set:
		sound = collection.Set{Value: v}.Restore(rec.contents)
	case SortedSet:
		sound = collection.SortedSet{Value: v}.Restore(rec.contents)
	case None, RateLimit:
	}
	switch small, large := v.Stored(); {
	case !sound:
		return value{}, codec.ErrMalformed
	case large != nil:
		return value{object: large}, nil
	default:
		return value{bytes: small}, nil
	}
}
