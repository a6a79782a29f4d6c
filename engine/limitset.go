package engine

import (
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// The value of a RateLimit key is a limit.Set. This file loads and stores it: a short
// one is encoded in the key's record, and any other is an object on the Go heap.

// The largest encoded set has to fit in a record.
const _ = uint(store.MaxValueBytes - limit.MaxEncodedBytes)

// withLimits calls use with the limits on k, and stores them if it changed them.
func (tx *Tx) withLimits(k Key, use func(*limit.Set) (changed bool, err error)) error {
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return err
	}
	limits := tx.loadLimits(s)
	changed, err := use(limits)
	if changed {
		tx.storeLimits(s, limits)
	}
	return err
}

// loadLimits returns the limits in s: the key's own set if it is large, else a
// copy in the transaction's.
func (tx *Tx) loadLimits(s *slot) *limit.Set { return tx.limitsOf(s, s.value(), &tx.limits) }

// limitsOf is loadLimits for v, the value in s. It decodes a small value into scratch.
func (tx *Tx) limitsOf(s *slot, v value, scratch *limit.Set) *limit.Set {
	if v.object != nil {
		limits := v.object.(*limit.Set)
		limits.SetSkew(tx.skewMs)
		limits.UndoWith(tx.journal.undo(), tx.now)
		return limits
	}
	if scratch.SetSkew(tx.skewMs); s.Exists() {
		scratch.Decode(v.bytes, s.Deadline(), tx.now)
	} else {
		scratch.Reset()
	}
	return scratch
}

// storeLimits makes limits the value of the key in s. They must not be used afterwards.
func (tx *Tx) storeLimits(s *slot, limits *limit.Set) {
	var v value
	end := limits.End()
	if limits.HasTokens() {
		s.stripe.tokenSweeps.note(limits.TakeDueTimes())
	}
	switch onHeap := s.Exists() && s.table.Object(s.Entry) == limits; {
	case limits.Short():
		tx.encoded = limits.Encode(tx.encoded[:0], end)
		if v.bytes = tx.encoded; onHeap && !tx.journal.open() {
			defer limits.Recycle()
		}
	case onHeap:
		v.object = limits
	default:
		v.object = limits.Detach()
	}
	tx.putUntil(s, RateLimit, end, v)
}

// storeUncharged stores limits that a refusal has changed. At the memory
// cap, a refusal must not become OOM. So the few bytes of its lockout do not count
// as growth, and a key that is absent gets no lockout.
func (tx *Tx) storeUncharged(s *slot, limits *limit.Set) {
	if s.Exists() || tx.engine.memory.takesNewKeys() {
		grown := tx.grown
		tx.storeLimits(s, limits)
		tx.grown = grown
	}
}
