package rules

import (
	"bytes"
	"encoding/binary"
	"math"
	"runtime"
)

// A rank is a rule's place in order of precedence. Of two rules that match a key,
// the lower wins, unless the other names the key exactly.
type rank int32

const noRule rank = math.MaxInt32

// An index finds the rule for a key. It is radix trees in a few flat arrays: with
// pointers, ten thousand rules cost six cache misses a call.
//
// The first tree has each pattern's text up to its first star, and is walked from
// the start of the key. At a star hang the trees of what may follow it. A text that
// ends its pattern is compared from the end of the key, so only a text between two
// stars is searched for. Its first occurrence leaves the most for the rest of the
// pattern, so no other is tried, and no star is reached twice for one key.
type index struct {
	nodes  []node // the children of each are side by side
	labels []byte // for each node, the byte that leads to it
	texts  []byte
	stars  []star
	ranges []rangeTables
	// spelledRanges are the patterns with a range and no star. Each is an exact key too.
	spelledRanges map[string]rank
}

// A node stands for its label and its text, after those of its ancestors. In its
// places in other arrays, zero means none.
type node struct {
	// short is the text, if it fits. Otherwise it holds the text's place in index.texts.
	short               [8]byte
	childStart          int32
	textLen, childCount uint16

	exact  rank  // of the pattern that ends here
	open   rank  // of the pattern that has only a star left
	star   int32 // for patterns that have a star and more
	ranges int32 // for patterns that have only a range left
}

// A star has the roots of three trees, each zero if it would be empty.
type star struct {
	middles    int32 // texts that another star follows
	tails      int32 // texts that end their patterns, backwards
	rangeTails int32 // texts that a range follows, backwards
}

const firstRoot = 1

func (x *index) text(n *node) []byte {
	if int(n.textLen) <= len(n.short) {
		return n.short[:n.textLen]
	}
	return x.texts[binary.LittleEndian.Uint64(n.short[:]):][:n.textLen]
}

// child returns the child that a byte leads to, or nil.
func (x *index) child(n *node, label byte) *node {
	if i := bytes.IndexByte(x.labels[n.childStart:][:n.childCount], label); i >= 0 {
		return &x.nodes[int(n.childStart)+i]
	}
	return nil
}

// skip returns what follows the node's text, if key starts with it.
func (x *index) skip(n *node, key []byte) (rest []byte, ok bool) {
	if n.textLen == 0 {
		return key, true
	}
	return bytes.CutPrefix(key, x.text(n))
}

// match returns the rule for a key, or noRule.
func (x *index) match(key []byte) rank {
	var s search
	for s.start(x, key); s.at != nil; {
		s.step()
	}
	return s.best
}

// matchAll runs searches a step at a time, side by side. With 100,000 rules each
// step misses the cache, and this way the misses overlap: see BenchmarkMatch.
func (x *index) matchAll(searches []search) {
	var running [MatchAtOnce]*search
	n := 0
	for i := range searches {
		running[n], n = &searches[i], n+1
	}
	for n > 0 {
		// No branch depends on these loads, so the processor starts them all at once.
		var touched int32
		for _, s := range running[:n] {
			touched += int32(x.labels[min(int(s.at.childStart), len(x.labels)-1)]) + x.nodes[x.stars[s.at.star].tails].star
		}
		runtime.KeepAlive(touched)
		left := 0
		for _, s := range running[:n] {
			if s.step(); s.at != nil {
				running[left], left = s, left+1
			}
		}
		n = left
	}
}

func (s *search) start(x *index, key []byte) {
	s.index, s.key, s.best, s.at, s.rest = x, key, noRule, &x.nodes[firstRoot], key
	s.lookedForAddress, s.addressLen, s.scanned, s.occurrences = false, 0, 0, nil
}

