package engine

import (
	"rlserver/engine/internal/store"
	"rlserver/engine/internal/undo"
)

// A journal is the undo log of a Tx: what it needs to roll its changes back.
type journal struct {
	marks   []mark // one for each call of undoably that is under way
	keys    []oldKey
	bytes   []byte   // the names and values in keys
	objects undo.Log // for the values that change in place
	then    []func()
}

// A mark is the length of each part of a journal at some point.
type mark struct{ keys, objects, then int }

// An oldKey is a key as it was before a change, or a database before a flush.
type oldKey struct {
	db       int
	key      Key
	kind     Type
	deadline int64
	value    value
	flushed  *database
}

// undoably calls act, and rolls its changes back if it returns false or panics.
// The outermost call also rolls back, with ErrFull, if they exceed the memory cap.
func (tx *Tx) undoably(act func() (keep bool)) (err error) {
	if tx.journal == nil {
		tx.journal = new(journal)
	}
	j, db, keep := tx.journal, tx.db, false
	outermost := !j.open()
	if outermost {
		tx.grown = growth{}
	}
	j.marks = append(j.marks, mark{len(j.keys), j.objects.Len(), len(j.then)})
	defer func() {
		marks := j.marks[:len(j.marks)-1]
		if !keep {
			from := j.marks[len(marks)]
			j.marks = nil // so that the rollback is not itself journaled
			tx.rollBack(from)
			tx.db = db
		}
		if j.marks = marks; outermost {
			j.close()
		}
	}()
	if keep = act(); keep && outermost && !tx.fits() {
		tx.engine.memory.refused.Add(1)
		keep, err = false, ErrFull
	}
	return err
}

// Then calls f once the changes so far are sure to stay, with their locks still
// held. If they are rolled back, f is never called.
func (tx *Tx) Then(f func()) {
	if tx.journal.open() {
		tx.journal.then = append(tx.journal.then, f)
	} else {
		f()
	}
}

func (tx *Tx) rollBack(to mark) {
	j := tx.journal
	j.objects.BackTo(to.objects)
	for i := len(j.keys) - 1; i >= to.keys; i-- {
		old := &j.keys[i]
		if tx.db = old.db; old.flushed != nil {
			tx.swapDatabase(old.db, old.flushed).release()
			continue
		}
		// Drop a small value before restoring it, so that it gets a cell of its old
		// size: otherwise a write refused at the memory cap would keep the larger one.
		// Dropping tells the Feed nothing, which is right for a key that was absent.
		if s := tx.find(old.key); s.Exists() && old.value.object == nil {
			tx.drop(s)
		}
		if old.kind != None {
			tx.put(tx.find(old.key), old.kind, old.deadline, old.value)
		}
	}
	clear(j.keys[to.keys:])
	clear(j.then[to.then:])
	j.keys, j.then = j.keys[:to.keys], j.then[:to.then]
}

// open reports whether changes are being recorded. Like undo, it may be called on nil.
func (j *journal) open() bool { return j != nil && len(j.marks) > 0 }

// undo returns the log for changes made in place, or nil if they cannot be rolled back.
func (j *journal) undo() *undo.Log {
	if !j.open() {
		return nil
	}
	return &j.objects
}

// save records the key in s, before it changes.
func (j *journal) save(db int, s *slot) {
	if n := len(j.keys); n > j.marks[len(j.marks)-1].keys && j.keys[n-1].is(db, s.key) {
		return
	}
	j.keys = append(j.keys, oldKey{})
	old := &j.keys[len(j.keys)-1]
	old.db, old.key = db, Key{j.keep(s.key.name), s.key.hash}
	if s.Exists() {
		old.kind, old.deadline, old.value = Type(s.Kind()), s.Deadline(), s.value()
		old.value.bytes = j.keep(old.value.bytes)
	}
}

func (o *oldKey) is(db int, k Key) bool { return o.db == db && o.flushed == nil && o.key.Equal(k) }

func (j *journal) keep(b []byte) []byte {
	j.bytes = append(j.bytes, b...)
	return j.bytes[len(j.bytes)-len(b):]
}

// close makes the changes final.
func (j *journal) close() {
	clear(j.keys)
	j.keys, j.bytes = j.keys[:0], j.bytes[:0]
	if cap(j.bytes) > store.MaxValueBytes {
		j.keys, j.bytes = nil, nil
	}
	j.objects.Forget()
	then := j.then
	j.then = nil
	for _, f := range then {
		f()
	}
}
