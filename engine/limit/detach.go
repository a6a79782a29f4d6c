package limit

import (
	"slices"
	"sync"

	"rlserver/engine/internal/codec"
)

// A Set that is not Short lives on the Go heap. A key with a lease goes there for
// each call that it has in flight, and comes back. So the memory of such Sets is used
// again; see BenchmarkBatch/gateway in package server.
var recycled = sync.Pool{New: func() any { return new(Set) }}

// Detach moves the contents of s to a new Set that no longer refers to the
// bytes s was decoded from, and leaves s empty.
func (s *Set) Detach() *Set {
	moved := recycled.Get().(*Set)
	states := moved.states
	if cap(states) != len(s.states) {
		states = make([]state, len(s.states))
	}
	states = states[:len(s.states)]
	for i := range states {
		states[i].copyFrom(&s.states[i])
		s.states[i].letGo()
	}
	if s.tokens != nil {
		s.spareTokens = moved.spareTokens
	}
	*moved = Set{states: states, tokens: s.tokens, annex: s.annex.clone()}
	s.Reset()
	return moved
}

// Recycle gives the memory of a Short set to a later Detach. Nothing may refer to s
// any more, not even an undo log.
func (s *Set) Recycle() {
	if s.tokens != nil {
		s.tokens.steps = codec.Steps{}
	}
	*s = Set{states: s.states, spareTokens: s.tokens}
	recycled.Put(s)
}

// cloneStates copies all but chunks and holds.
func (s *Set) cloneStates() []state {
	states := slices.Grow([]state(nil), len(s.states))[:len(s.states)]
	for i := range states {
		states[i].copyFrom(&s.states[i])
	}
	return states
}

// copyFrom makes st a copy of another state, with which it shares only chunks and
// holds. It leaves out what an earlier use has left behind in that state's memory.
func (st *state) copyFrom(other *state) {
	buf := st.log.buf[:0]
	if *st = *other; st.id.kind() != Bucket {
		st.drain = drain{}
	}
	if !st.hasLog() {
		st.log = log{}
		return
	}
	if cap(buf) > 2*len(st.log.tail.coded)+chunkBytes { // it would count against the memory cap
		buf = nil
	}
	buf = append(buf, st.log.tail.coded...)
	st.log.buf, st.log.tail.coded = buf, buf
}
