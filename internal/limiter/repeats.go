package limiter

import (
	"hash/maphash"
	"sync"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// repeats is a leader's record of the charges that a resent call relies on.
//
// A client that gives up waiting sends its call again with the same token, and that
// passes free of charge where the first has been charged. If the first then failed on
// another shard and took its charge back, the second would be admitted for free.
// So that charge is left for the last of its repeats to take back, should they all fail.
type repeats struct {
	mu sync.Mutex
	// An entry lasts from one to two times limit.ReceiptLife.
	recent, older map[uint64]*reliance
	rotatedAt     time.Time
}

// A reliance is the repeats that rely on one charge.
type reliance struct {
	repeats int
	left    limit.Receipt // of the first call, if that has failed
}

// chargeID names the charge of a part's token on its limit.
func chargeID(db int, p *engine.Part) uint64 {
	type identity struct {
		db    int
		key   uint64
		token string
		limit limit.Limit
	}
	count := p.Limit
	count.Max, count.Burst = 0, 0
	return maphash.Comparable(hashSeed, identity{db, maphash.Bytes(hashSeed, p.Key.Name()), p.ID, count})
}

func (r *repeats) find(id uint64) *reliance {
	if found := r.recent[id]; found != nil {
		return found
	}
	return r.older[id]
}

// note records a call that has been charged, or has passed as a repeat.
func (r *repeats) note(id uint64, repeat bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !repeat { // this is a new charge, so any entry is out of date
		delete(r.recent, id)
		delete(r.older, id)
		return
	}
	found := r.find(id)
	if found == nil {
		found = new(reliance)
	}
	if time.Since(r.rotatedAt) > limit.ReceiptLife {
		r.recent, r.older, r.rotatedAt = make(map[uint64]*reliance), r.recent, time.Now()
	}
	found.repeats++
	r.recent[id] = found
}

// withdraw records that a call has failed, and returns what is to be taken back now, in order.
func (r *repeats) withdraw(id uint64, c charge) []limit.Receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.find(id)
	switch {
	case found == nil || found.repeats == 0:
	case !c.repeat:
		found.left = c.receipt
		return nil
	default:
		if found.repeats--; found.repeats == 0 {
			return []limit.Receipt{c.receipt, found.left}
		}
	}
	return []limit.Receipt{c.receipt}
}
