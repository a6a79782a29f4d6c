package engine

import (
	"rlserver/engine/collection"
	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// Apply makes the changes in a chunk from a Feed. It is for an engine that
// Follows, and that nothing else changes meanwhile. An error leaves part of the
// chunk applied.
//
// The memory cap does not hold here: what was once accepted is never dropped.
func (tx *Tx) Apply(chunk []byte) (err error) {
	tx.Run(AllLocks, Instant{}, func() {
		// A large value that looks expired may be given more time by a later
		// chunk, which has only its changes. So find must expire nothing.
		now := tx.expiryTime()
		tx.db, tx.now = 0, 0
		const ahead = 32 // records are read together, so that their cache misses overlap
		var records [ahead]record
		var keys [ahead]Key
		for r := codec.NewReader(chunk); r.More() && err == nil; {
			n := 0
			for ; n < len(records) && r.More(); n++ {
				records[n].read(r)
				keys[n] = records[n].key
			}
			tx.Prefetch(keys[:n])
			err = r.Err()
			for i := 0; i < n && err == nil; i++ {
				if rec := &records[i]; rec.op == opStamp || rec.op == opTime {
					tx.engine.clock.hear(&rec.stamp)
					now = tx.restartTime()
				} else {
					err = tx.apply(rec, now)
				}
			}
		}
	})
	return err
}

func (tx *Tx) apply(rec *record, now int64) error {
	switch rec.op {
	case opSelect:
		tx.db = int(rec.number)
	case opFlush:
		tx.flush(int(rec.number))
	case opDelete:
		tx.remove(tx.find(rec.key))
	case opValue:
		if s := tx.find(rec.key); rec.number > now {
			tx.put(s, rec.kind, rec.number, value{bytes: rec.contents})
		} else {
			tx.remove(s)
		}
	default:
		return tx.applyObject(rec)
	}
	return nil
}

func (tx *Tx) applyObject(rec *record) error {
	s := tx.find(rec.key)
	object := s.value().object
	switch {
	case rec.op == opObject:
		object = newObject(rec.kind)
	case object == nil:
		return nil // its start was in change sets that are gone; Feed.Repeat has put all of it in a later one
	case Type(s.Kind()) != rec.kind:
		return codec.ErrMalformed
	}
	if err := object.Load(rec.contents); err != nil {
		return err
	}
	tx.put(s, rec.kind, rec.number, value{object: object})
	return nil
}

func newObject(t Type) store.Object {
	switch t {
	case RateLimit:
		return new(limit.Set)
	case Hash:
		return collection.NewLargeHash()
	case List:
		return collection.NewLargeList()
	case SortedSet:
		return collection.NewLargeSortedSet()
	case Set:
		return collection.NewLargeSet()
	default:
		return new(largeString)
	}
}
