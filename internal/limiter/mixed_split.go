package limiter

import (
	"cmp"
	"errors"
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/keyspace"
)

// A mixedLeg is the share that one shard has of a Mixed call. The call goes as a split
// does, with the same invariants: shards reserve side by side, and take back if the call
// is refused. A call that is admitted takes one round.
type mixedLeg struct {
	step  mixedStep
	parts mixedParts

	// These stay on the calling node.
	shard  int
	places []int // of the parts, in the call
	err    error
}

type mixedStep uint8

const (
	// lookOnly decides the parts, and applies those that do not depend on the verdict.
	lookOnly mixedStep = iota
	// lookAndReserve also reserves the others, unless one of them refuses the call.
	lookAndReserve
	// chargeReport charges the costs that are not charged yet.
	chargeReport
	// undoReserved takes back what was reserved.
	undoReserved
)

// Validate implements Request.
func (g *mixedLeg) Validate() error {
	if len(g.parts) == 0 || g.step > undoReserved {
		return errors.New("a leg needs a step, and parts")
	}
	return g.parts.validate()
}

func (g *mixedLeg) keys(yield func(engine.Key) bool) { g.parts.keys(yield) }

func (g *mixedLeg) apply(in Scope, l *Limiter) error {
	switch g.step {
	case chargeReport:
		return g.parts.chargeReport(in)
	case undoReserved:
		g.parts.takeBack(in)
		return nil
	default:
		g.parts.look(in, l)
		g.parts.findAnnouncements(in)
		if g.step == lookOnly || g.refuses() {
			return nil
		}
		return g.parts.reserve(in)
	}
}

func (g *mixedLeg) refuses() bool {
	return slices.ContainsFunc(g.parts, func(p MixedPart) bool { return p.refuses() })
}

func (g *mixedLeg) arguments(c *codec) {
	number(c, &g.step)
	list(c, (*[]MixedPart)(&g.parts), MaxMixedParts, func(p *MixedPart) {
		c.mixedArguments(p)
		c.mixedResults(p)
	})
}

func (g *mixedLeg) results(c *codec) {
	for i := range g.parts {
		c.mixedResults(&g.parts[i])
	}
}

// A mixedSplit is a Mixed call on several shards, as the calling node runs it.
type mixedSplit struct {
	dispatcher
	call *Mixed
	legs []*mixedLeg
}

func (m *Mixed) split(on dispatcher) error {
	s := mixedSplit{dispatcher: on, call: m}
	parts := mixedParts(m.Parts)
	s.makeLegs(parts)

	// A key that has refused lately is likely to again. Then nothing should be reserved,
	// since it could refuse other callers until it is taken back.
	probing := parts.allConditional() && slices.ContainsFunc(parts, func(p MixedPart) bool { return s.suspects.has(p.Key) })
	var err error
	if probing {
		err = s.run(lookOnly, s.legs)
	}
	if err == nil && (!probing || parts.admit()) {
		err = s.run(lookAndReserve, s.legs)
	}
	// A refusal stands though another shard is down, since a proxy admits its request on an error.
	refused := slices.ContainsFunc(s.legs, func(g *mixedLeg) bool { return g.err == nil && g.refuses() })
	admitted := err == nil && parts.admit()
	if parts.leaveCostUncharged(admitted) && parts.areReport() {
		answered := slices.DeleteFunc(slices.Clone(s.legs), func(g *mixedLeg) bool { return g.err != nil })
		if len(answered) > 0 {
			err = cmp.Or(s.run(chargeReport, answered), err)
		}
	}
	if !admitted {
		err = s.undo(err)
	}
	if err != nil && !refused {
		return err
	}
	s.conclude(admitted)
	return nil
}

// allConditional reports whether looking at the parts changes nothing.
func (parts mixedParts) allConditional() bool {
	return !slices.ContainsFunc(parts, func(p MixedPart) bool { return !p.conditional() })
}

func (s *mixedSplit) makeLegs(parts mixedParts) {
	for i := range parts {
		shard := s.shardOf(parts[i].Key)
		at := slices.IndexFunc(s.legs, func(g *mixedLeg) bool { return g.shard == shard })
		if at < 0 {
			at, s.legs = len(s.legs), append(s.legs, &mixedLeg{shard: shard})
		}
		g := s.legs[at]
		g.parts, g.places = append(g.parts, parts[i]), append(g.places, i)
	}
}

// run has some legs do a step side by side, and copies their results into the call.
func (s *mixedSplit) run(step mixedStep, legs []*mixedLeg) (err error) {
	tasks := make([]keyspace.Task, len(legs))
	for i, g := range legs {
		g.step, tasks[i] = step, s.task(g.shard, g)
	}
	s.round(tasks)
	for i, g := range legs {
		if failed := tasks[i].Err; errors.Is(failed, keyspace.ErrUncertain) {
			err = failed
		} else {
			err = cmp.Or(err, failed)
		}
		if step <= lookAndReserve {
			g.err = tasks[i].Err
		}
		for j, place := range g.places {
			p := &g.parts[j]
			if g.err != nil { // nothing is known of the part, so it stops neither an admission nor a report
				p.Decision, p.NowMs = limit.Decision{Allowed: true}, 0
				p.announced, p.charged, p.receipt = p.Charging == IfAdmittedOrAnnounced, false, ""
				s.suspects.add(p.Key)
			}
			s.call.Parts[place] = *p
		}
	}
	return err
}

// undo takes back what was reserved, and returns the error of a call that has failed with cause.
func (s *mixedSplit) undo(cause error) error {
	reserved := slices.DeleteFunc(slices.Clone(s.legs), func(g *mixedLeg) bool {
		return !slices.ContainsFunc(g.parts, func(p MixedPart) bool { return p.receipt != "" })
	})
	if len(reserved) > 0 && s.run(undoReserved, reserved) != nil && cause != nil {
		return uncertain(leftCharged, cause)
	}
	return cause
}

// conclude sets the results, and tallies the call as a split does.
func (s *mixedSplit) conclude(admitted bool) {
	for i := range s.call.Parts {
		if p := &s.call.Parts[i]; !admitted && p.Over() {
			s.suspects.add(p.Key)
		}
	}
	binding, verdict := s.call.conclude(admitted)
	if verdict.Allowed && !verdict.WouldRefuse {
		s.admitted[binding.Limit.Algorithm].Add(1)
		return
	}
	_ = s.send(s.shardOf(binding.Key), &tally{binding.Key, binding.Limit.Algorithm, verdict}) // the verdict stands without it
}
