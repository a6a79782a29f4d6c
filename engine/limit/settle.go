package limit

import (
	"cmp"
	"slices"

	"rlserver/engine/internal/packed"
)

// countsUntil returns when a charge stops counting, which may be before now.
func (s *Set) countsUntil(c charge, now int64) int64 {
	st := s.find(s.tokens.targets[c.target].id, now).state
	if st == nil || c.cost == 0 || c.place == nowhere {
		return 0
	}
	return st.id.algorithm().countsUntil(st, c.place)
}

// lapsesAt returns when the last of a token's charges stops counting.
func (s *Set) lapsesAt(t *token, now int64) (at int64) {
	for _, c := range t.charges {
		at = max(at, s.countsUntil(c, now))
	}
	return at
}

// remembered returns the token with a digest, with its charges in buf. It has
// none if it is unknown or forgotten, whether or not it is still in the table.
func (s *Set) remembered(k packed.Key, now int64, buf []charge) token {
	if encoded := s.tokens.byDigest.Get(k); len(encoded) > 0 {
		t := decodeToken(encoded, buf)
		if now < t.keepUntil || t.outlivesKeep() && now < s.lapsesAt(&t, now) {
			return t
		}
	}
	return token{charges: buf}
}

// repeatsUntil returns until when a call with this ID passes the limit of st,
// which may be nil, for nothing.
func (s *Set) repeatsUntil(st *state, id string, now int64) (until int64) {
	if st == nil || s.tokens == nil {
		return 0
	}
	var buf [usualCharges]charge
	t := s.remembered(s.tokens.digest(id), now, buf[:0])
	for _, c := range t.charges {
		if s.tokens.targets[c.target].id == st.id {
			until = max(until, s.countsUntil(c, now))
		}
	}
	if !t.outlivesKeep() {
		until = min(until, t.keepUntil)
	}
	return until
}

// chargeToken charges a request that has an ID. Any earlier charges of that
// token on this limit no longer count, and the new one takes their place.
func (s *Set) chargeToken(st *state, r *Request, now int64) {
	table := s.openTokens()
	k := table.digest(r.ID)
	s.makeRoomFor(k, now)
	var buf [usualCharges]charge
	t := s.remembered(k, now, buf[:0])

	to := target{id: st.id, calendar: r.Calendar.dayAndZone()}
	c := charge{place: s.chargeAt(st, now, r.Cost, r.Max), cost: r.Cost}
	if r.Algorithm == Bucket {
		to.rate = st.drain.rate
	}
	c.target = table.setTarget(to)
	t.charges = append(slices.DeleteFunc(t.charges, func(old charge) bool { return old.target == c.target }), c)

	keepMs := r.TTL.Milliseconds()
	if keepMs == 0 {
		keepMs, t.noTTL = graceMs, true
	}
	t.keepUntil, t.settled = max(t.keepUntil, now+keepMs), false
	table.put(k, &t, s.back)
	table.noteDue(t.dueTimes(st.end))
}

// chargeAt charges a cost that has a token, and returns its place.
func (s *Set) chargeAt(st *state, now, cost, rate int64) int64 {
	place := st.id.algorithm().chargeAt(st, now, cost, rate, s.tokens.serial)
	if st.id.numbersPlaces() {
		s.tokens.serial = place
	}
	s.changeCause(st.id, place, cost, now)
	return place
}

// A Settlement gives the true cost of the charge that was made with a token.
type Settlement struct {
	Token string
	// Cost may be more than was charged, even past the limit. Zero is a refund.
	Cost int64
	// Unit says which of the token's limits are settled: those with this unit, or with none.
	Unit string
}

// A Cost is an amount in a unit. The empty unit stands for the limits that have none.
type Cost struct {
	Unit   string
	Amount int64
}

// Validate reports what is wrong with a cost built in Go.
func (c Cost) Validate() error { return cmp.Or(ValidateUnit(c.Unit), checkAmount("cost", c.Amount)) }

