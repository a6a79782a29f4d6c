package engine

import (
	"math"

	"rlserver/engine/internal/store"
)

// Callers give expiry in Unix milliseconds by the wall clock, or as one of these.
const (
	// Never is the expiry of a key that has none.
	Never = store.NoDeadline
	// Unchanged keeps the expiry that a key has.
	Unchanged = math.MinInt64
)

// deadline turns an expiry for s into steady time.
func (tx *Tx) deadline(s *slot, expiresAt int64) int64 {
	switch {
	case expiresAt == Unchanged && s.Exists():
		return s.Deadline()
	case expiresAt == Unchanged, expiresAt == Never:
		return store.NoDeadline
	}
	return min(max(expiresAt, tx.UnixMilli()), Never-1-max(0, tx.skewMs)) + tx.skewMs
}

// ExpiresAt returns when k expires, or Never.
func (tx *Tx) ExpiresAt(k Key) (expiresAt int64, exists bool) {
	switch s := tx.find(k); {
	case !s.Exists():
		return 0, false
	case s.Deadline() == store.NoDeadline:
		return Never, true
	default:
		return min(s.Deadline(), Never-1+min(0, tx.skewMs)) - tx.skewMs, true
	}
}

// Expire sets when k expires, if it exists. A time that has passed deletes it.
// A RateLimit key is the wrong type: it lasts as long as its limits count.
func (tx *Tx) Expire(k Key, expiresAt int64) error {
	s := tx.find(k)
	if !s.Exists() {
		return nil
	}
	if Type(s.Kind()) == RateLimit {
		return ErrWrongType
	}
	tx.putUntil(s, Type(s.Kind()), tx.deadline(s, expiresAt), tx.copyValue(s))
	return nil
}
