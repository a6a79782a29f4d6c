package client

import (
	"context"
	"fmt"
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

// A bundle is the operation of a group whose parts have limits of their own: RL.ALL.
// Its answer is the verdict, and whatever gives that also fills in decisions.
type bundle struct {
	requests  []request
	decisions []limit.Decision
}

func chargeAll(ctx context.Context, fallback Fallback, requests []request) (Verdict, error) {
	for i := range requests {
		// A part ignores a cost in a unit that only another part counts.
		r := &requests[i]
		r.costs = slices.DeleteFunc(r.costs, func(c limit.UnitCost) bool { return countsUnit(requests, c.Unit) })
		if err := r.validateCall(); err != nil {
			return Verdict{}, fmt.Errorf("rlserver: %w", err)
		}
	}
	b := bundle{requests, make([]limit.Decision, len(requests))}
	d, err := decide(ctx, requests[0].limiter.client, fallback, b)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Decision: d, Parts: make([]Decision, len(requests))}
	for i := range v.Parts {
		v.Parts[i] = newDecision(b.decisions[i], d.Cause)
	}
	return v, nil
}

func countsUnit(requests []request, unit string) bool {
	return unit != "" && slices.ContainsFunc(requests, func(r request) bool { return r.Unit == unit })
}

func (b bundle) validate() error {
	if len(b.requests) > engine.MaxParts {
		return engine.ErrTooManyParts
	}
	return nil // chargeAll has checked each request
}

func (b bundle) args() []any {
	args := []any{"RL.ALL"}
	for i := range b.requests {
		r := &b.requests[i]
		if i > 0 {
			args = append(args, "AND")
		}
		args = append(append(args, r.name(), r.Algorithm.String()), r.limiter.form.limit...)
		args = appendCall(args, &r.Request)
	}
	return args
}

func (b bundle) read(reply any) (verdict limit.Decision, err error) {
	items, _ := reply.([]any)
	if len(items) != 1+len(b.decisions) {
		return verdict, notADecision(reply)
	}
	for i, item := range items[1:] {
		if b.decisions[i], err = readDecision(item); err != nil {
			return verdict, err
		}
	}
	return readDecision(items[0])
}

func (b bundle) size() int               { return len(b.requests) }
func (b bundle) charge(i int) charge     { return b.requests[i].charge(0) }
func (b bundle) parts() []limit.Decision { return b.decisions }

func (b bundle) asPeek() bundle {
	b.requests = slices.Clone(b.requests)
	for i, r := range b.requests {
		b.requests[i] = r.asPeek()
	}
	return b
}

func (b bundle) engineParts() []engine.Part {
	parts := make([]engine.Part, len(b.requests))
	for i := range parts {
		parts[i] = engine.Part{Key: keyOf(b.requests[i].name()), Request: b.requests[i].Request}
	}
	return parts
}

func (b bundle) decideLocally(s *store) (limit.Decision, error) {
	group := limiter.Group{Parts: b.engineParts()}
	err := s.limiter.Do(&group)
	for i := range group.Parts {
		b.decisions[i] = group.Parts[i].Decision
	}
	return group.Verdict, err
}

func (b bundle) decideStatically(f staticFallback) (verdict limit.Decision, err error) {
	if err := engine.CheckDistinct(b.engineParts()); err != nil {
		return verdict, fmt.Errorf("rlserver: %w", err)
	}
	for i := range b.requests {
		if b.decisions[i], err = f.decide(b.requests[i].Request); err != nil {
			return verdict, err
		}
	}
	limit.Bind(&verdict, f.nowMs, len(b.requests), func(i int) (*limit.Decision, bool) {
		return &b.decisions[i], b.requests[i].Shadow
	})
	return verdict, nil
}

func (b bundle) degrade(c *Client, f Fallback, cause error) (Decision, error) {
	return fallBack(c, f, b, cause)
}
