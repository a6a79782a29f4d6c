package limit

import (
	"cmp"
	"math/bits"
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
		if c.cost == 0 && !t.settled { // its whole cost is still to come
			at = max(at, t.keepUntil)
		}
	}
	return at
}

// remembered returns the token at a place, with its charges in buf. It has
// none if it is unknown or forgotten, whether or not it is still in the table.
func (s *Set) remembered(place *packed.Place, now int64, buf []charge) token {
	if encoded := place.Value(); len(encoded) > 0 {
		t := decodeToken(encoded, buf)
		if now < t.keepUntil || t.outlivesKeep() && now < s.lapsesAt(&t, now) {
			return t
		}
	}
	return token{charges: buf}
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

// Settle brings what a token has charged to the true cost, on each of its limits in
// one unit. What is above is charged now, whether or not it fits. What is below is
// given back if it still counts, from the latest charge first. The token counts as
// settled unless it has limits in another unit, whose costs may be yet to come.
//
// It reports whether the token was known, in which case s has changed, and
// whether any of those charges still counted or something was charged.
func (s *Set) Settle(to Settlement, now int64) (known, counted bool, err error) {
	return s.settle(to.Token, []Cost{{to.Unit, to.Cost}}, false, now)
}

// Finish is Settle for several units at once, and also releases the token's lease.
// The token counts as settled, and keeps what it has charged in other units. It
// reports whether the token was known or held a lease, in which case s has changed.
func (s *Set) Finish(token string, costs []Cost, now int64) (known bool, err error) {
	if known, _, err = s.settle(token, costs, true, now); err != nil {
		return false, err
	}
	return s.Release(token, now) || known, nil
}

func (s *Set) settle(name string, costs []Cost, final bool, now int64) (known, counted bool, err error) {
	if s.tokens == nil {
		return false, false, nil
	}
	var place packed.Place
	var buf [usualCharges]charge
	s.tokens.find(name, &place)
	t := s.remembered(&place, now, buf[:0])
	if len(t.charges) == 0 {
		return false, false, nil
	}

	var named uint64 // a bit for each of the token's targets that has a true cost
	var more [maxTargets]int64
	for _, cost := range costs {
		unit := s.findUnit(cost.Unit)
		for _, c := range t.charges {
			id := s.tokens.targets[c.target].id
			if id&idUnit != unit {
				continue
			}
			named, more[c.target] = named|1<<c.target, cost.Amount-costOn(t.charges, c.target)
			if more[c.target] > 0 && owesTooMuch(s.find(id, now).state, now) {
				return false, false, errOwed
			}
			counted = counted || now < s.countsUntil(c, now)
		}
	}
	for rest := named; rest != 0; rest &= rest - 1 {
		switch target := bits.TrailingZeros64(rest); {
		case more[target] > 0:
			before := len(t.charges)
			t.charges, counted = s.chargeMore(t.charges, target, more[target], now), true
			s.tokens.targets[target].charges += int64(len(t.charges) - before)
		case more[target] < 0:
			s.refund(t.charges, target, -more[target], now)
		}
	}

	t.settled = t.settled || final || !slices.ContainsFunc(t.charges, func(c charge) bool { return named>>c.target&1 == 0 })
	if t.noTTL {
		t.keepUntil = max(t.keepUntil, now+graceMs)
	}
	s.tokens.write(&place, &t, s.back)
	s.tokens.noteDue(t.dueTimes(now))
	s.dropEnded(now)
	return true, counted, nil
}

// Every target has a bit in a uint64.
const _ = uint(64 - maxTargets)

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
	switch {
	case to.id.kind() == Bucket && st.end != 0:
		to.rateOrKeep = st.drain.rate
	case to.id.kind() == Fixed && st.keepMs == 0:
		s.keep(st, to.rateOrKeep)
	}
	misfit := slices.ContainsFunc(charges, func(c charge) bool { return c.target == target && c.misfit })
	added := charge{target, s.chargeAt(st, now, amount, to.rateOrKeep), amount, misfit}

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
		charges[own[0]] = charge{target, nowhere, charges[own[0]].cost + charges[own[1]].cost, misfit}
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
			s.giveBack(s.find(id, now).state, c, part, now)
		}
		s.changeCause(id, c.place, -part, now)
		c.cost, amount = c.cost-part, amount-part
	}
}
