package limit

// fixed counts charges until its window ends, then starts again from nothing.
//
// Worst case: a full limit at the end of one window and another at the start
// of the next, so twice the limit within two milliseconds. It keeps one number.
type fixed struct{}

func (fixed) used(s *state, _ int64) int64 { return s.count }

func (fixed) freeAt(s *state, _, _ int64) int64 { return s.end }

func (fixed) charge(s *state, now, cost, _ int64) {
	if s.end == 0 { // a window that follows the wall clock has its end already
		s.end = now + s.id.window()
	}
	s.count += cost
}

func (a fixed) hold(s *state, now, cost, rate int64) hold {
	a.charge(s, now, cost, rate)
	return hold{order: s.end, cost: cost}
}

func (fixed) counts(*state, hold, int64) bool { return true } // they end with their state

func (fixed) settle(s *state, _ hold, now, delta int64) {
	if s.count += delta; s.count == 0 {
		s.end = now
	}
}

func (fixed) encode(b []byte, s *state) []byte { return appendNumber(b, s.count) }

func (fixed) decode(b []byte, i int, s *state) int {
	s.count, i = readNumber(b, i)
	return i
}
