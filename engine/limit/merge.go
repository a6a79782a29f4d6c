package limit

import (
	"cmp"
	"errors"
	"slices"
)

// mostMergedStates leaves a merged key few enough units to be restored in its turn.
const mostMergedStates = mostUnits - maxTargets

var errTooManyToMerge = errors.New("it has too many limits to be merged with the key that exists")

// Merge adds to s what an imported copy of the same key has and s lacks, and reports
// whether that changed s. Both must be on the same steady clock, and other must not
// be used afterwards.
//
// Each count is raised to that of other, if that is larger. A sum would be doubled
// by a second import. The plan, overrides, ban, lockouts, leases and closed totals
// of other are added where s has none. The tokens of s stay valid, since no charge
// of s moves. Those of other are dropped, and their charges go on counting.
func (s *Set) Merge(other *Set, now int64) (changed bool, err error) {
	if len(s.states)+len(other.states) > mostMergedStates {
		return false, errTooManyToMerge
	}
	changed = s.mergeAssignment(other, now)
	changed = s.mergeClosed(other, now) || changed
	for i := range other.states {
		if from := &other.states[i]; now < from.end {
			changed = s.mergeState(from, other.unitOf(from.id), now) || changed
		}
	}
	return changed, nil
}

func (s *Set) mergeState(from *state, unit string, now int64) (changed bool) {
	id := from.id&^idUnit | s.findUnit(unit)
	own := s.find(id, now).state
	switch id.kind() {
	case waiting: // the bucket's own count includes the calls in its queue
		return false
	case Lease:
		return s.mergeLeases(from.holds, now)
	case shut:
		if own == nil {
			st := s.open(s.withUnit(id, unit), now)
			st.end, st.calendar = from.end, from.calendar
		}
		return own == nil
	default:
	}

	missing := id.algorithm().used(from, now)
	if own != nil {
		missing -= id.algorithm().used(own, now)
	}
	if missing <= 0 {
		return false
	}
	s.open(s.withUnit(id, unit), now).raise(from, missing, now)
	s.tokens.mayLapse(now) // a fixed window may now end sooner
	return true
}

// raise brings a limit's state, which may be new, up to one that has used more by missing.
func (st *state) raise(from *state, missing, now int64) {
	switch st.id.kind() {
	case Fixed: // the window is the one in which most was used
		st.count, st.end, st.calendar = from.count, from.end, from.calendar
		if from.keepMs > st.keepMs {
			st.keepMs, st.endSkewMs = from.keepMs, from.endSkewMs
		}
	case Bucket:
		rate := from.drain.rate
		if st.end != 0 {
			rate = st.drain.rate
		}
		bucket{}.charge(st, now, missing, rate)
	case Counter:
		if from.end > st.end {
			counter{}.moveTo(st, from.end)
		} else {
			counter{}.moveTo(from, st.end)
		}
		st.count, st.previous = max(st.count, from.count), max(st.previous, from.previous)
	default:
		st.raiseLog(from, missing, now)
	}
}

// moveTo gives a counter an end that is its own, or one window later.
func (counter) moveTo(s *state, end int64) {
	if s.end != end {
		s.count, s.previous, s.end = 0, s.count, end
	}
}

type logEntry struct{ at, cost int64 }

// liveEntries returns the charges that count in a sliding window, oldest first.
func (st *state) liveEntries(now int64) (entries []logEntry) {
	if st.end == 0 {
		return nil
	}
	st.log.check(func(at, cost int64) {
		if cost > 0 && now < at+st.id.window() {
			entries = append(entries, logEntry{at, cost})
		}
	})
	return entries
}

// raiseLog adds the newest charges of another sliding window, up to a cost of missing.
// They keep their times, and so stop counting when they would have.
func (st *state) raiseLog(from *state, missing, now int64) {
	entries := st.liveEntries(now)
	for _, e := range slices.Backward(from.liveEntries(now)) {
		if e.cost = min(e.cost, missing); e.cost > 0 {
			entries, missing = append(entries, e), missing-e.cost
		}
	}
	slices.SortFunc(entries, func(a, b logEntry) int { return cmp.Compare(a.at, b.at) })
	st.log, st.end = log{}, 0
	for _, e := range entries {
		sliding{}.chargeFor(st, now, e.at, e.cost)
	}
}

func (s *Set) mergeLeases(from *holds, now int64) (changed bool) {
	from.root.walk(func(n *node) {
		own := s.find(leasesID, now).state
		if n.costAt(now) == 0 || own != nil && own.holds.get(n.name).costAt(now) > 0 {
			return
		}
		st := s.open(leasesID, now)
		s.putHold(st, n.name, n.hold)
		st.end, changed = st.holds.lastOrder(), true
	})
	return changed
}

func (s *Set) mergeAssignment(other *Set, now int64) (changed bool) {
	var own, from Assignment
	s.Assignment(now, 0, &own)
	other.Assignment(now, 0, &from)
	if len(own.Plan) == 0 && len(from.Plan) > 0 {
		own.Plan, own.PlanUntilMs, changed = from.Plan, from.PlanUntilMs, true
	}
	hadOverrides := len(own.Overrides) > 0
	for _, o := range from.Overrides {
		sameCount := func(mine Override) bool { return o.Limit.SameCount(&mine.Limit) }
		// As in Override, any later override ends one that lifts all limits.
		if hadOverrides && (o.Unlimited() || len(own.Overrides) >= MaxPerKey || slices.ContainsFunc(own.Overrides, sameCount)) {
			continue
		}
		own.Overrides, changed = append(own.Overrides, o), true
	}
	if changed {
		s.setAssignment(&own)
	}
	return changed
}

func (s *Set) mergeClosed(other *Set, now int64) (changed bool) {
	own := s.closedEntries(now)
	for _, e := range other.closedEntries(now) {
		i := slices.IndexFunc(own, func(mine closedEntry) bool {
			return mine.stored == e.stored && mine.endMs == e.endMs && slices.Equal(mine.unit, e.unit)
		})
		switch {
		case i < 0:
			own, changed = append(own, e), true
		case own[i].used < e.used:
			own[i].used, changed = e.used, true
		}
	}
	if changed {
		s.dropEnded(now) // own has the totals of the states that have ended, which must not be listed twice
		slices.SortStableFunc(own, func(a, b closedEntry) int { return cmp.Compare(a.endMs, b.endMs) })
		s.setClosed(own)
	}
	return changed
}
