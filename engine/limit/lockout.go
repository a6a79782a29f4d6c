package limit

// A lockout is a state of its own, beside the count that it shuts.
//
// A refund ends a lockout that would not have begun without the charge. For
// that, a lockout on a key with tokens notes by how much the refused call was
// over the limit, and which charges counted then. Refunds of those charges are
// taken off that excess, even once they count no more.

// A span is the places of the charges that counted on a limit at some moment.
type span struct {
	first, last int64
	ofFirst     int64 // in a bucket, how much of the first had yet to drain
}

// lockOut starts the lockout of a request that st, which may be nil, has refused.
// It returns its end.
func (s *Set) lockOut(st *state, r *Request, now int64) int64 {
	var excess int64
	var cause span
	if st != nil && s.tokens != nil && r.needs() <= r.capacity() {
		a := st.id.algorithm()
		excess, cause = a.used(st, now)+r.needs()-r.capacity(), a.counted(st, now, s.tokens.serial)
		s.tokens.serial += serialStep // later charges get places of their own
	}
	lockout := s.open(s.withUnit(s.idOf(&r.Limit), r.Unit).lockout(), now)
	lockout.end, lockout.calendar = now+r.Lockout.Milliseconds(), r.Calendar.settings()
	lockout.count, lockout.cause = excess, cause
	return lockout.end
}

// changeCause tells a limit's lockout, if it has one, that the cost at a place
// has changed by delta. A rise matters only in the lockout's first millisecond:
// the new cost then has the same time as older ones, and its refund must not end
// the lockout.
func (s *Set) changeCause(id stateID, place, delta, now int64) {
	lockout := s.find(id.lockout(), now).state
	if lockout == nil || lockout.count == 0 {
		return
	}
	cause := &lockout.cause
	switch {
	case place == nowhere || place < cause.first || place > cause.last:
		return
	case id.kind() == Counter && delta < 0:
		delta = -counter{}.weight(id.window(), place, -delta, cause.last)
	case id.kind() == Bucket && place == cause.first:
		delta = max(delta, -cause.ofFirst)
		cause.ofFirst += delta
	}
	if lockout.count += delta; lockout.count <= 0 {
		lockout.count, lockout.end = 0, now
	}
}

// lastLockoutEnd returns the latest end of any lockout but a shadow's, or zero.
func (s *Set) lastLockoutEnd(now int64) (end int64) {
	for i := range s.states {
		if st := &s.states[i]; now < st.end && st.id.isLockout() && st.id&idShadow == 0 {
			end = max(end, st.end)
		}
	}
	return end
}
