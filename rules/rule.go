package rules

import (
	"strings"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// The words that a rule has beside those of a limit.
const (
	wordUnlimited = "unlimited"
	wordPlan      = "plan"
	wordShared    = "shared"
)

// SharedKeyPrefix and a rule's pattern name the key that holds the rule's shared counts.
const SharedKeyPrefix = "__shared__:"

// A Plan is a named list of limits.
type Plan struct {
	// Name is as the file spells it.
	Name string
	// Limits apply together. With none, the plan is "unlimited".
	Limits []limit.Limit
}

// Lines returns the plan's limits as a file spells them.
func (p *Plan) Lines() []string { return (&Terms{Limits: p.Limits}).Lines() }

// Terms are what a rule asks of a key. All their limits apply together. With
// none of either kind, the rule is "unlimited".
type Terms struct {
	// Limits are counted for each key apart. If there is a Plan, they are the plan's.
	Limits []limit.Limit
	// Plan is the plan that the rule names, or nil.
	Plan *Plan
	// Shared are counted once for all the rule's keys, on the key named SharedKey.
	Shared    []limit.Limit
	SharedKey []byte
}

// Lines returns the terms as a file spells them.
func (t *Terms) Lines() (lines []string) {
	if t.Plan != nil {
		lines = append(lines, wordPlan+" "+t.Plan.Name)
	} else {
		for i := range t.Limits {
			lines = append(lines, strings.Join(t.Limits[i].Words(), " "))
		}
	}
	for i := range t.Shared {
		lines = append(lines, strings.Join(append(t.Shared[i].Words(), wordShared), " "))
	}
	if len(lines) == 0 {
		return []string{wordUnlimited}
	}
	return lines
}

// A Rule is the terms for the keys that match a pattern.
//
// It fills one cache line, and rules that say the same thing point to one Terms,
// so a call under one rule of many misses the cache only once here.
type Rule struct {
	// Pattern is as the file spells it.
	Pattern string
	*Terms

	counts engine.Counter
	past   *past // nil for a pattern that is new in this version of the file
	line   int   // in the file
}

// past is what a pattern decided under earlier versions of the file.
type past struct {
	previous *engine.Counter // in the version before this one, where a call may still be under way
	earlier  engine.Outcomes
}

func (p *past) outcomes() engine.Outcomes {
	if p == nil {
		return engine.Outcomes{}
	}
	o := p.previous.Outcomes()
	o.Add(p.earlier)
	return o
}

// Line returns the number of the rule's line in its file.
func (r *Rule) Line() int { return r.line }

// Count records a verdict under the rule. If tx is taken back, so is the record.
// A peek is not to be counted.
func (r *Rule) Count(tx *engine.Tx, verdict *limit.Decision) { tx.Count(&r.counts, verdict) }

// Outcomes returns what the rule has decided since its pattern first appeared.
func (r *Rule) Outcomes() engine.Outcomes {
	o := r.counts.Outcomes()
	o.Add(r.past.outcomes())
	return o
}
