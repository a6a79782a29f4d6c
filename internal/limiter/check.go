package limiter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/rules"
)

// MaxKeys is the most keys that a Check or a Finish can name.
const MaxKeys = engine.MaxParts

// ErrTooManyKeys is returned for more than MaxKeys.
var ErrTooManyKeys = fmt.Errorf("one call can name at most %d keys", MaxKeys)

var (
	errNoKeys       = errors.New("a call needs at least one key")
	errTooManyCosts = fmt.Errorf("a call has costs in at most %d units", limit.MaxCosts)
)

func errCostTwice(unit string) error { return fmt.Errorf("the cost in '%s' is given twice", unit) }

// A Check charges every limit of every key, or none. A key's limits are those of
// the call's plan, or else of its assigned plan, or else of its rule; its overrides
// then apply to any of them. No count is charged twice, though a key is named twice
// or two keys share it.
type Check struct {
	Keys []Subject
	// Call has the costs and other options. A limit whose unit is not among its Costs
	// is charged nothing, and refuses if it has nothing left.
	Call limit.Call

	Verdict limit.Decision
	// Limits are set if the call is Verbose. They are in the order of Keys.
	Limits []Outcome

	chooser chooser
}

// A Subject is a key of a Check.
type Subject struct {
	Key engine.Key
	// Plan names the plan to use, unless it is empty.
	Plan []byte
}

// An Outcome is what one limit of a Check said.
type Outcome struct {
	// Key is the place in Check.Keys of the key that has the limit.
	Key int
	// Rule is the pattern of the key's rule, and Plan the name of its plan. Each is
	// empty unless the key's limits came from it.
	Rule, Plan string
	// Limit is the zero Limit for the ban on a key that has no limit of its own.
	Limit limit.Limit
	// Used is what counts after the call.
	Used int64
	// Decision is what this limit alone would say.
	Decision limit.Decision
}

// Validate implements Request.
func (r *Check) Validate() error {
	return cmp.Or(validateKeys(len(r.Keys)), r.Call.ValidateCall(), validateCosts(r.Call.Costs))
}

func validateKeys(n int) error {
	switch {
	case n == 0:
		return errNoKeys
	case n > MaxKeys:
		return ErrTooManyKeys
	}
	return nil
}

func validateCosts(costs []limit.UnitCost) error {
	if len(costs) > limit.MaxCosts {
		return errTooManyCosts
	}
	for i, c := range costs {
		if err := (limit.Cost{Unit: c.Unit, Amount: c.Cost}).Validate(); err != nil {
			return err
		}
		if c.Unit == "" {
			return errors.New("a cost with no unit belongs in the call's own Cost")
		}
		if _, twice := costIn(costs[:i], c.Unit); twice {
			return errCostTwice(c.Unit)
		}
	}
	return nil
}

func costIn(costs []limit.UnitCost, unit string) (cost int64, named bool) {
	for i := range costs {
		if costs[i].Unit == unit {
			return costs[i].Cost, true
		}
	}
	return 0, false
}

// checkUnit returns an error for a unit that the rules do not have.
func checkUnit(inForce *rules.Rules, unit string) error {
	switch {
	case unit == "":
	case inForce == nil:
		return ErrNoRules
	case !inForce.HasUnit(unit):
		return fmt.Errorf("%w '%s'", ErrNoUnit, unit)
	}
	return nil
}

// Forget drops r's references to the names of keys and plans, and keeps its buffers.
func (r *Check) Forget() {
	for i := range r.Keys {
		r.Keys[i].Key, r.Keys[i].Plan = engine.Key{}, nil
	}
	r.Keys = r.Keys[:0]
	r.chooser.empty()
}

func (r *Check) keys(yield func(engine.Key) bool) {
	for i := range r.Keys {
		if !yield(r.Keys[i].Key) {
			return
		}
	}
}

func (r *Check) apply(in Scope, l *Limiter) error {
	c := &r.chooser
	if len(r.Keys) == 1 && len(r.Call.Costs) == 0 && !r.Call.Verbose {
		if err := c.choose(in, l, &r.Keys[0]); err != nil {
			return err
		}
		if c.isPlain() { // as in most calls
			err := in.Tx.DecideUnder(r.Keys[0].Key, c.own, &r.Call.Request, &r.Verdict)
			if err == nil && c.rule != nil && !r.Call.Peek {
				c.rule.Count(in.Tx, &r.Verdict)
			}
			return err
		}
	}
	if err := r.gather(in, l, &c.selection); err != nil {
		return err
	}
	if err := c.decide(in.Tx, &r.Verdict); err != nil {
		return err
	}
	if r.Call.Verbose {
		c.measure(in.Tx)
	}
	r.report(in.Tx, &c.selection)
	return nil
}

