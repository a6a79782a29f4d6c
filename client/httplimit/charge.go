package httplimit

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"rlserver/client"
)

// No call on a limiter uses the request's context, which the caller can cancel at
// will by closing its half of the connection. The client's timeout bounds the call.

// A subject is a limiter, and the key and plan that a request has under it.
type subject struct {
	limiter   *client.Limiter
	key, plan string
}

// A charge is what a request asks in one call: of one limiter, or of several rules.
type charge struct {
	subject
	and   []subject
	cost  int64
	units map[string]int64 // only for rules
}

// subjectOf returns what r is counted under for a check.
func (m *Middleware) subjectOf(r *http.Request, ch *check) subject {
	keyOf, planOf := m.opts.Key, m.opts.Plan
	if ch.keyed != nil {
		keyOf, planOf = ch.keyed.Key, ch.keyed.Plan
	}
	s := subject{limiter: ch.limiter, key: m.keyBy(keyOf, r)}
	if planOf != nil && s.limiter.IsRule() {
		s.plan = planOf(r)
	}
	return s
}

// setCharge sets c to r's charge under checks that [together] has picked. units
// are from Options.Costs.
func (m *Middleware) setCharge(c *charge, r *http.Request, checks []check, units map[string]int64) {
	c.subject, c.cost = m.subjectOf(r, &checks[0]), m.cost(r)
	for i := 1; i < len(checks); i++ {
		c.and = append(c.and, m.subjectOf(r, &checks[i]))
	}
	if c.limiter.IsRule() {
		c.units = units
	} else if cost, named := costIn(units, c.limiter.Unit()); named {
		c.cost = cost
	}
}

func (m *Middleware) cost(r *http.Request) int64 {
	if m.opts.Cost == nil {
		return 1
	}
	return m.opts.Cost(r)
}

func (c *charge) subjects() []subject { return append([]subject{c.subject}, c.and...) }

func (c *charge) group() client.Group {
	var parts []client.Part
	for _, s := range c.subjects() {
		parts = append(parts, s.limiter.On(s.key, client.Plan(s.plan)))
	}
	return client.All(parts...)
}

func (c *charge) costs() []client.CallOption {
	opts := []client.CallOption{client.Cost(c.cost)}
	for unit, cost := range c.units {
		opts = append(opts, client.CostOf(unit, cost))
	}
	return opts
}

// allow makes the charge, and reports whether it may have taken a lease.
func (c *charge) allow(token string, ttl client.CallOption) (d client.Decision, leased bool, err error) {
	switch oneKey := len(c.and) == 0 && len(c.units) == 0; {
	case oneKey && token == "" && c.cost == 1 && c.plan == "": // see BenchmarkAdmitted
		d, err = c.limiter.Allow(context.Background(), c.key)
	case oneKey && token == "", !c.limiter.IsRule():
		d, err = c.limiter.Allow(context.Background(), c.key, client.Cost(c.cost), client.Plan(c.plan), client.Token(token), ttl)
	default:
		return c.allowGroup(token, ttl)
	}
	return d, false, err
}

// allowGroup is allow for rules whose verdict has to show each limit.
func (c *charge) allowGroup(token string, ttl client.CallOption) (d client.Decision, leased bool, err error) {
	v, err := c.group().Allow(context.Background(), append(c.costs(), client.Token(token), ttl)...)
	shortenLeaseWait(&v, c.cost)
	// The headers are named for the first subject, so that has to be the one that binds.
	if i := slices.IndexFunc(v.Parts, func(d client.Decision) bool { return binds(d, v.Decision) }); i > 0 {
		c.subject, c.and[i-1] = c.and[i-1], c.subject
	}
	// A degraded call may have reached the server, and taken a lease, before it timed out.
	return v.Decision, v.HoldsLease() || v.Degraded, err
}

func binds(part, verdict client.Decision) bool {
	return part.Allowed == verdict.Allowed && part.Limit == verdict.Limit && part.Remaining == verdict.Remaining
}

// peek returns the decision that the charge would get now. It reports false if
// the count that gave the earlier decision cannot be reached.
func (c *charge) peek(earlier client.Decision) (client.Decision, bool) {
	if !c.limiter.IsRule() {
		d, err := c.limiter.Peek(context.Background(), c.key, client.Cost(c.cost))
		return d, err == nil && (!d.Degraded || earlier.Degraded)
	}
	v, err := c.group().Peek(context.Background(), c.costs()...)
	shortenLeaseWait(&v, c.cost)
	return v.Decision, err == nil && (!v.Degraded || earlier.Degraded)
}

// refund gives back a token's cost. Its leases, and its costs in a rule's units,
// are held until the request is finished.
func (c *charge) refund(token string) (err error) {
	for _, s := range c.subjects() {
		_, failure := s.limiter.Settle(context.Background(), s.key, token, 0)
		err = errors.Join(err, failure)
	}
	return err
}

// exhausts reports whether the charge, admitted by d, left no room for another like it.
func (c *charge) exhausts(d client.Decision) bool {
	return d.Remaining < c.cost && d.Limit != client.NoLimit && !c.limiter.IsShadow()
}
