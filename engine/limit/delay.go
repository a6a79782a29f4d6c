package limit

import (
	"encoding/binary"
	"math/bits"

	"rlserver/engine/internal/undo"
)

// A call with a Delay is charged at once for a later moment, at which its caller
// acts. Moments are given out in order. Such a charge takes up room from now on, so
// a later call passes at once only if it fits beside all those that wait.
//
// A sliding log simply has entries in the future. A bucket goes into debt, and has
// a queue beside it: a state with a hold for each waiting call, in which order is
// the moment, cost is what the call added to the bucket, and mark is as markPart says.
//
// A bucket has these invariants while calls wait:
//  1. A charge does not start to drain before its moment. If the bucket would be
//     empty by then, the charge comes with padding that lasts exactly that long.
//  2. No refund breaks that, or the next call would be given a moment too close to
//     those already given out. So a waiter's own refund is held back until nobody
//     waits behind it, and any other is cut to what would be left at the last moment.

// canDelay reports whether calls can wait their turn on a limit with this algorithm.
func (a Algorithm) canDelay() bool { return a == Sliding || a == Bucket }

// lastMoment returns the latest moment that st, which may be nil, has given out.
// If no call waits, that is not after now.
func (s *Set) lastMoment(st *state, now int64) int64 {
	switch {
	case st == nil:
		return 0
	case st.id.kind() == Sliding:
		return st.log.newest.at
	}
	if queue := s.find(st.id.queue(), now).state; queue != nil {
		return queue.end
	}
	return 0
}

// delay amends d, which check has set, for a call that can wait.
func (s *Set) delay(st *state, r *Request, now int64, d *Decision) {
	untilRoom := d.RetryAfterMs
	wait := max(untilRoom, r.MinDelay.Milliseconds())
	if !r.Algorithm.canDelay() || untilRoom == Never || wait == 0 || r.needs() == 0 {
		return
	}
	// With no MinDelay, a call that finds room does not have to queue.
	if d.wait(max(wait, s.lastMoment(st, now)-now), r); !d.Allowed && r.MinDelay == 0 {
		d.RetryAfterMs = min(d.RetryAfterMs, untilRoom)
	}
}

// wait sets d to the decision on a call that may act after a wait, and no sooner.
func (d *Decision) wait(waitMs int64, r *Request) {
	d.Allowed, d.RetryAfterMs = true, waitMs
	if tooLong := waitMs - r.Delay.Milliseconds(); tooLong > 0 {
		d.Allowed, d.RetryAfterMs = false, tooLong
	}
}

// chargeWaiter charges a request that d allows after a wait, and brings d up to date.
func (s *Set) chargeWaiter(st *state, r *Request, now int64, d *Decision, cache *TokenCache) {
	id, moment := st.id, now+d.RetryAfterMs
	if r.ID != "" {
		s.openTokens()
	}
	place := s.chargeLater(st, r, now, moment)
	if st = s.find(id, now).state; r.ID != "" { // opening a queue may have moved it
		s.noteCharge(st, r, place, now, d, cache)
	}
	d.Remaining, d.ResetAtMs = max(0, r.capacity()-id.algorithm().used(st, now)), st.end
}

// chargeLater charges a request for a moment after now, and returns the charge's place.
func (s *Set) chargeLater(st *state, r *Request, now, moment int64) (place int64) {
	if r.Algorithm == Sliding {
		sliding{}.chargeFor(st, now, moment, r.Cost)
		if r.ID != "" {
			s.changeCause(st.id, moment, r.Cost, now)
		}
		return moment
	}

	bucket{}.move(st, now, 0, r.Max)
	padding, part := bucket{}.padding(st, moment, 0)
	waiter := hold{order: moment, cost: r.Cost + padding, mark: (part - st.drain.part) * markPart}
	st.drain.part = part
	var name string
	if r.ID != "" {
		place = s.chargeAt(st, now, waiter.cost, r.Max)
		name = waiterName(place, s.tokens.secret)
	} else {
		bucket{}.charge(st, now, waiter.cost, r.Max)
		if s.tokens != nil {
			place = s.tokens.serial
		}
		name = waiterName(place|1, uint64(moment))
	}

	queue := s.open(st.id.queue(), now)
	s.putHold(queue, name, waiter)
	s.dropEndedHolds(queue, now)
	queue.end = moment
	return place
}

// The mark of a call in a queue has a flag, and above it how far the padding moved drain.part.
const (
	markGivenUp = 1
	markPart    = 2
)

// waiterName puts waiters with the same moment in the order of their places. For
// a call with a token, tag is its table's secret: another table's places start again.
func waiterName(place int64, tag uint64) string {
	var name [16]byte
	binary.BigEndian.PutUint64(name[:], uint64(place))
	binary.BigEndian.PutUint64(name[8:], tag)
	return string(name[:])
}

