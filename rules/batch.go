package rules

import (
	"bytes"
	"runtime"
)

// MatchAtOnce is the most keys that a Batch holds.
const MatchAtOnce = 16

// manyRules is about where the index outgrows a processor's own cache.
const manyRules = 4096

// A Batch matches the keys of a pipeline before their calls run, which is faster
// than one at a time when there are many rules. The zero value is empty.
type Batch struct {
	rules    *Rules
	searches [MatchAtOnce]search
	count    int
	next     int // the search that Match expects to be asked for
}

// WorthBatching reports whether a Batch would be faster than Match. It may be called on nil.
func (rs *Rules) WorthBatching() bool { return rs != nil && len(rs.rules) >= manyRules }

// Reset empties b, for keys that will be matched to rs.
func (b *Batch) Reset(rs *Rules) {
	clear(b.searches[:b.count])
	b.rules, b.count, b.next = rs, 0, 0
}

// Add takes a key, unless b is full. The key must not change until the next Reset.
func (b *Batch) Add(key []byte) {
	if b.count < len(b.searches) {
		b.searches[b.count].start(&b.rules.index, key)
		b.count++
	}
}

// Run matches the keys that were added.
func (b *Batch) Run() {
	b.rules.index.matchAll(b.searches[:b.count])
	touched := 0
	for i := range b.searches[:b.count] {
		touched += b.rules.rules[min(int(b.searches[i].best), len(b.rules.rules)-1)].line
	}
	runtime.KeepAlive(touched) // the rules are in the cache when their calls run
}

// Match is rs.Match. It is quick for the keys that were run, if they are asked for
// in order. It may be called on nil.
func (b *Batch) Match(rs *Rules, key []byte) *Rule {
	if b == nil || b.rules != rs {
		return rs.Match(key)
	}
	for i := b.next; i < b.count; i++ {
		if s := &b.searches[i]; bytes.Equal(s.key, key) {
			b.next = i + 1
			return rs.byRank(s.best)
		}
	}
	return rs.Match(key)
}
