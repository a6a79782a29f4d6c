package limit

import (
	"slices"

	"rlserver/engine/internal/codec"
)

// A Fixed state with a keepMs keeps its key alive for that long after its end. The
// next change to the key moves its total to annex.closed, and until then a Report
// reads it from the state. So no call has to come when the window ends.
//
// A closed total is final. A cost that is settled later is charged to the window
// that is open then, and a refund of a charge in a closed window gives nothing back.

// maxClosed bounds the closed totals of a key whose callers keep changing its
// windows. Past it, the oldest go. Limits that stay the same never reach it.
const maxClosed = MaxPerKey * (MaxKeptWindows + 1)

// A closedEntry is a ClosedTotal as it is stored.
type closedEntry struct {
	keepUntil      int64   // on the steady clock
	stored         stateID // with no unit, whose number may be reused
	startMs, endMs int64   // by the wall clock, as it was when the window ended
	used           int64
	unit           []byte
}

func (e *closedEntry) encode(b []byte) []byte {
	return codec.AppendBytes(appendInts(b, e.keepUntil, int64(e.stored), e.endMs, e.endMs-e.startMs, e.used), e.unit)
}

// keptEntries returns the entries of a list that are still kept.
func keptEntries(b []byte, now int64) (entries []closedEntry) {
	for r := codec.NewReader(b); r.More(); {
		keepUntil, stored, endMs := r.Int(), stateID(r.Int()), r.Int()
		e := closedEntry{keepUntil, stored, endMs - r.Int(), endMs, r.Int(), r.Bytes()}
		if now < keepUntil {
			entries = append(entries, e)
		}
	}
	return entries
}

// keep makes the total of a Fixed state outlast its window. A charge with no Keep
// does not call it, and so cannot lose a total that an earlier one asked for.
func (s *Set) keep(st *state, keepMs int64) { st.keepMs, st.endSkewMs = keepMs, s.skewMs }

// hasTotal reports whether st has ended, and has a total that is still kept.
func (st *state) hasTotal(now int64) bool {
	return st.end <= now && now < st.end+st.keepMs && st.count > 0
}

// closedEntries returns the totals that are kept, with those that are still in states.
func (s *Set) closedEntries(now int64) []closedEntry {
	entries := keptEntries(s.annex.closed.entries, now)
	for i := range s.states {
		if st := &s.states[i]; st.hasTotal(now) {
			entries = append(entries, s.entryOf(st, st.endSkewMs, entries))
		}
	}
	return entries
}

// entryOf describes the window of a Fixed state. After a change of calendar, the
// first window starts no earlier than the last one ended.
func (s *Set) entryOf(st *state, skewMs int64, earlier []closedEntry) closedEntry {
	e := closedEntry{keepUntil: st.end + st.keepMs, stored: st.storedID() &^ idUnit, endMs: st.end - skewMs, used: st.count, unit: []byte(s.unitOf(st.id))}
	if st.id&idCalendar == 0 {
		e.startMs = e.endMs - st.id.window()
		return e
	}
	e.startMs = e.stored.calendar().start(e.endMs - 1)
	for _, before := range earlier {
		if id, _ := before.stored.split(); id == st.id&^idUnit && slices.Equal(before.unit, e.unit) && before.endMs < e.endMs {
			e.startMs = max(e.startMs, before.endMs)
		}
	}
	return e
}

// closeWindows moves the totals of the windows that have ended to the annex.
func (s *Set) closeWindows(now int64) {
	s.setClosed(s.closedEntries(now))
	for i := range s.states {
		if st := &s.states[i]; now >= st.end {
			st.keepMs = 0
		}
	}
}

func (s *Set) setClosed(entries []closedEntry) {
	var closed list
	for _, e := range entries[max(0, len(entries)-maxClosed):] {
		closed = list{e.encode(closed.entries), max(closed.end, e.keepUntil)}
	}
	s.annex.closed = closed
	s.annex.changed()
}
