package limit

import (
	"fmt"
	"math"
	"time"
)

// Decide answers r at time now, in d. It reports whether it changed s, which it
// does by charging, by starting a lockout, or by raising a bucket's rate. A shadow
// limit refuses here like any other, on its own count; see [Decision.Waive].
//
// Returning a Decision by value, through each layer, took 8% of the server's time.
func (s *Set) Decide(r *Request, now int64, d *Decision) (changed bool, err error) {
	if r.plain() && len(s.states) == 1 && s.states[0].chargeIfRoom(r, now, d) {
		return true, nil
	}
	return s.decide(r, now, d)
}

// plain reports whether r is a charge that needs only its count while that has room.
func (r *Request) plain() bool {
	return len(r.ID)|len(r.Unit) == 0 && r.Delay|r.Keep == 0 && r.Cost != 0 && !r.Peek && r.Algorithm != Lease
}

// chargeIfRoom is the short way for the most common call: a plain one that is
// allowed, on a key whose only state is its count. See BenchmarkPlainDecision.
func (st *state) chargeIfRoom(r *Request, now int64, d *Decision) bool {
	if st.id != r.stateID() || now >= st.end || r.Algorithm == Bucket && r.Max > st.drain.rate {
		return false
	}
	a, most := st.id.algorithm(), r.capacity()
	remaining := most - a.used(st, now) - r.Cost
	if remaining < 0 {
		return false
	}
	a.charge(st, now, r.Cost, r.Max)
	*d = Decision{Allowed: true, Limit: max(most, r.Burst), Remaining: remaining, ResetAtMs: st.end}
	return true
}

func (s *Set) decide(r *Request, now int64, d *Decision) (changed bool, err error) {
	if r.Algorithm == Lease {
		return s.decideLease(r, now, d)
	}
	id := s.idOf(&r.Limit)
	found := s.find(id, now)
	st := found.state
	if st == nil && len(s.states) >= MaxPerKey || r.ID != "" || r.Force || r.Delay != 0 {
		if err := s.CheckRoom(now, r); err != nil {
			return false, err
		}
	}
	if st != nil && r.Algorithm == Bucket && r.Max > st.drain.rate {
		s.raiseRate(st, now, r.Max)
		changed = true
	}
	check(st, r, now, d)
	var repeats bool
	if r.ID != "" {
		var decided bool
		if repeats, decided = s.checkRepeat(&found, r, now, d); decided {
			return changed, nil
		}
	}
	if r.Delay != 0 {
		s.delay(st, r, now, d)
		if d.Allowed && r.Algorithm == Bucket && !canPad(d.RetryAfterMs, r.Max, id.window()) {
			return changed, errOwed
		}
	}
	if !d.Allowed && r.Lockout != 0 && !r.Peek && found.lockoutEnd == 0 && found.banEnd == 0 {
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
		return s.deferCost(id, r, now, d) || changed, nil
	}

	if st == nil || found.anyEnded {
		st = s.openLimit(s.withUnit(id, r.Unit), r.Calendar.settings(), now)
	}
	if s.charge(st, r, now, d); !d.Allowed {
		// The charge was forced, and the wait for another like it has grown.
		check(st, r, now, d)
		found.finish(r, now, d)
	}
	return true, nil
}

// charge adds the cost of r to st, and brings a decision that allows r up to date.
func (s *Set) charge(st *state, r *Request, now int64, d *Decision) {
	if r.Keep != 0 {
		s.keep(st, r.Keep.Milliseconds())
	}
	switch {
	case d.Allowed && d.RetryAfterMs > 0:
		s.chargeWaiter(st, r, now, d)
		return
	case r.ID == "":
		st.id.algorithm().charge(st, now, r.Cost, r.Max)
	default:
		s.openTokens()
		s.noteCharge(st, r, s.chargeAt(st, now, r.Cost, r.Max), now, now)
	}
	d.Remaining -= r.Cost
	d.ResetAtMs = st.end
}

// checkRepeat reports whether r is a call that is sent again while its charge
// counts, and whether it has decided r for that reason. Only a ban, or the wait that
// the call was first given, holds up such a call. But if its charge does not
// outlast the ban, then by the time that it can pass it is a new call.
func (s *Set) checkRepeat(f *found, r *Request, now int64, d *Decision) (repeats, decided bool) {
	until, actAt := s.repeatsUntil(f.state, r, now)
	if until <= max(now, f.banEnd) {
		return until > now, false
	}
	if d.wait(max(0, actAt-now), r); r.Shadow {
		d.Allowed, d.RetryAfterMs = true, 0
	}
	f.shut(0, now, d)
	return true, true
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
	case d.Allowed:
		d.Allowed, d.RetryAfterMs = false, until-now
	default:
		d.Allowed, d.RetryAfterMs = false, max(d.RetryAfterMs, until-now)
	}
}

// WaitFrom returns how long after a time r would pass, if nothing happened
// meanwhile, or Never. The time may be in the future.
func (s *Set) WaitFrom(r *Request, at int64) int64 {
	var d Decision
	found := s.find(s.idOf(&r.Limit), at)
	if r.Algorithm == Lease {
		s.acquire(new(r.claim()), true, false, at, &d)
	} else if _, decided := s.checkRepeat(&found, r, at, &d); !decided {
		if r.AnyLockout {
			found.lockoutEnd = max(found.lockoutEnd, s.lastLockoutEnd(at))
		}
		check(found.state, r, at, &d)
		s.delay(found.state, r, at, &d)
		found.finish(r, at, &d)
	}
	if d.Allowed {
		return 0
	}
	return d.RetryAfterMs
}

// Forever is the length of a ban that has no end.
const Forever time.Duration = math.MaxInt64

// endless is the end of such a ban, and the engine's deadline for a key that has none.
const endless = math.MaxInt64

// ValidateBan reports what is wrong with the length of a ban.
func ValidateBan(length time.Duration) error {
	if err := checkWindow(length); err != nil && length != Forever {
		return fmt.Errorf("invalid duration %v: %w", length, err)
	}
	return nil
}

// Ban refuses every decision for a valid length of time, in place of any earlier ban.
func (s *Set) Ban(length time.Duration, now int64) {
	st := s.open(banID, now)
	if st.end = endless; length != Forever {
		st.end = now + length.Milliseconds()
	}
}

// Unlimited sets d to the decision where no limit applies. Only a ban refuses.
func (s *Set) Unlimited(now int64, d *Decision) {
	*d = Decision{Allowed: true, Limit: NoLimit, Remaining: NoLimit, ResetAtMs: now}
	found := s.find(0, now)
	found.shut(0, now, d)
}
