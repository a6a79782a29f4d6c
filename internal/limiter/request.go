package limiter

import (
	"errors"
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// A Request is a *Check, *Finish, *Group, *Mixed, *Settle, *Assign, *Override, *Reset,
// *Unban or *Inspect. Each has its arguments, and fields for its results. One that is
// used again keeps its buffers.
type Request interface {
	// Validate reports what is wrong with the arguments.
	Validate() error

	keys(yield func(engine.Key) bool)
	apply(Scope, *Limiter) error
	// arguments and results list the fields that travel between nodes.
	arguments(*codec)
	results(*codec)
}

// A splittable is a Request that can need several shards.
type splittable interface{ split(dispatcher) error }

// A Group charges every part or none. One part is a plain decision.
type Group struct {
	// Parts also get their own decisions.
	Parts []engine.Part
	// Verdict is the decision that binds.
	Verdict limit.Decision
}

// Validate implements Request.
func (g *Group) Validate() error {
	switch {
	case len(g.Parts) == 0:
		return errors.New("a group needs at least one limit")
	case len(g.Parts) > engine.MaxParts:
		return engine.ErrTooManyParts
	}
	for i := range g.Parts {
		if err := g.Parts[i].Validate(); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) keys(yield func(engine.Key) bool) { keysOf(g.Parts, yield) }

func keysOf(parts []engine.Part, yield func(engine.Key) bool) {
	for i := range parts {
		if !yield(parts[i].Key) {
			return
		}
	}
}

func (g *Group) apply(in Scope, _ *Limiter) error { return in.Tx.DecideAll(g.Parts, &g.Verdict) }

func (g *Group) split(on dispatcher) error {
	if err := engine.CheckDistinct(g.Parts); err != nil {
		return err
	}
	s := split{dispatcher: on}
	for i := range g.Parts {
		p := &g.Parts[i]
		s.call.Peek, s.call.Force, s.call.Delay = s.call.Peek || p.Peek, s.call.Force || p.Force, max(s.call.Delay, p.Delay)
	}
	if err := s.call.ValidateCall(); err != nil {
		return err
	}
	s.explicit = selection{parts: slices.Clone(g.Parts), sources: make([]source, len(g.Parts))}
	for i := range g.Parts {
		p := &s.explicit.parts[i]
		p.Peek, p.Force, p.Delay, s.explicit.sources[i].place = s.call.Peek, s.call.Force, s.call.Delay, i
	}
	decided, err := s.decide(&g.Verdict)
	for i := range g.Parts {
		g.Parts[i].Decision = g.Verdict // it stays for a part whose shard did not answer
	}
	for i := range decided.parts {
		g.Parts[decided.sources[i].place].Decision = decided.parts[i].Decision
	}
	return err
}

func (g *Group) arguments(c *codec) { list(c, &g.Parts, engine.MaxParts, c.part) }

func (g *Group) results(c *codec) {
	c.decision(&g.Verdict)
	for i := range g.Parts {
		c.decision(&g.Parts[i].Decision)
	}
}
