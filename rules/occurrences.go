package rules

import (
	"index/suffixarray"
	"slices"
)

// Scanning a key for the texts between stars costs its length for every star that
// it reaches. A long key can be made to reach thousands, so a search that has scanned
// maxScanned bytes indexes the key instead. Each text of each star then costs one
// look-up, whatever the key's length: see BenchmarkMatchNestedStars.
const maxScanned = 32 << 10

// occurrences finds texts in one key.
type occurrences struct {
	suffixes *suffixarray.Index
	starts   map[string][]int // ascending, for each text that was asked for and occurs
}

func newOccurrences(key []byte) *occurrences {
	return &occurrences{suffixarray.New(key), make(map[string][]int)}
}

// first returns the lowest offset, from an offset on, at which text occurs.
func (o *occurrences) first(text []byte, from int) (start int, found bool) {
	if len(text) == 0 {
		return from, true
	}
	starts, known := o.starts[string(text)]
	if !known {
		if starts = o.suffixes.Lookup(text, -1); len(starts) == 0 {
			return 0, false
		}
		slices.Sort(starts)
		o.starts[string(text)] = starts
	}
	i, _ := slices.BinarySearch(starts, from)
	if i == len(starts) {
		return 0, false
	}
	return starts[i], true
}

// lookUp tries each text at or below a node that occurs in the key, from an offset on.
// text is what leads to the node, and its spare capacity is scratch space.
func (s *search) lookUp(n *node, text []byte, from int) {
	text = append(text, s.text(n)...)
	start, found := s.occurrences.first(text, from)
	if !found {
		return
	}
	s.best = min(s.best, n.open)
	if n.star != 0 {
		s.afterStar(&s.stars[n.star], s.key[start+len(text):])
	}
	for i := range int32(n.childCount) {
		child := n.childStart + i
		s.lookUp(&s.nodes[child], append(text, s.labels[child]), start)
	}
}
