package client

import (
	"errors"
	"fmt"

	"rlserver/engine/limit"
)

var errPlanWithoutRule = errors.New("plans and overrides replace a rule's limits, so they need a limiter from Client.Rule")

func errUnitNotCounted(unit string) error {
	return fmt.Errorf("the cost is in %.40q, which no limit of the call counts: see Limit.Of", unit)
}

// A request is one call on a limiter. It is the operation for a limiter that has a
// limit of its own.
type request struct {
	single
	limit.Request
	limiter *Limiter
	key     string

	// Only a rule can use these.
	plan  string
	costs []limit.UnitCost
}

// init sets an empty request to a call on l. It works in place, since a request is
// large enough for a copy to show in BenchmarkEmbedded.
func (r *request) init(l *Limiter, key string, peek bool, opts []CallOption) {
	r.Request, r.limiter, r.key = l.plain, l, key
	r.Peek = peek
	r.apply(opts)
}

// name returns the name under which the request is counted.
func (r request) name() string { return nameOf(r.limiter.prefix, r.key) }

func (r request) validate() error { return r.validateCall() }

// validateCall checks the call's options. The limit was checked when it was parsed.
func (r *request) validateCall() error {
	switch {
	case r.plan != "":
		return errPlanWithoutRule
	case len(r.costs) > 0:
		return errUnitNotCounted(r.costs[0].Unit)
	}
	return r.ValidateCall()
}

func (r request) args() []any {
	form := &r.limiter.form
	args := make([]any, 0, 2+len(form.limit))
	return appendCall(append(append(args, form.name, r.name()), form.limit...), &r.Request)
}

// appendCall appends the options that belong to a call, and not to its limit.
func appendCall(args []any, r *limit.Request) []any {
	if r.Cost != 1 {
		args = append(args, "COST", r.Cost)
	}
	if r.ID != "" {
		args = append(args, "ID", r.ID)
	}
	if r.TTL != 0 {
		args = append(args, "TTL", limit.FormatDuration(r.TTL))
	}
	if r.Delay != 0 {
		args = append(args, "DELAY", limit.FormatDuration(r.Delay))
	}
	if r.Force {
		args = append(args, "FORCE")
	}
	if r.Peek {
		args = append(args, "PEEK")
	}
	return args
}

func (r request) asPeek() request {
	r.Peek, r.Force = true, false
	return r
}

func (r request) charge(int) charge {
	key := cacheKey{hashName(r.limiter.prefix, r.key), r.limiter.kind}
	return charge{key: key, limit: r.Limit, cost: r.Cost, token: r.ID, delayMs: r.Delay.Milliseconds(), peek: r.Peek, force: r.Force}
}

func (r request) decideLocally(s *store) (d limit.Decision, err error) {
	err = s.decideOne(&r, &d)
	return d, err
}

func (r request) decideStatically(f staticFallback) (limit.Decision, error) {
	d, err := f.decide(r.Request)
	if r.Shadow {
		d.Waive()
	}
	return d, err
}

func (r request) degrade(c *Client, f Fallback, cause error) (Decision, error) {
	return fallBack(c, f, r, cause)
}
