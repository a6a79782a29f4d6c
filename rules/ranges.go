package rules

import (
	"cmp"
	"slices"
)

// A rangeTable holds the address ranges of one family that follow one text. Two
// ranges are either apart or one inside the other, so the narrowest that holds an
// address is the last that starts at or below it, or one around that.
type rangeTable struct {
	starts []address // ascending, and of ranges that start together the widest first
	ranges []tableRange
}

type tableRange struct {
	rule   rank
	around int32 // the place of the narrowest range around this one, or -1
	bits   uint8
}

// rangeTables are a table for IPv4 and one for IPv6.
type rangeTables struct{ ipv4, ipv6 rangeTable }

func newRangeTables(entries []entry) (t rangeTables) {
	slices.SortFunc(entries, func(a, b entry) int {
		x, y := a.addresses, b.addresses
		return cmp.Or(y.start.below(x.start)-x.start.below(y.start), cmp.Compare(x.bits, y.bits), cmp.Compare(a.rule, b.rule))
	})
	for _, e := range entries {
		t.of(e.addresses).add(e.addresses, e.rule)
	}
	return t
}

func (t *rangeTables) of(r addressRange) *rangeTable {
	if r.ipv6 {
		return &t.ipv6
	}
	return &t.ipv4
}

// add takes ranges in the table's order. Of two spellings of one range, the first stays.
func (t *rangeTable) add(r addressRange, rule rank) {
	around := t.widen(len(t.ranges)-1, r)
	if around < 0 || t.ranges[around].bits < r.bits {
		t.starts = append(t.starts, r.start)
		t.ranges = append(t.ranges, tableRange{rule, int32(around), r.bits})
	}
}

// widen goes outwards from the range at i to the first that holds all of r. It
// returns its place, or -1.
func (t *rangeTable) widen(i int, r addressRange) int {
	for i >= 0 && (t.ranges[i].bits > r.bits || r.start.first(t.ranges[i].bits) != t.starts[i]) {
		i = int(t.ranges[i].around)
	}
	return i
}

// match returns the rule of the narrowest range that holds all of r.
func (t *rangeTable) match(r addressRange) rank {
	// The search has no branch to mispredict, and reads three places at a step, so
	// that their cache misses overlap.
	last, n := 0, len(t.starts)
	reached := func(i int) int { return 1 - r.start.below(t.starts[i]) }
	for ; n >= 4; n -= n / 4 * 3 {
		quarter := n / 4
		last += quarter * (reached(last+quarter) + reached(last+2*quarter) + reached(last+3*quarter))
	}
	for ; n > 1; n-- {
		last += reached(last + 1)
	}
	if last = t.widen(min(last, len(t.starts)-1), r); last < 0 {
		return noRule
	}
	return t.ranges[last].rule
}
