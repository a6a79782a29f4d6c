package limiter

import (
	"fmt"
	"slices"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/rules"
)

// A chooser finds the limits of one key after another. Once its buffers have
// grown, it allocates nothing.
type chooser struct {
	// What choose found for the last key.
	own, shared []limit.Limit
	rule        *rules.Rule // nil unless they came from it
	plan        string      // empty unless own came from it

	selection

	assignment            limit.Assignment
	overridden, unchanged []limit.Limit // buffers for override
}

func (c *chooser) choose(in Scope, l *Limiter, s *Subject) error {
	if err := in.Tx.Assignment(s.Key, &c.assignment); err != nil {
		return err
	}
	c.own, c.shared, c.rule, c.plan = nil, nil, nil, ""
	var plan *rules.Plan
	if len(s.Plan) > 0 {
		var err error
		if plan, err = planNamed(in.Rules, s.Plan); err != nil {
			return err
		}
	} else if assigned := c.assignment.Plan; len(assigned) > 0 {
		if plan, _ = planNamed(in.Rules, assigned); plan == nil {
			l.Warnings.Warn("a key is assigned to a plan that the rules no longer have, so its rule applies",
				"plan", string(assigned), "key", string(s.Key.Name()))
		}
	}
	if plan == nil && in.Rules != nil {
		if c.rule = in.Matches.Match(in.Rules, s.Key.Name()); c.rule != nil {
			c.own, c.shared, plan = c.rule.Limits, c.rule.Shared, c.rule.Plan
		}
	}
	if plan != nil {
		c.own, c.plan = plan.Limits, plan.Name
	}
	switch {
	case len(c.assignment.Overrides) > 0:
		c.override()
	case plan != nil || c.rule != nil:
	case in.Rules == nil:
		return ErrNoRules
	default:
		return fmt.Errorf("%w %s", rules.ErrNoRule, ascii.Quote(s.Key.Name()))
	}
	return nil
}

func planNamed(inForce *rules.Rules, name []byte) (*rules.Plan, error) {
	if inForce == nil {
		return nil, ErrNoRules
	}
	if plan := inForce.Plan(name); plan != nil {
		return plan, nil
	}
	return nil, fmt.Errorf("%w %s", ErrNoPlan, ascii.Quote(name))
}

// override applies the key's overrides. One that is on the same count as a shared
// limit takes the key out of that count, unless the key has such a limit of its own.
func (c *chooser) override() {
	c.unchanged = c.unchanged[:0]
	for i := range c.shared {
		sameCount := func(l limit.Limit) bool { return l.SameCount(&c.shared[i]) }
		lifts := func(o limit.Override) bool {
			return o.Unlimited() || sameCount(o.Limit) && !slices.ContainsFunc(c.own, sameCount)
		}
		if !slices.ContainsFunc(c.assignment.Overrides, lifts) {
			c.unchanged = append(c.unchanged, c.shared[i])
		}
	}
	c.overridden = c.assignment.Apply(c.overridden[:0], c.own)
	c.own, c.shared = c.overridden, c.unchanged
}

// isPlain reports whether the last key has no shared count, lease or limit with a unit.
// Its limits can then be decided on the call as it came.
func (c *chooser) isPlain() bool {
	for i := range c.own {
		if l := &c.own[i]; l.Unit != "" || l.Algorithm == limit.Lease {
			return false
		}
	}
	return len(c.shared) == 0
}
