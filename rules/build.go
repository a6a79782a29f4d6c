package rules

import (
	"encoding/binary"
	"slices"
	"strings"
)

// An entry is a pattern on its way into a tree.
type entry struct {
	*pattern
	rule rank
	text string   // what this tree holds of it, in the order in which it is walked
	rest []string // its later texts
}

type builder struct{ index }

// newIndex takes rules and their patterns in order of rank.
func newIndex(rules []Rule, patterns []*pattern) index {
	var b builder
	b.stars, b.ranges, b.spelledRanges = make([]star, 1), make([]rangeTables, 1), make(map[string]rank)
	b.addNode(0)
	entries := make([]entry, len(patterns))
	for i, p := range patterns {
		entries[i] = entry{p, rank(i), p.texts[0], p.texts[1:]}
		if p.hasRange && len(p.texts) == 1 {
			b.spelledRanges[rules[i].Pattern] = rank(i)
		}
	}
	if b.tree(entries, false) != firstRoot {
		b.addNode(0) // an empty tree, for a file with only plans
	}
	return b.index
}

func (b *builder) addNode(label byte) int32 {
	b.nodes, b.labels = append(b.nodes, node{exact: noRule, open: noRule}), append(b.labels, label)
	return int32(len(b.nodes) - 1)
}

// tree returns the root of a new tree, or zero if there are no entries.
func (b *builder) tree(entries []entry, backwards bool) int32 {
	if len(entries) == 0 {
		return 0
	}
	if backwards {
		for i := range entries {
			entries[i].text = reversed(entries[i].text)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.text, b.text) })
	root := b.addNode(0)
	b.fill(root, entries, 0, backwards)
	return root
}

// fill makes a node of entries, which are sorted and agree in their first bytes.
func (b *builder) fill(at int32, entries []entry, agreed int, backwards bool) {
	first, last := entries[0].text, entries[len(entries)-1].text
	end := agreed
	for end < len(first) && first[end] == last[end] {
		end++
	}
	ending := 0
	for ending < len(entries) && len(entries[ending].text) == end {
		ending++
	}
	n := b.nodeFor(entries[:ending])
	text := first[agreed:end]
	if backwards {
		text = reversed(text) // as a key has it
	}
	b.setText(&n, text)
	n.childStart = int32(len(b.nodes))

	var starts []int // of each child's entries
	for i := ending; i < len(entries); i++ {
		if label := entries[i].text[end]; i == ending || label != entries[i-1].text[end] {
			starts = append(starts, i)
			b.addNode(label)
		}
	}
	n.childCount = uint16(len(starts))
	b.nodes[at], starts = n, append(starts, len(entries))
	for i := range int32(n.childCount) {
		b.fill(n.childStart+i, entries[starts[i]:starts[i+1]], end+1, backwards)
	}
}

// nodeFor returns a node that leads to what is left of entries whose text ends at it.
func (b *builder) nodeFor(entries []entry) node {
	n := node{exact: noRule, open: noRule}
	var ranges, middles, tails, rangeTails []entry
	for _, e := range entries {
		switch {
		case len(e.rest) == 0 && e.hasRange:
			ranges = append(ranges, e)
		case len(e.rest) == 0:
			n.exact = min(n.exact, e.rule)
		case len(e.rest) > 1:
			middles = append(middles, e.next())
		case e.hasRange:
			rangeTails = append(rangeTails, e.next())
		case e.rest[0] == "":
			n.open = min(n.open, e.rule)
		default:
			tails = append(tails, e.next())
		}
	}
	if len(ranges) > 0 {
		n.ranges, b.ranges = int32(len(b.ranges)), append(b.ranges, newRangeTables(ranges))
	}
	if s := (star{b.tree(middles, false), b.tree(tails, true), b.tree(rangeTails, true)}); s != (star{}) {
		n.star, b.stars = int32(len(b.stars)), append(b.stars, s)
	}
	return n
}

// next returns the entry for the text after the next star.
func (e entry) next() entry { return entry{e.pattern, e.rule, e.rest[0], e.rest[1:]} }

func (b *builder) setText(n *node, text string) {
	if n.textLen = uint16(len(text)); copy(n.short[:], text) < len(text) {
		binary.LittleEndian.PutUint64(n.short[:], uint64(len(b.texts)))
		b.texts = append(b.texts, text...)
	}
}

func reversed(text string) string {
	b := []byte(text)
	slices.Reverse(b)
	return string(b)
}
