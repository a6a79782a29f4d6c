package client

import (
	"slices"

	"rlserver/engine/limit"
)

// This file puts a check to a server, and reads its reply.

func (c check) args() []any {
	args := []any{"RL.CHECK"}
	for i, s := range c.subjects {
		if i > 0 {
			args = append(args, "AND")
		}
		args = appendSubject(args, s.name, s.plan)
	}
	for _, cost := range c.call.Costs {
		args = append(args, "COST", cost.Unit, cost.Cost)
	}
	return append(appendCall(args, &c.call.Request), "VERBOSE")
}

func appendSubject(args []any, name, plan string) []any {
	if plan == "" {
		return append(args, name)
	}
	return append(args, name, "PLAN", plan)
}

func (c check) read(reply any) (limit.Decision, error) {
	items, _ := reply.([]any)
	if len(items) == 0 {
		return limit.Decision{}, notADecision(reply)
	}
	c.lines = make([]line, len(items)-1)
	for i, item := range items[1:] {
		f := fieldsOf(item)
		l := &c.lines[i]
		l.LimitDecision = LimitDecision{
			Part: c.placeOf(f.text("key")), Rule: f.text("rule"), Plan: f.text("plan"), Algorithm: f.text("algorithm"),
			Window: f.text("window"), Unit: f.text("unit"), Shadow: f.flag("shadow"), Used: f.number("used"),
		}
		l.decision = limit.Decision{
			Allowed: f.flag("allowed"), Limit: f.number("limit"), Remaining: f.number("remaining"),
			RetryAfterMs: f.number("retry_after_ms"), ResetAtMs: f.number("reset_at_ms"),
		}
		if l.Part < 0 {
			return limit.Decision{}, notADecision(reply)
		}
		if !l.Shadow {
			c.addCount(l.Part, l.kind())
		}
	}
	for place, s := range c.subjects {
		if c.placeOf(s.name) != place {
			continue
		}
		if !slices.ContainsFunc(c.counts, func(of count) bool { return of.place == place }) {
			c.addCount(place, kindRule) // that a key has no limit is worth remembering too
		}
		if s.plan == "" && c.client.hasPlans() {
			c.client.history.assign(s.hash, c.assignedPlan(place), Forever)
		}
	}
	c.bindCounts()
	return readDecision(items[0])
}

// assignedPlan returns the plan that the lines show a key to be on in place of its rule.
func (c check) assignedPlan(place int) string {
	for i := range c.lines {
		if l := &c.lines[i]; l.Part == place && l.Rule == "" {
			return l.Plan
		}
	}
	return ""
}
