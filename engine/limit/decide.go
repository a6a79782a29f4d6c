package limit

import (
	"fmt"
	"math"
	"time"
)

// MaxPerKey is the most limits that may count on one key at a time.
const MaxPerKey = 16

// ErrTooMany is returned for a limit that would be one more than MaxPerKey.
var ErrTooMany = fmt.Errorf("this key already has %d limits, the most it can hold: use another key, or an algorithm and window that it has", MaxPerKey)

// Decide answers r at time now, in d. It reports whether it changed s, which it
// does by charging or by starting a lockout. A shadow limit refuses here like any
// other, on its own count; see [Decision.Waive].
//
// Returning a Decision by value, through each layer, took 8% of the server's time.
func (s *Set) Decide(r *Request, now int64, d *Decision) (changed bool, err error) {
	id := r.stateID()
	found := s.find(id, now)
	st := found.state
	if st == nil && r.Cost > 0 && s.Room(&r.Limit, now) == 0 {
		return false, ErrTooMany
	}
	check(st, r, now, d)
	// Only a ban holds up a shadow, or a charge that is sent again. That charge
	// has to outlast the ban, or by then the call is a new one.
	if found.banEnd != 0 && r.Shadow || r.ID != "" && remembers(st, r.ID, max(now, found.banEnd)) {
		d.Allowed, d.RetryAfterMs = true, 0
		found.shut(0, now, d)
		return false, nil
	}
	if !d.Allowed && r.Lockout != 0 && !r.Peek && found.lockoutEnd == 0 && found.banEnd == 0 {
		found.lockoutEnd, changed = now+r.Lockout.Milliseconds(), true
		s.open(id.lockout(), now).end = found.lockoutEnd
	}
	if found.shut(r.Cost, now, d); !d.Allowed || r.Peek || r.Cost == 0 {
		return changed, nil
	}

	if st == nil || found.anyEnded {
		if st = s.open(id, now); st.end == 0 && id.followsWallClock() {
			st.end = id.nextBoundary(now-s.skewMs) + s.skewMs
		}
	}
	if r.ID == "" && st.holds == nil {
		id.algorithm().charge(st, now, r.Cost, r.Max)
	} else {
		s.chargeAmongHolds(st, r, now)
	}
	d.Remaining -= r.Cost
	d.ResetAtMs = st.end
	return true, nil
}

// check sets d to the decision on r by its count alone. st is nil if nothing counts.
func check(st *state, r *Request, now int64, d *Decision) {
	most := r.capacity()
	*d = Decision{Limit: max(most, r.Burst), Remaining: most, ResetAtMs: now}
	if st != nil {
		d.Remaining = max(0, most-st.id.algorithm().used(st, now))
		d.ResetAtMs = st.end
	}
	switch {
	case r.Cost <= d.Remaining:
		d.Allowed = true
	case r.Cost > most:
		d.RetryAfterMs = Never
	default:
		d.RetryAfterMs = st.id.algorithm().freeAt(st, now, most-r.Cost) - now
	}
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
		d.Allowed, d.RetryAfterMs = false, max(d.RetryAfterMs, until-now)
	}
}

// Room returns how many more limits fit on the key, or -1 if l is on it already.
func (s *Set) Room(l *Limit, now int64) int {
	if len(s.states) == 0 {
		return MaxPerKey
	}
	room, id := MaxPerKey, l.stateID()
	for i := range s.states {
		switch st := &s.states[i]; {
		case now >= st.end:
		case st.id == id || st.id == id.lockout():
			return -1
		case st.id.isLimit():
			room--
		case st.id.kind() == shut && st.id != banID && s.find(st.id.shuts(), now).state == nil:
			room-- // the lockout has outlasted its count
		}
	}
	return room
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
