package limit

import (
	"cmp"
	"slices"
)

// A Report is what counts on a key. Times are Unix milliseconds.
type Report struct {
	Limits []Usage
	// Leases are the first MaxReportedLeases to end. The two numbers are for all.
	Leases                []LeaseUsage
	Leased, LeasesEndAtMs int64
	// BannedUntilMs is zero with no ban, and Never for one that has no end.
	BannedUntilMs int64
	// Closed are the totals of the windows that have ended and are kept, oldest first.
	Closed []ClosedTotal
	Assignment
}

// MaxReportedLeases bounds the time that a Report takes.
const MaxReportedLeases = 100

// Usage is how much of one limit is used.
type Usage struct {
	// Limit has no Max, Burst or Lockout: those come with each call.
	Limit         Limit
	Used          int64
	ResetAtMs     int64
	LockedUntilMs int64 // zero if it is not locked out
	// StartMs and EndMs bound a Fixed limit's open window. They are zero if it has none.
	StartMs, EndMs int64
}

// A ClosedTotal is what a Fixed limit with a Keep had used when a window ended.
type ClosedTotal struct {
	// Limit is as in Usage. SameCount finds the Usage that it belongs with, if there is one.
	Limit          Limit
	StartMs, EndMs int64
	Used           int64
}

// LeaseUsage is one lease.
type LeaseUsage struct {
	Holder   string
	Cost     int64
	EndsAtMs int64
}

// Report describes s, with its times moved back by skewMs.
func (s *Set) Report(now, skewMs int64) (r Report) {
	s.Assignment(now, skewMs, &r.Assignment)
	closed := s.closedEntries(now)
	for _, e := range closed {
		total := ClosedTotal{e.stored.limit(), e.startMs, e.endMs, e.used}
		total.Limit.Unit = intern(e.unit)
		r.Closed = append(r.Closed, total)
	}
	slices.SortStableFunc(r.Closed, func(a, b ClosedTotal) int { return cmp.Compare(a.EndMs, b.EndMs) })
	for i := range s.states {
		switch st := &s.states[i]; {
		case now >= st.end, st.id.kind() == waiting:
		case st.id == banID && st.end == endless:
			r.BannedUntilMs = Never
		case st.id == banID:
			r.BannedUntilMs = st.end - skewMs
		case st.id == leasesID:
			r.Leased, r.LeasesEndAtMs = st.holds.costAfter(now), st.end-skewMs
			st.holds.root.reportLeases(&r, now, skewMs)
		case st.id.isLimit():
			r.Limits = append(r.Limits, s.usage(st.storedID(), closed, now, skewMs))
		case s.find(st.id.shuts(), now).state == nil:
			r.Limits = append(r.Limits, s.usage(st.storedID().shuts(), closed, now, skewMs))
		}
	}
	return r
}

func (s *Set) usage(stored stateID, closed []closedEntry, now, skewMs int64) Usage {
	id, _ := stored.split()
	u, found := Usage{Limit: s.limitOf(stored)}, s.find(id, now)
	if st := found.state; st != nil {
		u.Used, u.ResetAtMs = id.algorithm().used(st, now), st.end-skewMs
		if id.kind() == Fixed {
			window := s.entryOf(st, skewMs, closed)
			u.Limit.Keep, u.StartMs, u.EndMs = milliseconds(st.keepMs), window.startMs, window.endMs
		}
	}
	if found.lockoutEnd != 0 {
		u.LockedUntilMs = found.lockoutEnd - skewMs
	}
	u.ResetAtMs = max(u.ResetAtMs, u.LockedUntilMs)
	return u
}

// Used returns how much counts against a limit. It may be more than the limit allows.
func (s *Set) Used(l *Limit, now int64) int64 {
	switch st := s.find(s.idOf(l), now).state; {
	case st == nil:
		return 0
	case l.Algorithm == Lease:
		return st.holds.costAfter(now)
	default:
		return st.id.algorithm().used(st, now)
	}
}

func (n *node) reportLeases(r *Report, now, skewMs int64) {
	if n == nil || len(r.Leases) == MaxReportedLeases {
		return
	}
	if n.order > now {
		if n.left.reportLeases(r, now, skewMs); len(r.Leases) < MaxReportedLeases {
			r.Leases = append(r.Leases, LeaseUsage{n.name, n.cost, n.order - skewMs})
		}
	}
	n.right.reportLeases(r, now, skewMs)
}
