package limiter

import (
	"errors"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// A Request is a *Group, *Check or *Settle. Each has its arguments, and fields for its results.
type Request interface {
	// Validate reports what is wrong with the arguments.
	Validate() error

	keys(yield func(engine.Key) bool)
	apply(*engine.Tx, *Limiter) error
	// arguments and results list the fields that travel between nodes.
	arguments(*codec)
	results(*codec)
}

// A Group charges every part or none. One part is a plain decision.
type Group struct {
	// Parts also get their own decisions.
	Parts []engine.Part
	// Verdict is the decision that binds.
	Verdict limit.Decision
}

// Validate implements Request.
func (g *Group) Validate() error {
	if len(g.Parts) == 0 {
		return errors.New("a group needs at least one limit")
	}
	for i := range g.Parts {
		if err := g.Parts[i].Validate(); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) keys(yield func(engine.Key) bool) {
	for i := 0; i < len(g.Parts) && yield(g.Parts[i].Key); i++ {
	}
}

func (g *Group) apply(tx *engine.Tx, _ *Limiter) error { return tx.DecideAll(g.Parts, &g.Verdict) }

func (g *Group) arguments(c *codec) {
	list(c, &g.Parts, func(p *engine.Part) {
		c.key(&p.Key)
		c.limit(&p.Limit)
		c.call(&p.Request)
	})
}

func (g *Group) results(c *codec) {
	c.decision(&g.Verdict)
	for i := range g.Parts {
		c.decision(&g.Parts[i].Decision)
	}
}

// A Check decides by the rule for a key.
type Check struct {
	Key engine.Key
	// Call has the cost and the other options of the call, and no limit.
	Call limit.Request

	Verdict limit.Decision
}

// Validate implements Request.
func (r *Check) Validate() error { return r.Call.ValidateCall() }

func (r *Check) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Check) apply(tx *engine.Tx, l *Limiter) error {
	inForce := l.Rules()
	if inForce == nil {
		return ErrNoRules
	}
	return inForce.Check(tx, r.Key, &r.Call, &r.Verdict)
}

func (r *Check) arguments(c *codec) {
	c.key(&r.Key)
	c.call(&r.Call)
}

func (r *Check) results(c *codec) { c.decision(&r.Verdict) }

// A Settle gives the true cost of a charge that was made with a token.
type Settle struct {
	Key engine.Key
	limit.Settlement

	Settled bool
}

func (r *Settle) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Settle) apply(tx *engine.Tx, _ *Limiter) (err error) {
	r.Settled, err = tx.Settle(r.Key, r.Settlement)
	return err
}

func (r *Settle) arguments(c *codec) {
	c.key(&r.Key)
	c.text(&r.Token)
	number(c, &r.Cost)
	c.text(&r.Unit)
}

func (r *Settle) results(c *codec) { c.flag(&r.Settled) }
