package limit

import (
	"math"

	"rlserver/engine/internal/packed"
)

// A token that is forgotten is gone for every call at once, since Set.remembered
// checks the time. This file frees its memory, and forgets tokens early
// where memory is short.

// An Urgency says which tokens a sweep removes. Each includes those before it.
type Urgency int

const (
	// Forgotten tokens are those whose time is over. Removing them changes no reply.
	Forgotten Urgency = iota
	// Settled tokens only keep a call that is sent again from being charged again.
	Settled
	// Lapsed tokens have no charge that counts, but a late cost may yet come.
	Lapsed

	// Urgencies is above them all, for the length of an array.
	Urgencies
)

// DueTimes holds, for each urgency, a time before which a sweep would remove nothing.
type DueTimes [Urgencies]int64

var neverDue = DueTimes{math.MaxInt64, math.MaxInt64, math.MaxInt64}

// dueTimes returns when each kind of sweep removes t, given when its charges stop counting.
func (t *token) dueTimes(lapsesAt int64) DueTimes {
	forgottenAt := t.keepUntil
	switch {
	case t.settled:
		return DueTimes{Forgotten: forgottenAt}
	case t.noTTL:
		forgottenAt = max(forgottenAt, lapsesAt)
	}
	return DueTimes{Forgotten: forgottenAt, Settled: forgottenAt, Lapsed: min(forgottenAt, lapsesAt)}
}

// A tokenSweep goes round the pages of a table. The zero value is due at once.
type tokenSweep struct {
	due     int64 // no token is due earlier
	page    int   // the next one; zero between rounds
	nextDue int64 // what due will be when this round is over
	again   bool  // this round may have missed tokens, so another follows at once
}

func (w *tokenSweep) note(due int64) { w.due, w.nextDue = min(w.due, due), min(w.nextDue, due) }

func (t *tokenTable) noteDue(due DueTimes) {
	for u := range t.sweeps {
		t.sweeps[u].note(due[u])
		t.newDue[u] = min(t.newDue[u], due[u])
	}
}

// mayLapse is called, on a table or on nil, when charges may stop counting sooner
// than the sweeps were told.
func (t *tokenTable) mayLapse(now int64) {
	if t != nil {
		t.noteDue(DueTimes{now, now, now})
	}
}

// tokensMovedBack is called when tokens have moved to an earlier page, where a
// round that is under way may miss them.
func (t *tokenTable) tokensMovedBack() {
	for u := range t.sweeps {
		t.sweeps[u].again = true
	}
}

// HasTokens reports whether s has any.
func (s *Set) HasTokens() bool { return s.tokens != nil }

// TakeDueTimes returns when the tokens that have changed since the last call are
// due. It is for a Set that HasTokens.
func (s *Set) TakeDueTimes() DueTimes {
	due := s.tokens.newDue
	s.tokens.newDue = neverDue
	return due
}

// SweepTokens removes the tokens of an urgency from the next few pages. It reports
// whether there were any, and whether the round of the pages has more to do. If
// not, no token is due before nextDue.
func (s *Set) SweepTokens(u Urgency, now int64) (changed, more bool, nextDue int64) {
	const pages = 16
	t := s.tokens
	if t == nil {
		return false, false, math.MaxInt64
	}
	w := &t.sweeps[u]
	if now < w.due {
		return false, false, w.due
	}
	if w.page == 0 {
		w.nextDue, w.again = math.MaxInt64, false
	}
	for end := w.page + pages; w.page < min(end, t.byDigest.Pages()); w.page++ {
		due, removed := s.sweepPage(w.page, u, now)
		w.nextDue, changed = min(w.nextDue, due), changed || removed
	}
	switch {
	case w.page < t.byDigest.Pages():
		more = true
	case w.again:
		more, w.page = true, 0
	default:
		w.due, w.page = w.nextDue, 0
	}
	s.closeTokens()
	return changed, more, w.due
}

// sweepPage removes the tokens of an urgency from a page, and returns when the
// first of the others is due.
func (s *Set) sweepPage(page int, u Urgency, now int64) (nextDue int64, removed bool) {
	nextDue = math.MaxInt64
	var buf [usualCharges]charge
	var keys [32]packed.Key
	due := keys[:0]
	for k, encoded := range s.tokens.byDigest.Entries(page) {
		head, _ := readNumber(encoded, 0)
		at := head >> headBits
		if u != Forgotten || at <= now { // or else keepUntil is bound enough
			t := decodeToken(encoded, buf[:0])
			at = t.dueTimes(s.lapsesAt(&t, now))[u]
		}
		if at <= now {
			due = append(due, k)
		} else {
			nextDue = min(nextDue, at)
		}
	}
	for _, k := range due {
		s.tokens.remove(k, s.back)
	}
	return nextDue, len(due) > 0
}

// makeRoomFor removes the forgotten tokens from the page in which a digest
// belongs, if that would otherwise grow. So a busy key needs no other sweeping.
// It reports whether there were any.
func (s *Set) makeRoomFor(k packed.Key, now int64) (removed bool) {
	m, w := &s.tokens.byDigest, &s.tokens.sweeps[Forgotten]
	switch {
	case now < w.due:
	case !m.Small():
		if page := m.PageOf(k); m.Crowded(page) {
			_, removed = s.sweepPage(page, Forgotten, now)
		}
	case mayHaveForgotten(m, now):
		w.due, removed = s.sweepPage(0, Forgotten, now)
	}
	return removed
}

// mayHaveForgotten reports whether a small table is worth sweeping. A record has no
// room for due times, but tokens mostly end in the order in which they came.
// Those that do not are found before they make the table large.
func mayHaveForgotten(m *packed.Map, now int64) bool {
	const largeEntry = 64
	if m.Empty() {
		return false
	}
	head, _ := readNumber(m.First(), 0)
	return head>>headBits <= now || len(m.Bytes()) > packed.MaxSmallBytes-largeEntry
}

// ForgetSettled removes a token at once, if it is settled. Its charges go on counting.
func (s *Set) ForgetSettled(id string, now int64) {
	if s.tokens == nil {
		return
	}
	var place packed.Place
	var buf [usualCharges]charge
	if s.tokens.find(id, &place); s.remembered(&place, now, buf[:0]).settled {
		s.tokens.put(&place, &token{}, s.back)
		s.closeTokens()
	}
}