// step tries one node of the first tree, and moves to its child.
func (s *search) step() {
	n := s.at
	s.at = nil
	rest, ok := s.skip(n, s.rest)
	if !ok {
		return
	}
	if len(rest) == 0 && n.exact != noRule {
		s.best = n.exact
		return
	}
	s.best = min(s.best, n.open)
	if n.ranges != 0 {
		if exact := s.inRanges(n, rest); exact != noRule {
			s.best = exact
			return
		}
	}
	if n.star != 0 {
		s.afterStar(&s.stars[n.star], rest)
		if s.scanned > maxScanned && s.occurrences == nil { // the scan gave up
			s.occurrences = newOccurrences(s.key)
			s.afterStar(&s.stars[n.star], rest)
		}
	}
	if len(rest) > 0 {
		s.at, s.rest = s.child(n, rest[0]), rest[1:]
	}
}

// A search is the matching of one key.
type search struct {
	*index
	key  []byte
	best rank
	// at is the next node of the first tree, or nil at the end. rest is the key from there on.
	at   *node
	rest []byte

	// The address that the key ends with. It is looked for once, when a star leads to a range.
	lookedForAddress bool
	addressLen       int // zero if there is none
	address          addressRange

	scanned     int          // bytes of the key, at most, in search of texts between stars
	occurrences *occurrences // nil until scanned is past maxScanned
}

// inRanges tries the ranges that follow a node of the first tree. It returns the
// rule whose pattern is the key itself, or noRule.
func (s *search) inRanges(n *node, rest []byte) (exact rank) {
	r, ok := parseRange(rest)
	if !ok {
		return noRule
	}
	s.best = min(s.best, s.ranges[n.ranges].of(r).match(r))
	if bytes.IndexByte(rest, '/') >= 0 {
		if exact, ok := s.spelledRanges[string(s.key)]; ok {
			return exact
		}
	}
	return noRule
}

// afterStar tries all that may follow a star, which stands for the start of rest.
func (s *search) afterStar(at *star, rest []byte) {
	if at.tails != 0 {
		s.backwards(at.tails, rest)
	}
	if at.rangeTails != 0 && s.findAddress() && s.addressLen <= len(rest) {
		s.backwards(at.rangeTails, rest[:len(rest)-s.addressLen])
	}
	switch {
	case at.middles == 0:
	case s.occurrences == nil:
		s.scan(at.middles, rest)
	default:
		s.lookUp(&s.nodes[at.middles], make([]byte, 0, 32), len(s.key)-len(rest))
	}
}

func (s *search) findAddress() bool {
	if !s.lookedForAddress {
		s.lookedForAddress = true
		if start, r, ok := cutAddress(s.key); ok {
			s.addressLen, s.address = len(s.key)-start, r
		}
	}
	return s.addressLen > 0
}

// backwards tries each text of a tree that rest ends with.
func (s *search) backwards(root int32, rest []byte) {
	for n := &s.nodes[root]; n != nil; n, rest = s.child(n, rest[len(rest)-1]), rest[:len(rest)-1] {
		var ok bool
		if rest, ok = bytes.CutSuffix(rest, s.text(n)); !ok {
			return
		}
		s.best = min(s.best, n.exact)
		if n.ranges != 0 {
			s.best = min(s.best, s.ranges[n.ranges].of(s.address).match(s.address))
		}
		if len(rest) == 0 {
			return
		}
	}
}

// scan tries each text of a tree that occurs in rest. It gives up past maxScanned.
func (s *search) scan(root int32, rest []byte) {
	top := &s.nodes[root]
	s.scanned += len(rest)
	for start := 0; start < len(rest) && s.scanned <= maxScanned; start++ {
		skipped := bytes.Index(rest[start:], s.text(top))
		if skipped < 0 {
			return
		}
		start += skipped
		for n, after := top, rest[start:]; n != nil; n, after = s.child(n, after[0]), after[1:] {
			var ok bool
			if after, ok = s.skip(n, after); !ok {
				break
			}
			s.best = min(s.best, n.open)
			if n.star != 0 {
				s.scanned += start
				if bytes.Index(rest, rest[start:len(rest)-len(after)]) == start {
					s.afterStar(&s.stars[n.star], after)
				}
			}
			if len(after) == 0 {
				break
			}
		}
		if top.childCount == 0 {
			return // the only text has been found
		}
	}
}
