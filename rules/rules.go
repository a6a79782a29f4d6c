// Package rules holds limits that are kept on the server: a file of plans, of
// patterns with their limits and of routes that give HTTP requests their keys, the
// matching of keys and requests to them, and reloading.
package rules

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"rlserver/internal/ascii"
)

// ErrNoRule is returned for a key that no rule matches.
var ErrNoRule = errors.New("no rule matches the key")

// MaxPlanNameBytes is the length of the longest name of a plan.
const MaxPlanNameBytes = 64

// Rules are the rules, plans and routes of one file. They never change, and are safe for
// concurrent use. Nothing that their methods return may be changed.
type Rules struct {
	version Version
	rules   []Rule  // by rank
	list    []*Rule // in order of pattern
	index   index

	plans      []*Plan          // in the file's order
	planByName map[string]*Plan // in lower case
	units      map[string]bool

	routes []*Route // in the file's order
}

// setRules takes the rules in the file's order.
func (rs *Rules) setRules(inFile []*Rule) {
	patterns, order := make([]pattern, len(inFile)), make([]int, len(inFile))
	for i, rule := range inFile {
		patterns[i], order[i] = parsePattern(rule.Pattern), i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(patterns[a].compare(&patterns[b]), cmp.Compare(a, b)) })

	rs.rules, rs.list = make([]Rule, len(inFile)), make([]*Rule, len(inFile))
	ranked := make([]*pattern, len(inFile))
	for at, i := range order {
		rs.rules[at] = Rule{Pattern: inFile[i].Pattern, Terms: inFile[i].Terms, line: inFile[i].line}
		rs.list[i], ranked[at] = &rs.rules[at], &patterns[i]
	}
	rs.index = newIndex(rs.rules, ranked)
	slices.SortStableFunc(rs.list, func(a, b *Rule) int {
		return strings.Compare(strings.TrimSuffix(a.Pattern, "*"), strings.TrimSuffix(b.Pattern, "*"))
	})
}

// All returns every rule, in order of pattern.
func (rs *Rules) All() []*Rule { return rs.list }

// Plans returns every plan, in the file's order.
func (rs *Rules) Plans() []*Plan { return rs.plans }

// Match returns the rule for a key, or nil. It allocates nothing, unless the key
// is long and reaches many stars; see maxScanned.
func (rs *Rules) Match(key []byte) *Rule { return rs.byRank(rs.index.match(key)) }

func (rs *Rules) byRank(r rank) *Rule {
	if r == noRule {
		return nil
	}
	return &rs.rules[r]
}

// Plan returns the plan of that name, in any letter case, or nil. It allocates nothing.
func (rs *Rules) Plan(name []byte) *Plan {
	var lower [MaxPlanNameBytes]byte
	if len(name) > len(lower) {
		return nil
	}
	return rs.planByName[string(ascii.AppendLower(lower[:0], name))]
}

// HasUnit reports whether any limit in the file counts that unit, which is in lower case.
func (rs *Rules) HasUnit(unit string) bool { return rs.units[unit] }

// inherit has rules that are not yet in use go on from the counts of old ones.
func (rs *Rules) inherit(old *Rules) {
	byPattern := old.byPattern()
	for _, rule := range rs.list {
		if before := byPattern[rule.Pattern]; before != nil {
			rule.past = &past{&before.counts, before.past.outcomes()}
		}
	}
}

func (rs *Rules) byPattern() map[string]*Rule {
	rules := make(map[string]*Rule, len(rs.list))
	for _, rule := range rs.list {
		rules[rule.Pattern] = rule
	}
	return rules
}
