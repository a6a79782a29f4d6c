package limit

import "rlserver/engine/internal/undo"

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

// chargeAt takes a new serial number only for a window's first such charge. The
// window's end could not stand for it, since Realign moves that.
func (a fixed) chargeAt(s *state, now, cost, rate, serial int64) int64 {
	if a.charge(s, now, cost, rate); s.mark != 0 {
		return serial
	}
	s.mark = serial + serialStep
	return s.mark
}

func (fixed) countsUntil(s *state, place int64) int64 {
	if s.mark == 0 || place < s.mark {
		return 0
	}
	return s.end
}

func (fixed) refund(s *state, now, _, amount int64, _ *undo.Log) {
	if s.count -= amount; s.count == 0 {
		s.end = now
	}
}

func (fixed) counted(s *state, _, serial int64) span {
	if s.mark == 0 {
		return span{}
	}
	return span{first: s.mark, last: serial}
}

func (fixed) encode(b []byte, s *state) []byte { return appendNumber(b, s.count) }

func (fixed) decode(b []byte, i int, s *state) int {
	s.count, i = readNumber(b, i)
	return i
}