// gather selects the parts of every key in r.chooser. Those of shared counts go to
// shared, which may be that same selection. If it is, the transaction must hold their keys.
func (r *Check) gather(in Scope, l *Limiter, shared *selection) error {
	for i := range r.Call.Costs {
		if err := checkUnit(in.Rules, r.Call.Costs[i].Unit); err != nil {
			return err
		}
	}
	c := &r.chooser
	c.empty()
	for i := range r.Keys {
		subject := &r.Keys[i]
		if again, err := r.namedBefore(i); err != nil {
			return err
		} else if again {
			continue
		}
		if err := c.choose(in, l, subject); err != nil {
			return err
		}
		from := source{place: i, rule: c.rule, plan: c.plan}
		if err := r.addParts(&c.selection, subject.Key, c.own, r.Call.ID, from); err != nil {
			return err
		}
		if len(c.own) == 0 {
			c.add(subject.Key, from).Request = limit.Request{Peek: r.Call.Peek, Force: r.Call.Force}
		}
		if len(c.shared) == 0 {
			continue
		}
		key := engine.KeyOf(c.rule.SharedKey)
		if shared == &c.selection {
			if err := in.reach(key); err != nil {
				return err
			}
		}
		from.plan = ""
		if err := r.addParts(shared, key, c.shared, sharedToken(subject.Key, r.Call.ID), from); err != nil {
			return err
		}
		shared.dropRepeats(len(c.shared))
	}
	return nil
}

// namedBefore reports whether the key in a place is also in an earlier one.
func (r *Check) namedBefore(place int) (bool, error) {
	subject := &r.Keys[place]
	for i := range r.Keys[:place] {
		switch earlier := &r.Keys[i]; {
		case !earlier.Key.Equal(subject.Key):
		case bytes.EqualFold(earlier.Plan, subject.Plan):
			return true, nil
		default:
			return true, fmt.Errorf("the key %s is named twice, with different plans", ascii.Quote(subject.Key.Name()))
		}
	}
	return false, nil
}

// addParts adds the call under each of some limits on a key.
func (r *Check) addParts(to *selection, k engine.Key, limits []limit.Limit, token string, from source) error {
	for i := range limits {
		p := to.add(k, from)
		p.Request = r.Call.Request
		p.Limit, p.ID = limits[i], token
		// A lockout outlasts an edit to its limit's window or algorithm.
		p.AnyLockout = p.Lockout != 0 && !p.Shadow
		switch {
		case p.Algorithm == limit.Lease && token == "" && !p.Peek:
			return limit.ErrNoHolder
		case p.Unit != "":
			cost, named := costIn(r.Call.Costs, p.Unit)
			p.Cost, p.Deferred = cost, !named
		}
	}
	return nil
}

// report counts the outcome under each rule, and fills in r.Limits.
func (r *Check) report(tx *engine.Tx, decided *selection) {
	if !r.Call.Peek {
		decided.countByRule(tx, r.Verdict.Allowed)
	}
	r.Limits = r.Limits[:0]
	for i := 0; r.Call.Verbose && i < len(decided.parts); i++ {
		p, from := &decided.parts[i], &decided.sources[i]
		if hasLimit(p) || !p.Decision.Allowed {
			r.Limits = append(r.Limits, Outcome{from.place, from.pattern(), from.plan, p.Limit, from.used, p.Decision})
		}
	}
}

func (r *Check) split(on dispatcher) error {
	s := split{dispatcher: on, check: r, call: r.Call.Request}
	decided, err := s.decide(&r.Verdict)
	if err != nil {
		return err
	}
	// A rule that another node chose is counted here, under the same pattern.
	inForce := on.Rules()
	for i := range decided.sources {
		if from := &decided.sources[i]; from.remoteRule != "" && inForce != nil {
			if rule := inForce.Match(r.Keys[from.place].Key.Name()); rule != nil && rule.Pattern == from.remoteRule {
				from.rule = rule
			}
		}
	}
	r.report(&outsideTransaction, &decided)
	return nil
}

// outsideTransaction stands in for a transaction when a split call is counted under its
// rules. It is never run, so the counts apply at once and cannot be undone.
var outsideTransaction engine.Tx

func (r *Check) arguments(c *codec) {
	list(c, &r.Keys, MaxKeys, func(s *Subject) {
		c.key(&s.Key)
		c.bytes(&s.Plan)
	})
	c.call(&r.Call.Request)
	list(c, &r.Call.Costs, limit.MaxCosts, func(cost *limit.UnitCost) {
		c.text(&cost.Unit)
		number(c, &cost.Cost)
	})
	c.flag(&r.Call.Verbose)
}

func (r *Check) results(c *codec) {
	c.decision(&r.Verdict)
	list(c, &r.Limits, maxSelected, func(o *Outcome) {
		c.place(&o.Key, len(r.Keys))
		c.text(&o.Rule)
		c.text(&o.Plan)
		c.limit(&o.Limit)
		number(c, &o.Used)
		c.decision(&o.Decision)
	})
}
