package limit

// Shift moves s to a steady clock that is ahead of its own by this many
// milliseconds, and that reads now. What has ended by then is dropped. Aligned and
// calendar windows move like any other; see [Set.Realign].
func (s *Set) Shift(by, now int64) {
	if s.dropEnded(now - by); by == 0 {
		return
	}
	// The states move last, since shiftOf looks at where they were.
	if s.tokens != nil {
		s.shiftTokens(by, now)
	}
	if s.annex.present {
		s.shiftAnnex(by, now)
	}
	for i := range s.states {
		if st := &s.states[i]; st.id.isLockout() && !st.id.shuts().numbersPlaces() {
			shift := s.shiftOf(st.id.shuts(), by, now)
			st.cause.first, st.cause.last = st.cause.first+shift, st.cause.last+shift
		}
	}
	for i := range s.states {
		st := &s.states[i]
		if st.id.kind() != Counter {
			st.shift(by)
			continue
		}
		used := counter{}.used(st, now-by)
		st.end += s.shiftOf(st.id, by, now)
		st.count += max(0, used-counter{}.used(st, now))
	}
}

// shiftOf returns how far the times in one limit move.
//
// A counter's windows are aligned to the steady clock, so it can only move by whole
// windows. It moves to the later boundary, and so counts for longer, unless its last
// window would then be one that has not begun. If it moves to the earlier one, its
// previous window weighs less, and Shift adds the difference to the current one.
func (s *Set) shiftOf(id stateID, by, now int64) int64 {
	if id.kind() != Counter {
		return by
	}
	window := id.window()
	earlier := by - (by%window+window)%window
	if st := s.find(id, now-by).state; st != nil && earlier != by && st.end+earlier-now <= window {
		return earlier + window
	}
	return earlier
}

// shifted leaves alone the times that stand for "never".
func shifted(t, by int64) int64 {
	if t >= farFuture {
		return t
	}
	return min(t+by, farFuture)
}

func (st *state) shift(by int64) {
	st.end, st.endSkewMs = shifted(st.end, by), st.endSkewMs+by
	switch st.id.kind() {
	case Sliding:
		st.log.tail.at, st.log.newest.at = st.log.tail.at+by, st.log.newest.at+by
		for i := 0; st.log.long != nil && i < st.log.long.Len(); i++ {
			st.log.long.At(i).at += by
		}
	case Bucket:
		st.drain.since += by
		st.end = bucket{}.freeAt(st, 0, 0)
	case Lease, waiting:
		st.holds.root.walk(func(n *node) { n.order += by }) // their order stays the same
	default:
	}
}

func (s *Set) shiftTokens(by, now int64) {
	t := s.tokens
	var shifts [maxTargets]int64
	for i, to := range t.targets {
		if !to.id.numbersPlaces() {
			shifts[i] = s.shiftOf(to.id, by, now)
		}
	}
	t.keepUntil += by
	t.rewrite(func(tok *token) bool {
		if tok.keepUntil += by; tok.actAt != 0 {
			tok.actAt += by
		}
		for i := range tok.charges {
			c := &tok.charges[i]
			if c.place == nowhere {
				continue
			}
			// A charge that has lapsed must not count again because its counter moves later.
			if shifts[c.target] > by && t.targets[c.target].id.kind() == Counter && s.countsUntil(*c, now-by) <= now-by {
				c.place -= t.targets[c.target].id.window()
			}
			c.place += shifts[c.target]
		}
		return true
	})
}

func (s *Set) shiftAnnex(by, now int64) {
	var a Assignment
	s.Assignment(now-by, -by, &a)
	s.setAssignment(&a)

	closed := keptEntries(s.annex.closed.entries, now-by)
	for i := range closed {
		closed[i].keepUntil += by
	}
	s.setClosed(closed)
}
