package limit

import (
	"cmp"
	"slices"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/packed"
)

// Format 1 differs from what this package keeps in two ways.
//
//   - A charge with a token was a hold in its limit's state, under the token's
//     own name. A sliding log left such charges out.
//   - Calendars that differed in day or zone had separate counts.
//
// Load keeps such a Set as it was, since more changes in format 1 may follow,
// and Save can write it back. It is upgraded when it is first used. Its tokens
// and logs are new then, so the next Save has all of them.

func (s *Set) needsUpgrade() bool {
	for i := range s.states {
		st := &s.states[i]
		if st.id.isLimit() && st.holds != nil || s.sameCountBefore(i) != nil {
			return true
		}
	}
	return false
}

func (s *Set) upgrade(now int64) {
	s.outdated = false
	s.dropEnded(now)
	// The holds of counts that are merged keep their places, since all get the same mark.
	const windowMark = serialStep
	s.openTokens().serial = windowMark
	for i := range s.states {
		st := &s.states[i]
		if st.id.kind() == Fixed {
			st.mark = windowMark
		}
		if !st.id.isLimit() || st.holds == nil {
			continue
		}
		switch st.id.kind() {
		case Sliding:
			s.upgradeSliding(st, now)
		case Bucket:
			s.upgradeBucket(st, now)
		case Counter:
			st.holds.root.walk(func(n *node) { s.adopt(st, n, n.order-2*st.id.window(), now) })
		default:
			st.holds.root.walk(func(n *node) { s.adopt(st, n, windowMark, now) })
		}
		st.holds = nil
	}
	s.tokens.mayLapse(now)
	s.mergeCalendars(now)
	s.closeTokens()
}

// adopt adds a hold to its token, if it still counts at its new place.
func (s *Set) adopt(st *state, n *node, place, now int64) {
	if now >= st.id.algorithm().countsUntil(st, place) {
		return
	}
	var inTable packed.Place
	s.tokens.find(n.name, &inTable)
	var buf [usualCharges]charge
	t := s.remembered(&inTable, now, buf[:0])
	target := s.tokens.setTarget(target{id: st.id, calendar: st.calendar, rateOrKeep: st.drain.rate})
	if i := slices.IndexFunc(t.charges, func(c charge) bool { return c.target == target }); i >= 0 {
		t.charges[i].cost += n.cost // it is in the merged count twice
	} else {
		t.charges = append(t.charges, charge{target: target, place: place, cost: n.cost})
	}
	t.keepUntil, t.noTTL = now+graceMs, true
	s.tokens.put(&inTable, &t, nil)
}

// upgradeSliding merges the holds, whose order is their end, into the log.
func (s *Set) upgradeSliding(st *state, now int64) {
	type entry struct{ at, cost int64 }
	var entries []entry
	for at, cost := range st.log.entries {
		entries = append(entries, entry{at, cost})
	}
	window := st.id.window()
	st.holds.root.walk(func(n *node) {
		entries = append(entries, entry{n.order - window, n.cost})
		s.adopt(st, n, n.order-window, now)
	})
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.cost == 0 || e.at+window <= now })
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.at, b.at) })
	st.end = 0
	for _, e := range entries {
		sliding{}.charge(st, e.at, e.cost, 0)
	}
}

// entries yields the time and cost of each entry.
func (l *log) entries(yield func(at, cost int64) bool) {
	var runs []run
	for i := 0; l.long != nil && i < l.long.Len(); i++ {
		runs = append(runs, l.long.run(i))
	}
	for _, r := range append(runs, l.tail) {
		for p, i := r.position, 0; i < len(r.coded); {
			next, after := p.next(r.coded, i)
			if !yield(p.at, next.before-p.before) {
				return
			}
			p, i = next, after
		}
	}
	yield(l.newest.at, l.total-l.newest.before)
}

// upgradeBucket makes a log of the holds, which are numbered in order. The state's
// previous was a running total of the charges with no token, and a hold's mark is
// that total when it was made.
func (s *Set) upgradeBucket(st *state, now int64) {
	st.mark = s.tokens.serial + serialStep
	st.log.start(st.mark)
	total := st.holds.first().mark
	addPlain := func(upTo int64) {
		if upTo != total {
			st.log.add(s.tokens.serial|1, upTo-total)
			total = upTo
		}
	}
	st.holds.root.walk(func(n *node) {
		addPlain(n.mark)
		s.tokens.serial += serialStep
		st.log.add(s.tokens.serial, n.cost)
	})
	addPlain(st.previous)
	st.previous = 0

	place := st.mark
	st.holds.root.walk(func(n *node) {
		s.adopt(st, n, place, now)
		place += serialStep
	})
}

// mergeCalendars makes one count of those that differ only in day or zone, and
// likewise one lockout. It has their sum and their latest end, so that nobody
// gets allowance back.
func (s *Set) mergeCalendars(now int64) {
	s.dropEnded(now)
	for i := range s.states {
		st, into := &s.states[i], s.sameCountBefore(i)
		if into == nil {
			continue
		}
		if into.count += st.count; st.end > into.end {
			into.end, into.calendar = st.end, st.calendar
		}
		st.end = now
	}
	s.dropEnded(now)
}

// sameCountBefore returns the first state with the ID of state i, unless that is itself.
func (s *Set) sameCountBefore(i int) *state {
	for j := range i {
		if s.states[j].id == s.states[i].id {
			return &s.states[j]
		}
	}
	return nil
}

// loadFormat1 reads how many of n chunks are new, the first chunk, and the new ones.
func (c *chunks) loadFormat1(r *codec.Reader, n int) {
	added := r.Below(n)
	kept := n - 1 - added
	if r.Err() != nil || kept > c.Len() || c.refunds.Len() > 0 {
		r.Fail()
		return
	}
	var first chunk
	first.set(readRun(r))
	c.DropFront(c.Len() - kept)
	c.PushFront(first)
	for i := 0; i < added && r.Err() == nil; i++ {
		c.push(readRun(r))
	}
	c.unsaved, c.noting = 0, true
}
