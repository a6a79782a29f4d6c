package limit

// AlignedTo reports whether every open aligned or calendar window in s ends at a
// boundary of the wall clock with this skew, as it does after [Set.Realign].
func (s *Set) AlignedTo(now, skewMs int64) bool {
	for i := range s.states {
		st := &s.states[i]
		if now >= st.end || st.id.kind() != Fixed || !st.id.followsWallClock() {
			continue
		}
		if wallEnd := st.end - skewMs; st.id.nextBoundary(wallEnd-1) != wallEnd {
			return false
		}
	}
	return true
}
