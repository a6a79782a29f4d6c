package limit

import (
	"slices"

	"rlserver/engine/internal/packed"
)

// A TokenCache holds the token that a call is working on. So the token is hashed,
// found, decoded and written once, however many of a key's limits the call is
// charged to. The zero value is ready, and one that is reused stops allocating.
//
// It belongs to one Set and one instant, until [Set.Flush].
type TokenCache struct {
	name     string // empty if it holds none
	place    packed.Place
	token    token
	changed  bool  // the targets count token's charges, which are yet to be written
	lapsesAt int64 // no later than when the new charges stop counting
}

// Flush writes any change to the token in c, and empties c. It must come between
// [Set.DecideWith] and any use of s but another such call.
func (s *Set) Flush(c *TokenCache) {
	if c.name != "" { // in two functions, so that this one is inlined
		s.flush(c)
	}
}

func (s *Set) flush(c *TokenCache) {
	if c.changed {
		s.tokens.write(&c.place, &c.token, s.back)
		s.tokens.noteDue(c.token.dueTimes(c.lapsesAt))
	}
	c.name, c.place, c.changed, c.lapsesAt = "", packed.Place{}, false, 0
}

// readToken puts the token with a name in c. s must have a table of tokens.
func (s *Set) readToken(c *TokenCache, name string, now int64) *token {
	if c.name != name {
		s.Flush(c)
		s.tokens.find(name, &c.place)
		c.name, c.token = name, s.remembered(&c.place, now, c.token.charges[:0])
	}
	return &c.token
}

// changeToken is readToken for a token that is about to be given a charge.
func (s *Set) changeToken(c *TokenCache, name string, now int64) *token {
	t := s.readToken(c, name, now)
	if c.changed {
		return t
	}
	forgotten := len(t.charges) == 0 && len(c.place.Value()) > 0
	if forgotten {
		s.tokens.put(&c.place, t, s.back)
	}
	if s.makeRoomFor(c.place.Key, now) || forgotten {
		s.tokens.byDigest.Find(c.place.Key, &c.place)
	}
	c.changed = true
	return t
}

// A repeat is what its token says of a call that may have been sent before.
// Until a time, such a call is answered as it was at first, and is not charged.
type repeat struct {
	until   int64
	actAt   int64 // any moment that the call was told to wait for
	refused bool  // it was forced, and did not fit
}

// repeatOf returns what the token of r says of it, on the limit of st, which may be nil.
func (s *Set) repeatOf(st *state, r *Request, now int64, cache *TokenCache) (again repeat) {
	if st == nil || s.tokens == nil || r.ID == "" {
		return again
	}
	t := s.readToken(cache, r.ID, now)
	for _, c := range t.charges {
		switch {
		case s.tokens.targets[c.target].id != st.id:
			continue
		case r.Deferred && c.cost == 0 && c.place == nowhere && !t.settled:
			again.until = max(again.until, min(st.end, t.keepUntil))
		default:
			again.until = max(again.until, s.countsUntil(c, now))
		}
		again.refused = c.misfit && r.needs() != 0
	}
	if !t.outlivesKeep() {
		again.until = min(again.until, t.keepUntil)
	}
	if r.Algorithm.canDelay() {
		again.actAt = t.actAt
	}
	return again
}

// decide reports whether it has decided r as a repeat of a call that fitted. Only a
// ban, or the wait that the call was first given, holds up such a call. But if its
// charge does not outlast the ban, then by the time that it can pass it is a new call.
func (again *repeat) decide(f *found, r *Request, now int64, d *Decision) bool {
	if again.refused || again.until <= max(now, f.banEnd) {
		return false
	}
	if d.wait(max(0, again.actAt-now), r); r.Shadow {
		d.Allowed, d.RetryAfterMs = true, 0
	}
	f.shut(0, now, d)
	return true
}

// refuse keeps the repeat of a call that did not fit from passing until it is a new call.
func (again *repeat) refuse(now int64, d *Decision) {
	if again.refused && now < again.until {
		d.refuseFor(again.until - now)
	}
}

// noteCharge adds the charge that r has just made, at a place in st, to its token.
// d is the decision on r.
func (s *Set) noteCharge(st *state, r *Request, place, now int64, d *Decision, cache *TokenCache) {
	to := newTarget(st.id, r)
	if r.Algorithm == Bucket {
		to.rateOrKeep = st.drain.rate
	}
	s.addToToken(to, r, place, now, d, cache)
	cache.lapsesAt = max(cache.lapsesAt, st.end)
}

// noteNoCharge lets the token of a call whose cost is zero, or deferred, be settled on a limit.
func (s *Set) noteNoCharge(id stateID, r *Request, now int64, d *Decision, cache *TokenCache) {
	s.openTokens()
	s.addToToken(newTarget(s.withUnit(id, r.Unit), r), r, nowhere, now, d, cache)
	cache.lapsesAt = max(cache.lapsesAt, now)
}

func newTarget(id stateID, r *Request) target {
	to := target{id: id, calendar: r.Calendar.settings(), rateOrKeep: r.Keep.Milliseconds()}
	if r.Algorithm == Bucket {
		to.rateOrKeep = r.Max
	}
	return to
}

// addToToken gives the token of r a charge. Any earlier charges of that token on
// the same limit no longer count, and the new one takes their place. The token's
// time runs from the moment at which its caller acts.
func (s *Set) addToToken(to target, r *Request, place, now int64, d *Decision, cache *TokenCache) {
	t := s.changeToken(cache, r.ID, now)
	target := s.tokens.setTarget(to)
	before := len(t.charges)
	if before > 0 {
		t.charges = slices.DeleteFunc(t.charges, func(old charge) bool { return old.target == target })
	}
	t.charges = append(t.charges, charge{target, place, r.Cost, !d.Allowed})
	s.tokens.targets[target].charges += int64(len(t.charges) - before)

	moment, keepMs := now, r.TTL.Milliseconds()
	if d.Allowed {
		moment += d.RetryAfterMs
	}
	if keepMs == 0 {
		keepMs, t.noTTL = graceMs, true
	}
	if r.Algorithm.canDelay() && !r.Shadow && r.needs() != 0 {
		t.actAt = flag(moment > now, moment)
	}
	t.keepUntil, t.settled = max(t.keepUntil, max(moment, now+r.MinDelay.Milliseconds())+keepMs), false
}
