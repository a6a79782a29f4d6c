package engine

import (
	"rlserver/engine/internal/store"
)

// Size returns the memory that k takes, as Stats counts it, or 0 if there is no such key.
func (tx *Tx) Size(k Key) int {
	s := tx.find(k)
	if !s.Exists() {
		return 0
	}
	return s.table.SizeOf(s.Entry)
}

// Found reports whether k exists. It is for a key that has just been read and not changed,
// and saves a second lookup if no other key has been used since.
func (tx *Tx) Found(k Key) bool {
	if tx.slot.key.hash == k.hash {
		return tx.slot.Exists()
	}
	return tx.find(k).Exists()
}

// SampleTTLs returns the milliseconds that are left to some of a database's keys that expire.
// It looks at a few keys of each stripe, which their hashes choose, and locks as AddStats does.
func (tx *Tx) SampleTTLs(db int) (ttls []int64) {
	note := func(_ *store.Table, e store.Entry) {
		if e.Deadline() > tx.now && e.Deadline() != store.NoDeadline {
			ttls = append(ttls, e.Deadline()-tx.now)
		}
	}
	defer tx.Select(tx.db)
	tx.Select(db)
	tx.eachStripe(func(s *stripe) {
		keys, first := 16, store.FirstCursor(s.number)
		for c := first; keys > 0 && c < first.NextStripe(); {
			c = tx.scanStep(c, &keys, note)
		}
	})
	return ttls
}