// waiterPlace returns the place that waiterName was given.
func waiterPlace(name string) int64 { return int64(binary.BigEndian.Uint64([]byte(name))) }

// canPad reports whether the padding for a wait stays far from overflow.
func canPad(waitMs, rate, window int64) bool {
	hi, _ := bits.Mul64(uint64(waitMs), uint64(rate))
	return hi < uint64(window)/2 && mulDivDown(waitMs, rate, window) <= maxOwed
}

// padding returns the tokens to add to a bucket that has just been moved, and the
// new drain.part, for it to hold at least level at a later moment.
func (bucket) padding(s *state, moment, level int64) (tokens, part int64) {
	window := s.id.window()
	hi, lo := bits.Mul64(uint64(moment-s.drain.since), uint64(s.drain.rate))
	whole, rest := bits.Div64(hi, lo, uint64(window))
	count := level + int64(whole)
	if rest != 0 {
		count, part = count+1, window-int64(rest)
	}
	if count < s.count || count == s.count && part >= s.drain.part {
		return 0, s.drain.part
	}
	return count - s.count, part
}

// raisesRate reports whether r names a higher rate than that of st, which may be nil.
func (r *Request) raisesRate(st *state) bool {
	return r.Algorithm == Bucket && st != nil && r.Max > st.drain.rate
}

// RaiseRate gives a bucket the rate that r names, and reports whether that is higher
// than it had. [Set.Decide] does so for every call but a peek, even one that it refuses.
func (s *Set) RaiseRate(r *Request, now int64) bool {
	st := s.find(s.idOf(&r.Limit), now).state
	if !r.raisesRate(st) {
		return false
	}
	s.raiseRate(st, now, r.Max)
	return true
}

// raiseRate gives a bucket a higher rate. Calls that wait keep their moments, so
// the bucket must hold as much at the last of those as it would have.
func (s *Set) raiseRate(st *state, now, rate int64) {
	b, last := bucket{}, s.lastMoment(st, now)
	switch {
	case last <= now || last >= st.end:
		b.move(st, now, 0, rate)
	case canPad(last-now, rate, st.id.window()):
		level := b.used(st, last)
		b.move(st, now, 0, rate)
		padding, part := b.padding(st, last, level)
		st.drain.part = part
		b.charge(st, now, padding, rate)
	}
	s.tokens.mayLapse(now)
}

// giveBack refunds an amount of a charge that counts.
func (s *Set) giveBack(st *state, c *charge, amount, now int64) {
	var queue *state
	if st.id.kind() == Bucket {
		queue = s.find(st.id.queue(), now).state
	}
	if queue == nil || queue.end >= st.end {
		st.id.algorithm().refund(st, now, c.place, amount, s.back)
		return
	}

	name := waiterName(c.place, s.tokens.secret)
	waiter := queue.holds.get(name)
	if waiter.order > now && amount == c.cost {
		waiter.mark |= markGivenUp
		s.putHold(queue, name, waiter)
		s.dropGivenUp(st, queue, now)
		return
	}
	// Giving back what drains before the last moment would let a waiter's charge drain early.
	whole, part := bucket{}.drained(st, queue.end)
	leftThen := st.count - whole - min(part, 1) - bucket{}.behind(st, c.place)
	if amount = min(amount, leftThen); amount <= 0 {
		return
	}
	if (bucket{}).refund(st, now, c.place, amount, s.back); waiter.order > now {
		waiter.cost -= amount
		s.putHold(queue, name, waiter)
	}
}

// dropGivenUp takes the calls that have given up their places off the end of a
// queue, and gives the bucket back what they added.
func (s *Set) dropGivenUp(st, queue *state, now int64) {
	for b := (bucket{}); now < queue.end; queue.end = queue.holds.lastOrder() {
		last := queue.holds.last()
		place := waiterPlace(last.name)
		if last.mark&markGivenUp == 0 || last.name != waiterName(place, s.tokens.secret) {
			return
		}
		if now < st.end && now < b.countsUntil(st, place) {
			b.removeWaiter(st, now, place, last.hold, s.back)
		}
		s.putHold(queue, last.name, hold{})
	}
}

// removeWaiter takes out exactly what a waiter added, parts of a token included.
// The charges behind it stay whole, since they have not begun to drain.
func (b bucket) removeWaiter(s *state, now, place int64, waiter hold, back *undo.Log) {
	b.move(s, now, 0, s.drain.rate)
	window, behind := s.id.window(), b.behind(s, place)
	count, part := s.count-waiter.cost, s.drain.part-(waiter.mark-markGivenUp)/markPart
	switch {
	case part < 0:
		count, part = count+1, part+window
	case part >= window:
		count, part = count-1, part-window
	}
	if count <= behind {
		count, part = behind, 0
	}
	s.log.reduce(place, waiter.cost, back)
	s.drain.part = part
	b.move(s, now, count-s.count, s.drain.rate)
}
