package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// define gives the definitions of a file their meaning. Plans come first, so that
// a rule may name one that is further down.
func (rs *Rules) define(plans, rules []definition) error {
	planLines := make(map[*Plan]int)
	for _, d := range plans {
		if err := checkPlanName(d.name); err != nil {
			return atLine(d.line, err)
		}
		if earlier := rs.Plan([]byte(d.name)); earlier != nil {
			return atLine(d.line, fmt.Errorf("there is a plan %q on line %d already", earlier.Name, planLines[earlier]))
		}
		terms, err := rs.readTerms(d, true)
		if err != nil {
			return err
		}
		plan := &Plan{d.name, terms.Limits}
		rs.plans, planLines[plan] = append(rs.plans, plan), d.line
		rs.planByName[string(ascii.AppendLower(nil, []byte(d.name)))] = plan
	}

	inFile := make([]*Rule, len(rules))
	ruleLines, termsBySource := make(map[string]int, len(rules)), make(map[string]*Terms)
	for i, d := range rules {
		if err := checkPattern(d.name); err != nil {
			return atLine(d.line, err)
		}
		if earlier, twice := ruleLines[d.name]; twice {
			return atLine(d.line, fmt.Errorf("%q has a rule on line %d already", d.name, earlier))
		}
		source := d.source()
		terms := termsBySource[source]
		if terms == nil {
			var err error
			if terms, err = rs.readTerms(d, false); err != nil {
				return err
			}
			if terms.SharedKey == nil {
				termsBySource[source] = terms
			}
		}
		inFile[i], ruleLines[d.name] = &Rule{Pattern: d.name, Terms: terms, line: d.line}, d.line
	}
	rs.setRules(inFile)
	return nil
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// source returns a text that only definitions with the same values have.
func (d *definition) source() (s string) {
	for _, v := range d.values {
		s += v.text + "\xff" // which is not in UTF-8
	}
	return s
}

func checkPlanName(name string) error {
	switch {
	case name == "" || len(name) > MaxPlanNameBytes || strings.ContainsFunc(name, unicode.IsSpace):
		return fmt.Errorf("the name of a plan is one word of up to %d bytes, not %q", MaxPlanNameBytes, name)
	case strings.Contains(name, "*"):
		return fmt.Errorf("%q is a pattern, not the name of a plan: put it under [rules]", name)
	case ascii.Is([]byte(name), "none"):
		return fmt.Errorf("a plan cannot be named %q: to RL.ASSIGN, that means no plan", name)
	}
	return nil
}

func checkPattern(pattern string) error {
	switch {
	case pattern == "" || pattern != strings.TrimSpace(pattern):
		return fmt.Errorf("the pattern %q is empty, or starts or ends with a space", pattern)
	case len(strings.TrimSuffix(pattern, "*")) > engine.MaxKeyBytes:
		return engine.ErrKeyTooLong
	}
	return nil
}

func (rs *Rules) readTerms(d definition, ofPlan bool) (*Terms, error) {
	t := new(Terms)
	for _, v := range d.values {
		var err error
		switch words := strings.Fields(v.text); {
		case len(words) == 1 && is(words[0], wordUnlimited):
			if len(d.values) > 1 {
				return nil, atLine(v.line, fmt.Errorf("%q cannot be %s and have limits too", d.name, wordUnlimited))
			}
		case len(words) > 0 && is(words[0], wordPlan) && ofPlan:
			err = errors.New("a plan cannot name another plan: list its limits")
		case len(words) > 0 && is(words[0], wordPlan):
			err = rs.addPlan(t, words[1:])
		case len(words) == 1 && !ofPlan && rs.Plan([]byte(words[0])) != nil:
			err = fmt.Errorf("to use that plan, write %q", wordPlan+" "+words[0])
		default:
			err = rs.addLimit(t, words, ofPlan)
		}
		if err != nil {
			return nil, atLine(v.line, fmt.Errorf("%q: %w", d.name, err))
		}
	}
	if len(t.Shared) > 0 {
		if t.SharedKey = []byte(SharedKeyPrefix + d.name); len(t.SharedKey) > engine.MaxKeyBytes {
			return nil, atLine(d.line, fmt.Errorf("the pattern of a shared rule has up to %d bytes", engine.MaxKeyBytes-len(SharedKeyPrefix)))
		}
	}
	return t, nil
}

func is(word, name string) bool { return ascii.Is([]byte(word), name) }

var errPlanAndLimits = errors.New("a rule has one plan or limits of its own, not both; only shared limits can go beside a plan")

func (rs *Rules) addPlan(t *Terms, words []string) error {
	switch {
	case len(words) != 1:
		return errors.New(`want the name of one plan and nothing else, as in "plan free"`)
	case t.Plan != nil || len(t.Limits) > 0:
		return errPlanAndLimits
	}
	if t.Plan = rs.Plan([]byte(words[0])); t.Plan == nil {
		return fmt.Errorf("unknown plan %s: %s", ascii.Quote([]byte(words[0])), rs.planChoice())
	}
	t.Limits = t.Plan.Limits
	return nil
}

func (rs *Rules) planChoice() string {
	if len(rs.plans) == 0 {
		return `the file has no [plans], with lines such as free = "100/minute"`
	}
	var names shortList
	for _, plan := range rs.plans {
		names.add(plan.Name)
	}
	return "[plans] has " + names.String()
}

func (rs *Rules) addLimit(t *Terms, words []string, ofPlan bool) error {
	list := &t.Limits
	for i, word := range words {
		if is(word, wordShared) && (i == 0 || !is(words[i-1], "of")) {
			list, words = &t.Shared, slices.Delete(words, i, i+1)
			break
		}
	}
	line := strings.Join(words, " ")
	l, err := limit.ParseLimit(line)
	switch {
	case err != nil:
		return err
	case list == &t.Shared && ofPlan:
		return errors.New("a plan cannot be shared, since it has no keys of its own: put the shared limit in a rule")
	case list == &t.Limits && t.Plan != nil:
		return errPlanAndLimits
	case l.Algorithm == limit.Lease && slices.ContainsFunc(*list, func(other limit.Limit) bool { return other.Algorithm == limit.Lease }):
		return fmt.Errorf("%q is a second lease, and all the leases on a key are one count", line)
	case slices.ContainsFunc(*list, func(other limit.Limit) bool { return l.SameCount(&other) }):
		return fmt.Errorf("%q has the same algorithm, window and unit as another limit, so they would be one count", line)
	}
	*list = append(*list, l)
	if l.Unit != "" {
		rs.units[l.Unit] = true
	}
	return nil
}
