package acl

import "slices"

// fewPatterns is the most that are quicker to try in turn than to look up; see BenchmarkCheck.
const fewPatterns = 16

// An index finds the patterns that may match a name, so that a user with a thousand
// of them pays little more than a user with one.
type index struct {
	few patterns // all of them, if they are few

	// Otherwise they are kept by their prefixes, whose distinct lengths are in rising order.
	byPrefix map[string]patterns
	lengths  []int
}

func newIndex(ps patterns) index {
	if len(ps) <= fewPatterns {
		return index{few: ps}
	}
	x := index{byPrefix: make(map[string]patterns)}
	for _, p := range ps {
		x.byPrefix[string(p.prefix)] = append(x.byPrefix[string(p.prefix)], p)
		x.lengths = append(x.lengths, len(p.prefix))
	}
	slices.Sort(x.lengths)
	x.lengths = slices.Compact(x.lengths)
	return x
}

// allow gives the answer of patterns.allow.
func (x *index) allow(name []byte, needed access) bool {
	for _, length := range x.lengths {
		if length <= len(name) && x.byPrefix[string(name[:length])].allow(name, needed) {
			return true
		}
	}
	return x.few.allow(name, needed)
}

// KeyFilter returns User.Sees for the user that has these KeyPatterns.
func KeyFilter(globs [][]byte) func(key []byte) bool {
	ps := make(patterns, len(globs))
	for i, text := range globs {
		ps[i] = newPattern(string(text), read)
	}
	x := newIndex(ps)
	return func(key []byte) bool { return x.allow(key, read) }
}
