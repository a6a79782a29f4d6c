package limit

import (
	"errors"
	"fmt"
)

// MaxPerKey is the most limits that may count on one key at a time.
const MaxPerKey = 16

// ErrTooMany is returned for a limit that would be one more than MaxPerKey.
var ErrTooMany = fmt.Errorf("this key already has %d limits, the most it can hold: use another key, or an algorithm and window that it has", MaxPerKey)

var errTooManyTargets = fmt.Errorf("the tokens on this key are already charged to %d limits, the most they can be: use another key, or an algorithm and window that it has", maxTargets)

// maxOwed is the most that forcing, settling or waiting can bring a limit to. Sums stay far from overflow.
const maxOwed = 1000 * MaxAmount

var errOwed = errors.New("this cost would take what is used past 10^18")

// CheckRoom fails if s could not take the charges of all these requests, which
// are on different counts. It does not look at whether they are allowed.
func (s *Set) CheckRoom(now int64, requests ...*Request) error {
	newLimits, newTargets := 0, 0
	roomy := s.hasRoomFor(len(requests))
	for _, r := range requests {
		if roomy && !r.Force && r.Delay == 0 || !r.stores() {
			continue
		}
		id := s.idOf(&r.Limit)
		found := s.find(id, now)
		if r.Algorithm == Lease {
			if r.Force && found.state != nil && found.state.holds.root.sum() > maxOwed {
				return errOwed
			}
			continue
		}
		if (r.Force || r.Delay != 0) && r.needs() != 0 && owesTooMuch(found.state, now) {
			return errOwed
		}
		if found.state == nil && found.lockoutEnd == 0 {
			newLimits++
		}
		if r.ID != "" && (s.tokens == nil || s.tokens.targetOf(id) < 0) {
			newTargets++
		}
	}
	switch {
	case newLimits > 0 && newLimits+s.countLimits(now) > MaxPerKey:
		return ErrTooMany
	case newTargets > 0 && newTargets > s.tokens.targetRoom():
		return errTooManyTargets
	}
	return nil
}

// hasRoomFor reports, at a glance, whether s is sure to have room for n more limits and targets.
func (s *Set) hasRoomFor(n int) bool {
	return len(s.states)+n <= MaxPerKey && (s.tokens == nil || len(s.tokens.targets)+n <= maxTargets)
}

// countLimits counts the limits that have a count, a lockout or both.
func (s *Set) countLimits(now int64) (n int) {
	for i := range s.states {
		st := &s.states[i]
		if now < st.end && (st.id.isLimit() || st.id.isLockout() && s.find(st.id.shuts(), now).state == nil) {
			n++
		}
	}
	return n
}

// owesTooMuch reports whether st, which may be nil, can take no charge past its limit.
func owesTooMuch(st *state, now int64) bool {
	return st != nil && max(st.id.algorithm().used(st, now), st.count) > maxOwed
}
