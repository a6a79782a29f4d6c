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
	back   *undo.Log
	skewMs int64 // see SetSkew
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
	s.states = slices.Grow(s.states, 1)[:n+1]
	st := &s.states[n]
	st.id, st.end, st.count, st.previous = id, 0, 0, 0
	return st
}

// dropEnded removes the states in which nothing counts. It swaps them out, as
// copying over them would leave two states with one log buffer.
func (s *Set) dropEnded(now int64) {
	kept := 0
	for i := range s.states {
		if now >= s.states[i].end {
			s.states[i].letGo()
			continue
		}
		if kept != i {
			s.states[kept], s.states[i] = s.states[i], s.states[kept]
		}
		kept++
	}
	s.states = s.states[:kept]
}

// letGo is called as a state goes out of use, so that add finds nothing in it.
func (st *state) letGo() { st.holds, st.log.chunks = nil, nil }

// Reset empties a Set that is Short.
func (s *Set) Reset() { s.states = s.states[:0] }

// End returns the time from which nothing in s counts.
func (s *Set) End() int64 {
	var end int64
	for i := range s.states {
		end = max(end, s.states[i].end)
	}
	return end
}

// Detach moves the contents of s to a new Set that no longer refers to the
// bytes s was decoded from, and leaves s empty.
func (s *Set) Detach() *Set {
	moved := &Set{states: s.cloneStates()}
	for i := range s.states {
		s.states[i].letGo()
	}
	s.Reset()
	return moved
}

// cloneStates copies all but chunks and holds.
func (s *Set) cloneStates() []state {
	states := slices.Clone(s.states)
	for i := range states {
		st := &states[i]
		if st.id.kind() != Sliding {
			st.log = log{} // left behind by an earlier use of s
		}
		if st.id.kind() != Bucket {
			st.drain = drain{} // likewise
		}
		st.log.buf = slices.Clone(st.log.tail.coded)
		st.log.tail.coded = st.log.buf
	}
	return states
}

// UndoWith makes back able to take back what is done to s from now until the
// next call, all of it at this instant. With nil, changes are final.
//
// Long logs are not copied: with the old entries gone, a charge can only add to
// their ends.
func (s *Set) UndoWith(back *undo.Log, now int64) {
	if s.back = back; back == nil {
		return
	}
	s.dropEnded(now)
	for i := range s.states {
		if st := &s.states[i]; st.log.chunks != nil && now < logEnd(st) {
			st.log.dropThrough(now - st.id.window())
		}
	}
	before := s.cloneStates()
	for i := range before {
		if log := &before[i].log; log.chunks != nil {
			log.chunks = new(*log.chunks)
		}
	}
	back.Add(func() { s.states = before })
}

// Size returns the bytes of memory that s holds.
func (s *Set) Size() int {
	size := int(unsafe.Sizeof(*s)) + cap(s.states)*int(unsafe.Sizeof(state{}))
	for i := range s.states {
		size += s.states[i].log.size() + s.states[i].holds.size()
	}
	return size
}
