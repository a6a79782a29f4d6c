package limit

import (
	"cmp"
	"fmt"
	"time"
)

// A Claim asks for a lease: a share of Max that is held until it is released, or
// for TTL at most.
type Claim struct {
	Max    int64
	TTL    time.Duration
	Holder string
	Cost   int64
}

// Validate reports what is wrong with a claim built in Go.
func (c *Claim) Validate() error {
	if err := checkWindow(c.TTL); err != nil {
		return fmt.Errorf("invalid ttl %v: %w", c.TTL, err)
	}
	if err := checkName(c.Holder); err != nil {
		return invalid("holder", []byte(c.Holder), err)
	}
	return cmp.Or(checkAmount("limit", c.Max), checkAmount("cost", c.Cost))
}

// Acquire answers a valid claim, and reports whether it changed s. A holder that
// has a lease gets the new one in its place. It may keep what it has when others
// hold too much for a limit that was lowered, since its work goes on either way.
func (s *Set) Acquire(c *Claim, now int64, d *Decision) (changed bool) {
	return s.acquire(c, false, false, now, d)
}

func (s *Set) decideLease(r *Request, now int64, d *Decision) (changed bool, err error) {
	if r.ID == "" && !r.Peek {
		return false, ErrNoHolder
	}
	if err := s.CheckRoom(now, r); err != nil {
		return false, err
	}
	return s.acquire(new(r.claim()), r.Peek, r.Force, now, d), nil
}

// claim is for a request on a Lease limit. If its caller has to wait for other
// limits, the lease lasts that much longer.
func (r *Request) claim() Claim {
	return Claim{Max: r.Max, TTL: r.MinDelay + r.Window, Holder: r.ID, Cost: r.Cost}
}

func (s *Set) acquire(c *Claim, peek, force bool, now int64, d *Decision) (changed bool) {
	*d = Decision{Limit: c.Max, Remaining: c.Max, ResetAtMs: now}
	found := s.find(leasesID, now)
	st, own := found.state, hold{}
	others := func(int64) int64 { return 0 }
	if st != nil {
		own = st.holds.get(c.Holder)
		others = func(t int64) int64 { return st.holds.costAfter(t) - own.costAt(t) }
		d.Remaining, d.ResetAtMs = max(0, c.Max-st.holds.costAfter(now)), st.end
	}
	passesAt := func(t int64) bool { return c.Cost <= own.costAt(t) || c.Cost <= c.Max-others(t) }

	from := max(now, found.banEnd)
	switch {
	case c.Cost > c.Max:
		d.RetryAfterMs = Never
	case passesAt(from):
		d.Allowed, d.RetryAfterMs = true, from-now
	default:
		d.RetryAfterMs = firstTime(from, st.end, passesAt) - now
	}
	if found.shut(c.Cost, now, d); !d.Allowed && !force || peek || c.Cost == 0 {
		return false
	}

	d.Remaining = max(0, c.Max-others(now)-c.Cost)
	st = s.open(leasesID, now)
	s.putHold(st, c.Holder, hold{order: now + c.TTL.Milliseconds(), cost: c.Cost})
	s.dropEndedHolds(st, now)
	st.end = st.holds.lastOrder()
	if d.ResetAtMs = max(st.end, min(found.banEnd, farFuture)); !d.Allowed {
		d.Remaining = 0
	}
	return true
}

// costAt returns what a lease holds at a time.
func (h hold) costAt(t int64) int64 {
	if t < h.order {
		return h.cost
	}
	return 0
}

// Release ends a holder's lease, and reports whether it had one.
func (s *Set) Release(holder string, now int64) bool { return s.replaceLease(holder, hold{}, now) }

// replaceLease reports whether the holder had a lease. If not, it gets none.
func (s *Set) replaceLease(holder string, with hold, now int64) bool {
	st := s.find(leasesID, now).state
	if st == nil || st.holds.get(holder).costAt(now) == 0 {
		return false
	}
	s.putHold(st, holder, with)
	st.end = st.holds.lastOrder()
	s.dropEnded(now)
	return true
}

func (s *Set) putHold(st *state, name string, h hold) {
	if st.holds == nil {
		st.holds = new(holds)
	}
	if st.holds.put(name, h, s.back); st.holds.root == nil {
		st.holds = nil
	}
}

// dropEndedHolds removes the first few holds that have ended: more than any call
// adds, and too few to hold anyone up.
func (s *Set) dropEndedHolds(st *state, now int64) {
	const few = 16
	for i := 0; i < few && st.holds != nil; i++ {
		first := st.holds.first()
		if first.order > now {
			return
		}
		s.putHold(st, first.name, hold{})
	}
}
