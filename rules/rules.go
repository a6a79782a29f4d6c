// Package rules holds limits that are kept on the server: a file of patterns
// and their limits, and its reloading.
package rules

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// ErrNoRule is returned for a key that no rule matches.
var ErrNoRule = errors.New("no rule matches the key")

// A Rule is the limits on the keys that match a pattern.
type Rule struct {
	// Pattern is an exact key, or a prefix and a "*".
	Pattern string
	// Limits apply together. With none, the rule is "unlimited".
	Limits []limit.Limit

	counts *counts
	// What the pattern decided in the file before this one, where a call may
	// still be under way; and in those before that.
	previous *counts
	earlier  engine.Outcomes
}

type counts struct{ admitted, refused, wouldRefuse atomic.Int64 }

func (c *counts) addTo(o engine.Outcomes) engine.Outcomes {
	if c != nil {
		o.Add(engine.Outcomes{Admitted: c.admitted.Load(), Refused: c.refused.Load(), WouldRefuse: c.wouldRefuse.Load()})
	}
	return o
}

// Lines returns the rule's limits as a file spells them.
func (r *Rule) Lines() []string {
	if len(r.Limits) == 0 {
		return []string{unlimited}
	}
	var lines []string
	for i := range r.Limits {
		lines = append(lines, strings.Join(r.Limits[i].Words(), " "))
	}
	return lines
}

// Outcomes returns what the rule has decided since its pattern first appeared.
func (r *Rule) Outcomes() engine.Outcomes { return r.counts.addTo(r.previous.addTo(r.earlier)) }

// Rules are the rules of one file. They never change, and are safe for concurrent use.
type Rules struct {
	list []*Rule // by the text before any "*"
	tree tree

	// What a call needs of a rule is also here, by its place in list, and packed
	// to stay in the cache. Most rules are one of a few plans.
	counts []counts
	planOf []int32
	plans  [][]limit.Limit
}

func newRules(list []*Rule) *Rules {
	slices.SortStableFunc(list, func(a, b *Rule) int { return strings.Compare(a.text(), b.text()) })
	rs := &Rules{list: list, tree: newTree(list), counts: make([]counts, len(list))}
	planByLines := make(map[string]int32)
	for i, rule := range list {
		lines := strings.Join(rule.Lines(), "\n")
		if _, known := planByLines[lines]; !known {
			planByLines[lines], rs.plans = int32(len(rs.plans)), append(rs.plans, rule.Limits)
		}
		rule.counts, rs.planOf = &rs.counts[i], append(rs.planOf, planByLines[lines])
	}
	return rs
}

// All returns every rule, in order of pattern. The slice must not be changed.
func (rs *Rules) All() []*Rule { return rs.list }

// Match returns the rule for a key, or nil: the one that names it exactly, or
// else the longest prefix. Its time depends on the key, not on the number of rules.
func (rs *Rules) Match(key []byte) *Rule {
	if i := rs.tree.match(key); i != noRule {
		return rs.list[i]
	}
	return nil
}

// inherit has rules that are not yet in use go on from the counts of old ones.
func (rs *Rules) inherit(old *Rules) {
	byPattern := make(map[string]*Rule, len(old.list))
	for _, rule := range old.list {
		byPattern[rule.Pattern] = rule
	}
	for _, rule := range rs.list {
		if before := byPattern[rule.Pattern]; before != nil {
			rule.previous, rule.earlier = before.counts, before.previous.addTo(before.earlier)
		}
	}
}

// Check decides on a call by the rule for its key, whose lock tx must hold. Of
// call it uses only the options that belong to a call.
func (rs *Rules) Check(tx *engine.Tx, k engine.Key, call *limit.Request, d *limit.Decision) error {
	i := rs.tree.match(k.Name())
	if i == noRule {
		return ErrNoRule
	}
	if err := tx.DecideUnder(k, rs.plans[rs.planOf[i]], call, d); err != nil || call.Peek {
		return err
	}
	counter := &rs.counts[i].admitted
	switch {
	case !d.Allowed:
		counter = &rs.counts[i].refused
	case d.WouldRefuse:
		counter = &rs.counts[i].wouldRefuse
	}
	tx.Count(counter)
	return nil
}
