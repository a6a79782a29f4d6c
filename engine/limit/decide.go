package limit

import "rlserver/engine/internal/undo"

// Decide answers r at time now, in d. It reports whether it changed s, which it
// does by charging, by remembering a token, by starting a lockout, or by raising a
// bucket's rate. A peek changes nothing. A shadow limit refuses here like any
// other, on its own count; see [Decision.Waive].
//
// d is a pointer for speed: see BenchmarkBatch in package server.
func (s *Set) Decide(r *Request, now int64, d *Decision) (changed bool, err error) {
	var cache TokenCache
	defer s.Flush(&cache)
	return s.DecideWith(&cache, r, now, d)
}

// DecideWith is Decide that leaves the call's token in a cache, for its next limit on this key.
func (s *Set) DecideWith(cache *TokenCache, r *Request, now int64, d *Decision) (changed bool, err error) {
	if r.plain() && len(s.states) == 1 && s.states[0].id == r.stateID() && s.states[0].chargeIfRoom(r, now, d) {
		return true, nil
	}
	if r.Algorithm == Lease {
		return s.decideLease(r, now, d)
	}
	id := s.idOf(&r.Limit)
	found := s.find(id, now)
	if !s.hasRoomFor(1) || r.Force || r.Delay != 0 {
		if err := s.CheckRoom(now, r); err != nil {
			return false, err
		}
	}
	switch {
	case !r.raisesRate(found.state):
		return s.decide(id, &found, r, now, d, cache)
	case r.Peek:
		return false, s.peekAtHigherRate(id, r, now, d, cache)
	}
	s.raiseRate(found.state, now, r.Max)
	_, err = s.decide(id, &found, r, now, d, cache)
	return true, err
}

// peekAtHigherRate raises a bucket's rate as the call would, and then takes that back.
func (s *Set) peekAtHigherRate(id stateID, r *Request, now int64, d *Decision, cache *TokenCache) error {
	var back undo.Log
	outer := s.back
	s.UndoWith(&back, now)
	found := s.find(id, now)
	s.raiseRate(found.state, now, r.Max)
	_, err := s.decide(id, &found, r, now, d, cache)
	back.BackTo(0)
	s.back = outer
	return err
}

// decide answers r, once the key is known to have room for its limit,
// and a bucket has any higher rate that r names.
func (s *Set) decide(id stateID, found *found, r *Request, now int64, d *Decision, cache *TokenCache) (changed bool, err error) {
	st := found.state
	check(st, r, now, d)
	var again repeat
	if r.ID != "" {
		if again = s.repeatOf(st, r, now, cache); again.decide(found, r, now, d) {
			return false, nil
		}
	}
	repeats := now < again.until
	if r.Delay != 0 {
		s.delay(st, r, now, d)
		if d.Allowed && r.Algorithm == Bucket && !canPad(d.RetryAfterMs, r.Max, id.window()) {
			return false, errOwed
		}
	}
	again.refuse(now, d)
	if !d.Allowed && r.Lockout != 0 && !r.Peek && !repeats && found.lockoutEnd == 0 && found.banEnd == 0 {
		found.lockoutEnd, changed = s.lockOut(st, r, now), true
		st, id = nil, s.idOf(&r.Limit) // the state may have moved, and the unit may be new
	}
	if r.AnyLockout {
		found.lockoutEnd = max(found.lockoutEnd, s.lastLockoutEnd(now))
	}
	found.finish(r, now, d)
	if forced := r.Force && !repeats; !d.Allowed && !forced || r.Peek {
		return changed, nil
	}
	if r.Cost == 0 {
		if r.ID == "" {
			return changed, nil
		}
		s.noteNoCharge(id, r, now, d, cache)
		return true, nil
	}

	if st == nil || found.anyEnded {
		st = s.openLimit(s.withUnit(id, r.Unit), r.Calendar.settings(), now)
	}
	if s.charge(st, r, now, d, cache); !d.Allowed {
		// The charge was forced, and the wait for another like it has grown.
		check(st, r, now, d)
		found.finish(r, now, d)
	}
	return true, nil
}

