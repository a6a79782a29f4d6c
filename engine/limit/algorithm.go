package limit

import (
	"sort"
	"strings"

	"rlserver/engine/internal/undo"
)

// An Algorithm is a way of counting charges against a limit.
type Algorithm uint8

// The algorithms. Their numbers are part of the stored form of a [Set], so a
// new one goes last.
const (
	// Lease holds the cost until it is released, or for Window at most. The holder
	// is the request's ID. All the leases on a key are one count; see [Set.Acquire].
	Lease Algorithm = iota + 1
	// Sliding keeps an exact log of charges.
	Sliding
	// Fixed keeps one count, which resets when its window ends.
	Fixed
	// Counter blends the counts of two neighbouring windows.
	Counter
	// Bucket is a token bucket, which refills at an even pace.
	Bucket

	// EndOfAlgorithms is above them all, for the length of an array.
	EndOfAlgorithms

	// waiting is the kind of the queue beside a bucket; see delay.go.
	waiting Algorithm = idAlgorithm - 3
	// annexSection is no state. In the stored form, a key's annex follows it.
	annexSection Algorithm = idAlgorithm - 2
	// tokenSection is no state. In the stored form, a key's tokens follow it.
	tokenSection Algorithm = idAlgorithm - 1
	// shut is the kind of a lockout or a ban, which have only an end.
	shut Algorithm = idAlgorithm
)

// algorithms has the name, implementation and options of each Algorithm.
var algorithms = [shut + 1]struct {
	name string
	algorithm
	ownOptions option
}{
	0:       {name: "unlimited"},
	Lease:   {name: "lease"},
	Sliding: {"sliding", sliding{}, 0},
	Fixed:   {"fixed", fixed{}, optAligned | calendarOptions | optKeep},
	Counter: {"counter", counter{}, 0},
	Bucket:  {"bucket", bucket{}, optBurst},
}

// String returns the algorithm's name, in lower case.
func (a Algorithm) String() string { return algorithms[a].name }

// isLimit reports whether a counts charges over time, as all but Lease do.
func (a Algorithm) isLimit() bool { return Lease < a && a < EndOfAlgorithms }

// options returns those that a limit of this algorithm takes.
func (a Algorithm) options() option {
	if a == Lease {
		return 0
	}
	return optLockout | optShadow | optUnit | algorithms[a].ownOptions
}

// AlgorithmNames returns the words that ParseAlgorithm takes, in capitals.
func AlgorithmNames() (names []string) {
	for a := Lease + 1; a.isLimit(); a++ {
		names = append(names, strings.ToUpper(a.String()))
	}
	return names
}

// An algorithm answers questions about a state and makes changes to it.
// Decisions are derived from these in [Set.Decide], and nowhere else.
//
// All but charge and chargeAt see only live states, those with now < s.end.
type algorithm interface {
	// used returns how much counts against the limit at now, rounded up.
	// Without charges it never rises.
	used(s *state, now int64) int64
	// freeAt returns the first time at which used, now above allowance, is at
	// most allowance.
	freeAt(s *state, now, allowance int64) int64
	// charge adds a positive cost, under a limit whose Max is rate, and moves
	// s.end. A new state has end zero.
	charge(s *state, now, cost, rate int64)

	// chargeAt is charge for a cost that has a token. It returns the charge's
	// place, by which the next two find it. For Sliding and Counter that is the
	// time. For Fixed and Bucket it is a serial number. serial is the key's
	// latest, and they return either that or the next.
	chargeAt(s *state, now, cost, rate, serial int64) (place int64)
	// countsUntil returns when the charge at a place stops counting, or has.
	countsUntil(s *state, place int64) int64
	// refund gives back up to amount of the charge at a place, which counts.
	refund(s *state, now, place, amount int64, back *undo.Log)
	// counted returns the places of the charges that count at now.
	counted(s *state, now, serial int64) span

	// encode appends what the algorithm keeps in s; decode reads it back from
	// b[i:] and returns the offset after it.
	encode(b []byte, s *state) []byte
	decode(b []byte, i int, s *state) int
}

// serialStep keeps serial numbers even. A bucket uses the odd places in between.
const serialStep = 2

// firstTime returns the first time after now at which ok holds. It must hold at
// end, and at every time after one at which it does.
func firstTime(now, end int64, ok func(t int64) bool) int64 {
	return now + int64(sort.Search(int(end-now), func(wait int) bool { return ok(now + int64(wait)) }))
}
