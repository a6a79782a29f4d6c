package limit

import "rlserver/engine/internal/undo"

// sliding counts a charge made at t until, and not at, t + window.
//
// It is exact: no span of the window ever holds more than the limit. It keeps
// a few bytes for each millisecond in which something was admitted.
type sliding struct{}

func (sliding) used(s *state, now int64) int64 { return s.log.costAfter(now - s.id.window()) }

func (sliding) freeAt(s *state, _, allowance int64) int64 {
	return s.log.lastToDrop(allowance) + s.id.window()
}

func (a sliding) charge(s *state, now, cost, _ int64) { a.chargeFor(s, now, now, cost) }

// chargeFor charges a cost for a moment that is now or later. The log stays in
// order, so while calls wait, no charge leaves it before the last of theirs.
func (sliding) chargeFor(s *state, now, moment, cost int64) {
	if s.end == 0 {
		s.log.start(moment)
	} else {
		s.log.dropThrough(now - s.id.window())
	}
	s.log.add(moment, cost)
	s.end = s.log.newest.at + s.id.window()
}

func (a sliding) chargeAt(s *state, now, cost, _, _ int64) int64 {
	a.chargeFor(s, now, now, cost)
	return s.log.newest.at
}

func (sliding) countsUntil(s *state, place int64) int64 { return place + s.id.window() }

func (a sliding) refund(s *state, now, place, amount int64, back *undo.Log) {
	s.log.reduce(place, amount, back)
	s.log.dropRefundedFuture(now, back)
	if s.end = now; s.log.total != s.log.oldest().before {
		s.end = max(now, a.freeAt(s, now, 0))
	}
}

func (sliding) counted(s *state, now, _ int64) span {
	return span{first: now - s.id.window() + 1, last: max(now, s.log.newest.at)}
}

func (sliding) encode(b []byte, s *state) []byte { return s.log.encode(b) }

func (sliding) decode(b []byte, i int, s *state) int {
	return s.log.decode(b, i, s.end-s.id.window())
}
