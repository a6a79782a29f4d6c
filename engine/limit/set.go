package limit

import (
	"slices"
	"unsafe"

	"rlserver/engine/internal/undo"
)

// A Set is the state of all the limits on one key. The zero value is empty.
// A Set that is reused through Reset or Decode stops allocating.
type Set struct {
	states []state
	tokens *tokenTable // nil if there are none
	annex  annex
	back   *undo.Log
	skewMs int64 // see SetSkew

	spareTokens *tokenTable // the last that Decode used
	outdated    bool        // see upgrade
}

// found is what a Set has that bears on one limit.
type found struct {
	state              *state // nil if nothing counts
	lockoutEnd, banEnd int64  // zero if there is none
	anyEnded           bool
}

func (s *Set) find(id stateID, now int64) (f found) {
	for i := range s.states {
		switch st := &s.states[i]; {
		case now >= st.end:
			f.anyEnded = true
		case st.id == id:
			f.state = st
		case st.id == banID:
			f.banEnd = st.end
		case st.id == id.lockout():
			f.lockoutEnd = st.end
		}
	}
	return f
}

// open returns the live state with this id, or a new one, to be changed.
func (s *Set) open(id stateID, now int64) *state {
	s.dropEnded(now)
	if st := s.find(id, now).state; st != nil {
		return st
	}
	return s.add(id)
}

// add appends a new state, reusing the log buffer of the one last in its place.
func (s *Set) add(id stateID) *state {
	n := len(s.states)
	if n == cap(s.states) {
		s.states = append(s.states, state{})
	}
	s.states = s.states[:n+1]
	st := &s.states[n]
	st.id, st.end, st.count, st.previous, st.mark, st.calendar, st.keepMs = id, 0, 0, 0, 0, 0, 0
	return st
}

// dropEnded removes the states in which nothing counts. It swaps them out, as
// copying over them would leave two states with one log buffer.
func (s *Set) dropEnded(now int64) {
	kept := 0
	for i := range s.states {
		if now >= s.states[i].end {
			if s.states[i].hasTotal(now) {
				s.closeWindows(now)
			}
			s.states[i].letGo()
			continue
		}
		if kept != i {
			s.states[kept], s.states[i] = s.states[i], s.states[kept]
		}
		kept++
	}
	if s.states = s.states[:kept]; s.annex.present {
		s.annex.dropEnded(now)
	}
}

// letGo drops the large parts of a state that goes out of use, since add reuses its memory.
func (st *state) letGo() { st.holds, st.log.long = nil, nil }

// Reset empties a Set that is Short.
func (s *Set) Reset() {
	if s.states, s.tokens = s.states[:0], nil; s.annex.present {
		s.annex = annex{}
	}
}

// ForgetCounts empties s of all but its assignment and closed totals, and reports
// whether it had anything else.
func (s *Set) ForgetCounts(now int64) (had bool) {
	s.dropEnded(now)
	had = len(s.states) > 0 || s.tokens != nil && now < s.tokens.keepUntil
	for i := range s.states {
		s.states[i].letGo()
	}
	s.states, s.tokens, s.annex.units = s.states[:0], nil, nil
	s.annex.changed()
	return had
}

// End returns the time from which s has nothing: no count, token, assignment or closed total.
func (s *Set) End() int64 { return max(s.countsEnd(), s.annex.assignment.end, s.annex.closed.end) }

// countsEnd is End without the annex.
func (s *Set) countsEnd() (end int64) {
	if s.tokens != nil {
		end = s.tokens.keepUntil
	}
	for i := range s.states {
		end = max(end, s.states[i].end+s.states[i].keepMs)
	}
	return end
}

// UndoWith makes back able to take back what is done to s from now until the
// next call, all of it at this instant. With nil, changes are final. A Set that
// is kept as it is needs this call before each use.
//
// Long logs are not copied: with the old entries gone, a charge can only add to
// their ends, and a refund notes what it overwrites or removes.
func (s *Set) UndoWith(back *undo.Log, now int64) {
	if s.back = nil; s.outdated {
		s.upgrade(now)
	}
	if s.back = back; back == nil {
		return
	}
	s.dropEnded(now)
	for i := range s.states {
		switch st := &s.states[i]; {
		case st.log.long == nil:
		case st.id.kind() == Bucket:
			bucket{}.dropDrained(st, now)
		default:
			st.log.dropThrough(now - st.id.window())
		}
	}
	before := s.cloneStates()
	for i := range before {
		if log := &before[i].log; log.long != nil {
			log.long = new(*log.long)
		}
	}
	tokens, header := s.tokens, tokenHeader{}
	if tokens != nil {
		header = tokens.tokenHeader
		header.targets = slices.Clone(header.targets)
	}
	annexBefore := s.annex
	back.Add(func() {
		s.annex = annexBefore
		if s.states, s.tokens = before, tokens; tokens != nil {
			tokens.tokenHeader, tokens.sweeps = header, [Urgencies]tokenSweep{}
		}
	})
}

// Size returns the bytes of memory that s holds.
func (s *Set) Size() int {
	size := int(unsafe.Sizeof(*s)) + cap(s.states)*int(unsafe.Sizeof(state{})) + s.tokens.size() + s.annex.size()
	for i := range s.states {
		size += s.states[i].log.size() + s.states[i].holds.size()
	}
	return size
}
