package limit

import (
	"math/bits"

	"rlserver/engine/internal/undo"
)

// counter estimates a sliding window from two windows aligned to the epoch:
// all of the current one, and the share of the previous one that a sliding
// window would still overlap.
//
// Worst case: the estimate assumes that the previous window's charges were
// spread evenly. If they all came at its end, just under twice the limit
// passes in one span of the window. It keeps two numbers.
//
// A charge counts through its own window and the next, so the last window
// charged is the one that ends a window before s.end.
type counter struct{}

func (counter) used(s *state, now int64) int64 {
	window := s.id.window()
	left := s.end - now
	if left <= window {
		return mulDivUp(s.count, left, window)
	}
	return s.count + mulDivUp(s.previous, left-window, window)
}

func (counter) freeAt(s *state, _, allowance int64) int64 {
	window := s.id.window()
	if allowance < s.count {
		return s.end - mulDivDown(allowance, window, s.count)
	}
	return s.end - window - mulDivDown(allowance-s.count, window, s.previous)
}

func (counter) charge(s *state, now, cost, _ int64) {
	if window := s.id.window(); s.end-now <= window {
		s.previous, s.count = s.count, 0
		s.end = now - now%window + 2*window
	}
	s.count += cost
}

func (a counter) chargeAt(s *state, now, cost, rate, _ int64) int64 {
	a.charge(s, now, cost, rate)
	return now
}

func (counter) countsUntil(s *state, place int64) int64 {
	return place - place%s.id.window() + 2*s.id.window()
}

func (counter) counted(s *state, now, _ int64) span {
	return span{first: now - now%s.id.window() - s.id.window(), last: now}
}

// weight returns how much of an amount that was charged at a place counted at
// a later time, in the same window or the next. It rounds down.
func (counter) weight(window, place, amount, at int64) int64 {
	if place >= at-at%window {
		return amount
	}
	return mulDivDown(amount, window-at%window, window)
}

func (a counter) refund(s *state, now, place, amount int64, _ *undo.Log) {
	if a.countsUntil(s, place) == s.end {
		s.count -= amount
	} else {
		s.previous -= amount
	}
	if s.count == 0 { // so the last window charged is the one before
		s.count, s.previous, s.end = s.previous, 0, s.end-s.id.window()
	}
	if s.count == 0 {
		s.end = now
	}
}

func (counter) encode(b []byte, s *state) []byte {
	return appendNumber(appendNumber(b, s.count), s.previous)
}

func (counter) decode(b []byte, i int, s *state) int {
	s.count, i = readNumber(b, i)
	s.previous, i = readNumber(b, i)
	return i
}

// mulDivDown returns a*b/c rounded down. The product of an amount and a window
// takes up to 85 bits; the result must fit in 63.
func mulDivDown(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	quotient, _ := bits.Div64(hi, lo, uint64(c))
	return int64(quotient)
}

// mulDivUp returns a*b/c rounded up, for b <= c.
func mulDivUp(a, b, c int64) int64 { return a - mulDivDown(a, c-b, c) }
