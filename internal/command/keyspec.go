package command

import (
	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// A keySpec says which arguments are keys.
type keySpec struct {
	first, last, step int  // a negative last counts from the end
	counted           bool // the argument before the first says how many there are
	// cut is set for a command made of parts that AND joins, each starting with a key. The
	// numbers above are then for the first key. It splits off the first part, and reports
	// whether AND follows it.
	cut func(words [][]byte) (part, rest [][]byte, more bool)
}

var (
	oneKey      = keySpec{first: 1, last: 1, step: 1}
	allKeys     = keySpec{first: 1, last: -1, step: 1}
	countedKeys = keySpec{first: 3, step: 1, counted: true}
	partKeys    = keySpec{first: 1, last: 1, step: 1, cut: limit.CutPart}
	subjectKeys = keySpec{first: 1, last: 1, step: 1, cut: cutSubject}
)

// append appends the keys in args, which have passed the arity check.
func (k *keySpec) append(keys []engine.Key, args [][]byte) []engine.Key {
	if k.cut != nil && len(args) > k.first+2 { // fewer words have no room for AND and a key
		for rest, more := args[k.first:], true; more && len(rest) > 0; _, rest, more = k.cut(rest) {
			keys = append(keys, engine.KeyOf(rest[0]))
		}
		return keys
	}
	for i, last := k.span(args); i <= last; i += k.step {
		keys = append(keys, engine.KeyOf(args[i]))
	}
	return keys
}

// cutSubject splits "key [PLAN name]" off some words. Without an AND, the rest is options.
func cutSubject(words [][]byte) (subject, rest [][]byte, more bool) {
	n := 1
	if len(words) > 1 && ascii.Is(words[1], "PLAN") {
		n = min(3, len(words))
	}
	if len(words) > n && ascii.Is(words[n], "AND") {
		return words[:n], words[n+1:], true
	}
	return words[:n], words[n:], false
}

// span returns the places of the first and last key. If there are none, last is before first.
func (k *keySpec) span(args [][]byte) (first, last int) {
	switch {
	case k.last > 0:
		return k.first, k.last
	case k.last < 0:
		return k.first, len(args) + k.last
	case k.counted:
		if n, err := parseCount(args[k.first-1]); err == nil && n <= int64(len(args)-k.first) {
			return k.first, k.first + int(n) - 1
		}
	}
	return 1, 0
}