// Validate reports what is wrong with a settlement built in Go.
func (t Settlement) Validate() error {
	if err := checkName(t.Token); err != nil {
		return invalid("token", []byte(t.Token), err)
	}
	return Cost{t.Unit, t.Cost}.Validate()
}

// Settle brings what a token has charged on each of its limits to the true cost.
// What is above is charged now, whether or not it fits. What is below is given
// back if it still counts, from the latest charge first.
//
// It reports whether the token was known, in which case s has changed, and
// whether any of its charges still counted or something was charged.
func (s *Set) Settle(to Settlement, now int64) (known, counted bool, err error) {
	if s.tokens == nil {
		return false, false, nil
	}
	k := s.tokens.digest(to.Token)
	var buf [usualCharges]charge
	t := s.remembered(k, now, buf[:0])
	if len(t.charges) == 0 {
		return false, false, nil
	}
	for _, c := range t.charges {
		if to.Cost > costOn(t.charges, c.target) && owesTooMuch(s.find(s.tokens.targets[c.target].id, now).state, now) {
			return false, false, errOwed
		}
	}

	counted = now < s.lapsesAt(&t, now)
	for target := range s.tokens.targets {
		if !slices.ContainsFunc(t.charges, func(c charge) bool { return c.target == target }) {
			continue
		}
		switch more := to.Cost - costOn(t.charges, target); {
		case more > 0:
			t.charges, counted = s.chargeMore(t.charges, target, more, now), true
		case more < 0:
			s.refund(t.charges, target, -more, now)
		}
	}
	if t.settled = true; t.noTTL {
		t.keepUntil = max(t.keepUntil, now+graceMs)
	}
	s.tokens.put(k, &t, s.back)
	s.tokens.noteDue(t.dueTimes(now))
	s.dropEnded(now)
	return true, counted, nil
}

// costOn returns the sum of the charges on one limit.
func costOn(charges []charge, target int) (cost int64) {
	for _, c := range charges {
		if c.target == target {
			cost += c.cost
		}
	}
	return cost
}

// maxChargesPerLimit bounds a token that is settled upwards again and again. Past
// it, the oldest charges go on counting but can no longer be given back.
const maxChargesPerLimit = 16

// chargeMore charges an amount on one limit, and adds that to a token's charges.
func (s *Set) chargeMore(charges []charge, target int, amount, now int64) []charge {
	to := s.tokens.targets[target]
	st := s.openLimit(to.id, to.calendar, now)
	if to.id.kind() == Bucket && st.end != 0 {
		to.rate = st.drain.rate
	}
	added := charge{target, s.chargeAt(st, now, amount, to.rate), amount}

	charges = slices.DeleteFunc(charges, func(c charge) bool { return c.target == target && c.cost == 0 })
	var indexes [maxChargesPerLimit]int
	own := indexes[:0]
	for i, c := range charges {
		if c.target == target {
			own = append(own, i)
		}
	}
	switch n := len(own); {
	case n > 0 && charges[own[n-1]].place == added.place:
		charges[own[n-1]].cost += amount
		return charges
	case n == maxChargesPerLimit:
		charges[own[0]] = charge{target, nowhere, charges[own[0]].cost + charges[own[1]].cost}
		charges = slices.Delete(charges, own[1], own[1]+1)
	}
	return append(charges, added)
}

// refund takes an amount off a token's charges on one limit.
func (s *Set) refund(charges []charge, target int, amount, now int64) {
	id := s.tokens.targets[target].id
	for i := len(charges) - 1; i >= 0 && amount > 0; i-- {
		c := &charges[i]
		if c.target != target || c.cost == 0 {
			continue
		}
		part := min(amount, c.cost)
		if now < s.countsUntil(*c, now) {
			id.algorithm().refund(s.find(id, now).state, now, c.place, part, s.back)
		}
		s.changeCause(id, c.place, -part, now)
		c.cost, amount = c.cost-part, amount-part
	}
}
