package client

import (
	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/rules"
)

// This file holds all that the client does to reach the verdict of a rule or a
// group without a server.

func (r ruleRequest) decideLocally(e *engine.Engine) (d limit.Decision, err error) {
	inForce := r.limiter.client.rules
	if inForce == nil {
		return d, ErrNoRule
	}
	if err = r.validate(); err == nil {
		err = e.Use(r.name(), func(tx *engine.Tx, k engine.Key) error { return inForce().Check(tx, k, &r.Request, &d) })
	}
	return d, err
}

func (r ruleRequest) decideStatically(f staticFallback) (limit.Decision, error) {
	var rule *rules.Rule
	if inForce := r.limiter.client.rules; inForce != nil {
		rule = inForce().Match([]byte(r.name()))
	}
	if rule == nil {
		return f.apply(unlimited(f.nowMs), r.Cost), nil
	}
	requests := make([]limit.Request, len(rule.Limits))
	for i := range requests {
		requests[i] = r.Request
		requests[i].Limit = rule.Limits[i]
	}
	return f.decideAll(requests, make([]limit.Decision, len(requests)))
}

func (g group) decideLocally(e *engine.Engine) (limit.Decision, error) {
	parts := make([]engine.Part, len(g.requests))
	for i, r := range g.requests {
		parts[i] = engine.Part{Key: engine.KeyOf([]byte(r.name())), Request: r.Request}
	}
	verdict, err := e.DecideAll(parts)
	for i := range parts {
		g.decisions[i] = parts[i].Decision
	}
	return verdict, err
}

func (g group) decideStatically(f staticFallback) (limit.Decision, error) {
	// A peek finds the mistakes that no part has by itself, such as a count named twice.
	if _, err := decideLocally(g.client, g.asPeek()); err != nil {
		return limit.Decision{}, err
	}

	requests := make([]limit.Request, len(g.requests))
	for i, r := range g.requests {
		requests[i] = r.Request
	}
	return f.decideAll(requests, g.decisions)
}

// decideAll answers each request in decisions, and returns the one that binds.
func (f staticFallback) decideAll(requests []limit.Request, decisions []limit.Decision) (verdict limit.Decision, err error) {
	verdict = unlimited(f.nowMs)
	for i, r := range requests {
		if decisions[i], err = f.decide(r); err != nil {
			return verdict, err
		}
		if !r.Shadow && decisions[i].Tighter(&verdict) {
			verdict = decisions[i]
		}
	}
	return verdict, nil
}
