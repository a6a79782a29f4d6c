package client

import (
	"slices"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

// This file answers a check in this process: with no server, or in an outage.

func (c check) asPeek() check {
	c.call.Peek, c.call.Force = true, false
	return c
}

func (c check) decideLocally(s *store) (limit.Decision, error) { return c.askLocally(s.limiter.Do) }

func (c check) decideStatically(f staticFallback) (limit.Decision, error) {
	err := c.client.local.use(func(s *store) error {
		_, err := c.askLocally(func(r limiter.Request) error { return s.checkBlank(r.(*limiter.Check)) })
		return err
	})
	if err != nil {
		return limit.Decision{}, err
	}
	for i := range c.lines {
		l := &c.lines[i]
		_, cost, deferred := c.costOf(l.kind())
		l.decision = f.apply(l.decision, (&charge{cost: cost, deferred: deferred}).needs())
	}
	c.bindCounts()
	for i := range c.counts {
		if ch := c.charge(i); c.subjects[c.counts[i].place].unknown {
			c.decisions[i] = f.apply(c.decisions[i], ch.needs())
		}
	}
	return c.bind(func(count) bool { return true }), nil
}

// askLocally runs the check in this process. It leaves out the keys that the client has no rule for.
func (c check) askLocally(do func(limiter.Request) error) (limit.Decision, error) {
	local := limiter.Check{Call: c.call, Verdict: unlimited(c.client.now().UnixMilli())}
	var places []int
	for place, s := range c.subjects {
		if !s.unknown {
			local.Keys, places = append(local.Keys, limiter.Subject{Key: keyOf(s.name), Plan: []byte(s.plan)}), append(places, place)
		}
	}
	if c.client.server != nil { // the server's rules may have units that the client's rules lack
		local.Call.Costs = slices.DeleteFunc(slices.Clone(c.call.Costs), func(cost limit.UnitCost) bool { return !c.client.hasUnit(cost.Unit) })
	}
	if len(places) > 0 {
		if err := do(&local); err != nil {
			return limit.Decision{}, err
		}
	}
	c.lines = make([]line, len(local.Limits))
	for i, o := range local.Limits {
		described := LimitDecision{
			Part: places[o.Key], Rule: o.Rule, Plan: o.Plan, Algorithm: algorithmBan, Unit: o.Limit.Unit, Shadow: o.Limit.Shadow, Used: o.Used,
		}
		if o.Limit.Algorithm != 0 {
			described.Algorithm, described.Window = o.Limit.Algorithm.String(), o.Limit.WindowWord()
		}
		c.lines[i] = line{described, o.Decision}
	}
	c.bindCounts()
	return local.Verdict, nil
}

// degrade finds out which counts the check may touch, since no server will say, and falls back.
func (c check) degrade(client *Client, f Fallback, cause error) (Decision, error) {
	inForce := client.rulesInForce()
	for place := range c.subjects {
		s := &c.subjects[place]
		if s.plan == "" && client.history != nil && client.hasPlans() {
			s.plan = client.history.assigned(s.hash, inForce)
		}
		if s.plan == "" {
			s.unknown = inForce == nil || inForce.Match([]byte(s.name)) == nil
		} else {
			s.unknown = inForce == nil || inForce.Plan([]byte(s.plan)) == nil
		}
		if c.placeOf(s.name) == place {
			c.addPossibleCounts(place)
		}
	}
	c.bindCounts()
	return fallBack(client, f, c, cause)
}

func (c check) addPossibleCounts(place int) {
	c.addCount(place, kindRule)
	if c.call.ID != "" {
		c.addCount(place, kindLease)
	}
	for _, cost := range c.call.Costs {
		c.addCount(place, unitBits(cost.Unit)|kindRule)
	}
	if h := c.client.history; h != nil {
		for _, kind := range h.ruleKinds(c.subjects[place].hash) {
			c.addCount(place, kind)
		}
	}
}
