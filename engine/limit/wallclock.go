package limit

// A Set keeps every time on the caller's steady clock. Only aligned and calendar
// windows have to do with the wall clock: they open and end on its boundaries.

// SetSkew tells s how far steady time is ahead of the wall clock, or behind it
// if negative. It applies to the windows that open from now on.
func (s *Set) SetSkew(skewMs int64) { s.skewMs = skewMs }

// smallStepMs is the longest step back of the wall clock that counts as a
// correction within the same window.
const smallStepMs = 1000

// Realign moves the open aligned and calendar windows to a wall clock that has
// changed. A window whose end has passed by the new clock ends. Any other keeps
// its count, and ends at the new clock's next boundary.
func (s *Set) Realign(now, oldSkewMs, newSkewMs int64) (changed bool) {
	wall, stepBack := now-newSkewMs, newSkewMs-oldSkewMs
	for i := range s.states {
		st := &s.states[i]
		if now >= st.end || st.id.kind() != Fixed || !st.id.followsWallClock() {
			continue
		}
		wallEnd := st.end - oldSkewMs
		// After a small step back, the next boundary may be the window's own
		// start. Ending there would give the same period a second allowance.
		if wallEnd > wall && (stepBack < 0 || stepBack > smallStepMs) {
			wallEnd = st.storedID().nextBoundary(wall)
		}
		end := max(now, wallEnd+newSkewMs)
		changed = changed || end != st.end
		st.end, st.endSkewMs = end, end-wallEnd
	}
	if changed {
		s.tokens.mayLapse(now)
	}
	return changed
}

// AlignedTo reports whether every open aligned or calendar window in s ends at a
// boundary of the wall clock with this skew, as it does after [Set.Realign].
func (s *Set) AlignedTo(now, skewMs int64) bool {
	for i := range s.states {
		st := &s.states[i]
		if now >= st.end || st.id.kind() != Fixed || !st.id.followsWallClock() {
			continue
		}
		if wallEnd := st.end - skewMs; st.storedID().nextBoundary(wallEnd-1) != wallEnd {
			return false
		}
	}
	return true
}

func (id stateID) followsWallClock() bool { return id&(idAligned|idCalendar) != 0 }

// nextBoundary returns the end of the aligned or calendar window that a time is
// in. Both are by the wall clock, which may be set to before the epoch. It is
// for a stored ID.
func (id stateID) nextBoundary(wall int64) int64 {
	if id&idCalendar != 0 {
		return id.calendar().end(wall)
	}
	window := id.window()
	into := wall % window
	if into < 0 {
		into += window
	}
	return wall - into + window
}
