package limit

import (
	"math/bits"

	"rlserver/engine/internal/undo"
)

// bucket is a token bucket that holds Burst and refills by Max in each window.
//
// Worst case: the burst and one window's refill in one span of the window. It
// keeps four numbers.
//
// The state is what has been taken out, so it means the same under any limit.
// That drains at the rate of the last charge, or at any higher one that a call
// has named since. Parts of a token are kept exactly, in windowths, so there is
// no drift at any rate.
//
// Charges drain in the order in which they were made, so what is left of one is
// what is taken now, less all that came later. From its first charge with an ID
// on, a bucket keeps that order in a log, by number and not by time: each such
// charge has an even place, and those without share the odd places in between.
type bucket struct{}

// farFuture stands in for times that no clock will see. It is the largest
// integer that a client which reads them as floats still gets right.
const farFuture = 1<<53 - 1

// A drain is how a bucket's count falls.
type drain struct {
	since int64 // the time at which the count was right
	rate  int64 // tokens in a window
	part  int64 // windowths of a token that had drained by then
}

// drained returns the whole tokens, and the windowths, drained by now.
func (bucket) drained(s *state, now int64) (whole, part int64) {
	hi, lo := bits.Mul64(uint64(now-s.drain.since), uint64(s.drain.rate))
	lo, carry := bits.Add64(lo, uint64(s.drain.part), 0)
	quotient, remainder := bits.Div64(hi+carry, lo, uint64(s.id.window()))
	return int64(quotient), int64(remainder)
}

func (b bucket) used(s *state, now int64) int64 {
	whole, _ := b.drained(s, now)
	return s.count - whole
}

func (bucket) freeAt(s *state, _, allowance int64) int64 {
	// The windowths that have to drain, divided by the rate and rounded up.
	rate := uint64(s.drain.rate)
	hi, lo := bits.Mul64(uint64(s.count-allowance), uint64(s.id.window()))
	lo, borrow := bits.Sub64(lo, uint64(s.drain.part)+1, 0)
	if hi -= borrow; hi >= rate {
		return farFuture
	}
	wait, _ := bits.Div64(hi, lo, rate)
	return min(s.drain.since+int64(min(wait, farFuture))+1, farFuture)
}

func (b bucket) charge(s *state, now, cost, rate int64) {
	b.move(s, now, cost, rate)
	if s.mark != 0 {
		s.log.add(s.log.newest.at|1, cost)
	}
}

// move changes what has been taken, from now on at a new rate. A rate of zero,
// which only a forced charge can have, would never give anything back, and so
// leaves the rate as it was.
func (b bucket) move(s *state, now, delta, rate int64) {
	var whole, part int64
	lastRate := int64(1)
	if s.end != 0 {
		if s.mark != 0 {
			b.dropDrained(s, now)
		}
		whole, part = b.drained(s, now)
		lastRate = s.drain.rate
	}
	if rate == 0 {
		rate = lastRate
	}
	s.count += delta - whole
	s.drain = drain{now, rate, part}
	if s.end = now; s.count > 0 {
		s.end = b.freeAt(s, now, 0)
	}
}

// dropDrained removes the charges that have drained from the log. It does so
// only before the first change in a millisecond, as Set.UndoWith requires.
func (b bucket) dropDrained(s *state, now int64) {
	if s.drain.since < now {
		s.log.dropThrough(s.log.lastToDrop(b.used(s, now)-1) - 1)
	}
}

func (b bucket) chargeAt(s *state, now, cost, rate, serial int64) int64 {
	serial += serialStep
	if b.move(s, now, cost, rate); s.mark == 0 {
		s.mark = serial
		s.log.start(serial)
	}
	s.log.add(serial, cost)
	return serial
}

// behind returns the cost of the charges that came after the one at a place.
func (bucket) behind(s *state, place int64) int64 {
	if place >= s.log.newest.at {
		return 0
	}
	return s.log.costAfter(place)
}

func (b bucket) countsUntil(s *state, place int64) int64 {
	if s.mark == 0 || place < s.log.oldest().at {
		return 0
	}
	behind := b.behind(s, place)
	if behind >= s.count {
		return 0
	}
	return b.freeAt(s, 0, behind)
}

// refund gives back no more than has yet to drain: the rest was given back as it drained.
func (b bucket) refund(s *state, now, place, amount int64, back *undo.Log) {
	left := b.used(s, now) - b.behind(s, place)
	amount = min(amount, left)
	b.move(s, now, -amount, s.drain.rate)
	s.log.reduce(place, amount, back)
	if amount == left && s.count > 0 { // the part of a token that had drained was this charge's
		s.drain.part = 0
		s.end = b.freeAt(s, now, 0)
	}
}

func (b bucket) counted(s *state, now, _ int64) span {
	if s.mark == 0 {
		return span{}
	}
	used := b.used(s, now)
	first := s.log.lastToDrop(used - 1)
	return span{first, s.log.newest.at, used - b.behind(s, first)}
}

func (bucket) encode(b []byte, s *state) []byte {
	b = appendNumber(appendNumber(b, s.count), s.end-s.drain.since)
	return appendNumber(appendNumber(b, s.drain.rate), s.drain.part)
}

func (bucket) decode(b []byte, i int, s *state) int {
	s.count, i = readNumber(b, i)
	left, i := readNumber(b, i)
	s.drain.since = s.end - left
	s.drain.rate, i = readNumber(b, i)
	s.drain.part, i = readNumber(b, i)
	return i
}
