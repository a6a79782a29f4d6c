package limit

import (
	"slices"

	"rlserver/engine/internal/codec"
)

// An annex is what a key holds beside its counts and tokens. Most keys have none.
//
// Its lists change seldom, so they stay encoded: a decision copies them without
// reading them. Their bytes are never written, only replaced. So they may be views
// of a key's record, and a copy of the struct is enough to undo a change.
type annex struct {
	present bool // it may be non-empty
	saved   bool // the last Save or Load had these lists

	units      []byte // see unit.go
	assignment list   // see assignment.go
	closed     list   // see closed.go
}

// A list is encoded entries, each with an end.
type list struct {
	entries []byte
	end     int64 // the latest, or zero if there are no entries
}

// maxShortAnnexBytes is the most that the lists of a Short set take.
const maxShortAnnexBytes = 512

func (a *annex) size() int { return len(a.units) + len(a.assignment.entries) + len(a.closed.entries) }

// changed is called after any list is replaced.
func (a *annex) changed() { a.present, a.saved = a.size() > 0, false }

func (a *annex) dropEnded(now int64) {
	for _, l := range [...]*list{&a.assignment, &a.closed} {
		if l.end != 0 && now >= l.end {
			*l = list{}
			a.changed()
		}
	}
}

// clone returns an annex that does not refer to a key's record.
func (a *annex) clone() annex {
	c := *a
	c.units, c.assignment.entries, c.closed.entries = slices.Clone(a.units), slices.Clone(a.assignment.entries), slices.Clone(a.closed.entries)
	return c
}

// encode appends the lists, with the assignment first, where ReadAssignment finds
// it. Their ends are written as distances from end.
func (a *annex) encode(b []byte, end int64) []byte {
	for _, l := range [...]*list{&a.assignment, &a.closed} {
		if b = codec.AppendBytes(b, l.entries); len(l.entries) > 0 {
			b = appendNumber(b, end-l.end)
		}
	}
	return codec.AppendBytes(b, a.units)
}

// decode reads what encode wrote at b[i:], and returns the offset after it.
func (a *annex) decode(b []byte, i int, end int64) int {
	i = a.closed.decode(b, a.assignment.decode(b, i, end), end)
	a.units, i = readBytes(b, i)
	a.present = true
	return i
}

func (l *list) decode(b []byte, i int, end int64) int {
	if l.entries, i = readBytes(b, i); len(l.entries) > 0 {
		var early int64
		early, i = readNumber(b, i)
		l.end = end - early
	}
	return i
}

// save appends the lists, unless a copy made at the last save has them.
func (a *annex) save(b []byte, whole bool) []byte {
	whole, a.saved = whole || !a.saved, true
	if b = codec.AppendBool(b, whole); !whole {
		return b
	}
	b = codec.AppendInt(codec.AppendBytes(b, a.assignment.entries), a.assignment.end)
	b = codec.AppendInt(codec.AppendBytes(b, a.closed.entries), a.closed.end)
	return codec.AppendBytes(b, a.units)
}

func (a *annex) load(r *codec.Reader) {
	if r.Bool() {
		a.assignment, a.closed, a.units = list{r.Bytes(), r.Int()}, list{r.Bytes(), r.Int()}, r.Bytes()
		*a = a.clone()
	}
	a.present, a.saved = true, true
}
