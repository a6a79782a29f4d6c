package limiter

import (
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/rules"
)

// maxSelected bounds a selection: each key's own limits, overrides and shared limits.
const maxSelected = 3 * engine.MaxGroup

// A selection is the parts of a call, and where each came from. A key that has no
// limit of its own has one part with the zero Limit, which only a ban refuses.
type selection struct {
	parts   []engine.Part
	sources []source
	limited []engine.Part // a buffer for checkBans
}

// A source is what is known of a part beside its request and its decision.
type source struct {
	place      int         // in the call, of the key or the part
	rule       *rules.Rule // nil unless it chose the limit
	remoteRule string      // the pattern of that rule, if it is another node's
	plan       string
	used       int64 // set by measure
}

func (s *source) pattern() string {
	if s.rule != nil {
		return s.rule.Pattern
	}
	return s.remoteRule
}

func hasLimit(p *engine.Part) bool { return p.Algorithm != 0 }

// add appends a part, whose Request the caller has to set.
func (s *selection) add(k engine.Key, from source) *engine.Part {
	s.parts, s.sources = slices.Grow(s.parts, 1)[:len(s.parts)+1], append(s.sources, from)
	p := &s.parts[len(s.parts)-1]
	p.Key = k
	return p
}

// copyPart appends part i of another selection.
func (s *selection) copyPart(from *selection, i int) {
	s.parts, s.sources = append(s.parts, from.parts[i]), append(s.sources, from.sources[i])
}

// inCallOrder joins some selections, and sorts their parts by their places in the call.
func inCallOrder(selections []*selection) (joined selection) {
	type position struct {
		in   *selection
		part int
	}
	var order []position
	for _, s := range selections {
		for i := range s.parts {
			order = append(order, position{s, i})
		}
	}
	slices.SortStableFunc(order, func(a, b position) int { return a.in.sources[a.part].place - b.in.sources[b.part].place })
	joined.parts, joined.sources = make([]engine.Part, 0, len(order)), make([]source, 0, len(order))
	for _, at := range order {
		joined.copyPart(at.in, at.part)
	}
	return joined
}

func (s *selection) empty() {
	for i := range s.parts {
		s.parts[i].Key = engine.Key{}
	}
	s.parts, s.sources, s.limited = s.parts[:0], s.sources[:0], s.limited[:0]
}

// dropRepeats removes those of the last n parts whose count an earlier part charges.
func (s *selection) dropRepeats(n int) {
	for i := len(s.parts) - 1; n > 0; i, n = i-1, n-1 {
		p := &s.parts[i]
		if first := slices.IndexFunc(s.parts[:i], func(q engine.Part) bool { return q.Key.Equal(p.Key) && q.SameCount(&p.Limit) }); first >= 0 {
			s.parts[first].ID = min(s.parts[first].ID, p.ID) // the same in any order of the keys
			s.parts, s.sources = slices.Delete(s.parts, i, i+1), slices.Delete(s.sources, i, i+1)
		}
	}
}

// decide charges every part or none, and tallies the call.
func (s *selection) decide(tx *engine.Tx, verdict *limit.Decision) error {
	limited, banned, err := s.checkBans(tx)
	switch {
	case err != nil:
	case len(limited) > 0 && !banned:
		err = tx.DecideAll(limited, verdict)
		s.takeDecisions(limited)
		return err
	case len(limited) > 0 && limited[0].Force:
		err = tx.Reserve(limited, make([]limit.Receipt, len(limited)), verdict)
	default:
		err = peek(tx, limited, verdict)
	}
	if err != nil {
		return err
	}
	s.takeDecisions(limited)
	if binding := s.bind(verdict, tx.UnixMilli()); !binding.Peek {
		tx.Tally(binding.Key, binding.Algorithm, verdict)
	}
	return nil
}

// checkBans decides the parts that have no limit, and returns the others. Those
// may be copies, whose decisions the caller has to give to takeDecisions.
func (s *selection) checkBans(tx *engine.Tx) (limited []engine.Part, banned bool, err error) {
	unlimited := 0
	for i := range s.parts {
		if p := &s.parts[i]; !hasLimit(p) {
			if err := tx.DecideUnder(p.Key, nil, &limit.Request{Peek: true}, &p.Decision); err != nil {
				return nil, false, err
			}
			unlimited, banned = unlimited+1, banned || !p.Decision.Allowed
		}
	}
	if unlimited == 0 {
		return s.parts, false, nil
	}
	for i := range s.parts {
		if hasLimit(&s.parts[i]) {
			s.limited = append(s.limited, s.parts[i])
		}
	}
	return s.limited, banned, nil
}

func (s *selection) takeDecisions(limited []engine.Part) {
	if len(limited) == len(s.parts) {
		return
	}
	for i := range s.parts {
		if hasLimit(&s.parts[i]) {
			s.parts[i].Decision, limited = limited[0].Decision, limited[1:]
		}
	}
	clear(s.limited)
	s.limited = s.limited[:0]
}

// peek decides on some parts that are not forced, and charges nothing.
func peek(tx *engine.Tx, parts []engine.Part, verdict *limit.Decision) error {
	if len(parts) == 0 {
		return nil
	}
	own := parts[0].Peek
	parts[0].Peek = true // which makes them all peeks
	err := tx.DecideAll(parts, verdict)
	parts[0].Peek = own
	return err
}

// bind sets the verdict, and returns the part to which it is due.
func (s *selection) bind(verdict *limit.Decision, nowMs int64) *engine.Part {
	return &s.parts[limit.Bind(verdict, nowMs, len(s.parts), func(i int) (*limit.Decision, bool) {
		return &s.parts[i].Decision, s.parts[i].Shadow
	})]
}

// measure notes how much of each limit is used.
func (s *selection) measure(tx *engine.Tx) {
	for i := range s.parts {
		if p := &s.parts[i]; hasLimit(p) {
			s.sources[i].used, _ = tx.Used(p.Key, &p.Limit) // deciding has met any error
		}
	}
}

// countByRule counts the call once under each rule that it used. A refused call is
// counted only under the rules that refused it.
func (s *selection) countByRule(tx *engine.Tx, allowed bool) {
	for i := range s.sources {
		rule := s.sources[i].rule
		if rule == nil || s.usedBefore(i, rule) {
			continue
		}
		outcome := limit.Decision{Allowed: true}
		for j := i; j < len(s.parts); j++ {
			switch p := &s.parts[j]; {
			case p.Decision.Allowed || s.sources[j].rule != rule:
			case p.Shadow && !p.Decision.Banned:
				outcome.WouldRefuse = true
			default:
				outcome.Allowed = false
			}
		}
		if outcome.Allowed == allowed {
			rule.Count(tx, &outcome)
		}
	}
}

func (s *selection) usedBefore(i int, rule *rules.Rule) bool {
	for i > 0 {
		if i--; s.sources[i].rule == rule {
			return true
		}
	}
	return false
}

func (s *selection) fields(c *codec) {
	list(c, &s.parts, maxSelected, func(p *engine.Part) {
		c.part(p)
		c.decision(&p.Decision)
	})
	list(c, &s.sources, maxSelected, func(from *source) {
		pattern := from.pattern()
		c.place(&from.place, MaxKeys)
		c.text(&pattern)
		c.text(&from.plan)
		if number(c, &from.used); c.reading {
			from.remoteRule = pattern
		}
	})
	if len(s.parts) != len(s.sources) {
		c.in.Fail()
	}
}