// charge adds the cost of r to st, and brings a decision that allows r up to date.
func (s *Set) charge(st *state, r *Request, now int64, d *Decision, cache *TokenCache) {
	if r.Keep != 0 {
		s.keep(st, r.Keep.Milliseconds())
	}
	switch {
	case d.Allowed && d.RetryAfterMs > 0:
		s.chargeWaiter(st, r, now, d, cache)
		return
	case r.ID == "":
		st.id.algorithm().charge(st, now, r.Cost, r.Max)
	default:
		s.openTokens()
		s.noteCharge(st, r, s.chargeAt(st, now, r.Cost, r.Max), now, d, cache)
	}
	d.Remaining -= r.Cost
	d.ResetAtMs = st.end
}

// openLimit returns the live state of a limit, or a new one, to be charged.
func (s *Set) openLimit(id, settings stateID, now int64) *state {
	st := s.open(id, now)
	if st.end == 0 && id.followsWallClock() {
		st.calendar = settings
		st.end = st.storedID().nextBoundary(now-s.skewMs) + s.skewMs
	}
	return st
}

// check sets d to the decision on r by its count alone. st is nil if nothing counts.
func check(st *state, r *Request, now int64, d *Decision) {
	most, cost := r.capacity(), r.needs()
	*d = Decision{Limit: max(most, r.Burst), Remaining: most, ResetAtMs: now}
	if st != nil {
		d.Remaining = max(0, most-st.id.algorithm().used(st, now))
		d.ResetAtMs = st.end
	}
	switch {
	case cost <= d.Remaining:
		d.Allowed = true
	case cost > most:
		d.RetryAfterMs = Never
	default:
		d.RetryAfterMs = st.id.algorithm().freeAt(st, now, most-cost) - now
	}
}

// finish applies a lockout or a ban, if there is one, to a decision on r.
func (f *found) finish(r *Request, now int64, d *Decision) {
	if f.lockoutEnd|f.banEnd != 0 { // in two functions, so that this one is inlined
		f.applyTo(r, now, d)
	}
}

func (f *found) applyTo(r *Request, now int64, d *Decision) {
	if r.Shadow && f.banEnd != 0 {
		f.onlyBan(now, d)
	} else {
		f.apply(r.needs(), now, d)
	}
}

// onlyBan sets d to the decision on a call that nothing but a ban can refuse.
func (f *found) onlyBan(now int64, d *Decision) {
	d.Allowed, d.RetryAfterMs = true, 0
	f.shut(0, now, d)
}

// shut applies a lockout or a ban, if there is one, to a decision on a cost.
func (f *found) shut(cost, now int64, d *Decision) {
	if f.lockoutEnd|f.banEnd != 0 {
		f.apply(cost, now, d)
	}
}

func (f *found) apply(cost, now int64, d *Decision) {
	until := max(f.lockoutEnd, f.banEnd)
	d.Remaining, d.ResetAtMs, d.Banned = 0, min(max(d.ResetAtMs, until), farFuture), f.banEnd != 0
	if cost == 0 {
		until = f.banEnd // a lockout leaves no room, and this needs none
	}
	switch {
	case until == 0:
	case until == endless || d.RetryAfterMs == Never:
		d.Allowed, d.RetryAfterMs = false, Never
	default:
		d.refuseFor(until - now)
	}
}

// WaitFrom returns how long after a time r would pass, if nothing happened
// meanwhile, or Never. The time may be in the future. cache must be empty, and is left so.
func (s *Set) WaitFrom(cache *TokenCache, r *Request, at int64) int64 {
	defer s.Flush(cache)
	var d Decision
	found := s.find(s.idOf(&r.Limit), at)
	if r.Algorithm == Lease {
		s.acquire(new(r.claim()), true, false, at, &d)
	} else if again := s.repeatOf(found.state, r, at, cache); !again.decide(&found, r, at, &d) {
		if r.AnyLockout {
			found.lockoutEnd = max(found.lockoutEnd, s.lastLockoutEnd(at))
		}
		check(found.state, r, at, &d)
		s.delay(found.state, r, at, &d)
		again.refuse(at, &d)
		found.finish(r, at, &d)
	}
	if d.Allowed {
		return 0
	}
	return d.RetryAfterMs
}

// Unlimited sets d to the decision where no limit applies. Only a ban refuses.
func (s *Set) Unlimited(now int64, d *Decision) {
	*d = Decision{Allowed: true, Limit: NoLimit, Remaining: NoLimit, ResetAtMs: now}
	found := s.find(0, now)
	found.shut(0, now, d)
}
