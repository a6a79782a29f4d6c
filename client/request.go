package client

import (
	"rlserver/engine"
	"rlserver/engine/limit"
)

// A request is the operation of one call on a limiter.
type request struct {
	single
	limit.Request
	limiter *Limiter
	key     string
}

func (l *Limiter) request(key string, peek bool, opts []CallOption) request {
	r := request{Request: l.plain, limiter: l, key: key}
	r.Peek = peek
	for _, opt := range opts {
		opt.applyTo(&r.Request)
	}
	return r
}

// name returns the name under which the request is counted.
func (r request) name() string { return nameOf(r.limiter.prefix, r.key) }

func (r request) validate() error { return r.Validate() }

func (r request) args() []any {
	form := &r.limiter.form
	args := make([]any, 0, 2+len(form.limit))
	return r.appendTerms(append(args, form.name, r.name()))
}

// appendTerms appends the words of the limit, and then those of the call.
func (r request) appendTerms(args []any) []any {
	args = append(args, r.limiter.form.limit...)
	if r.Cost != 1 {
		args = append(args, "COST", r.Cost)
	}
	if r.ID != "" {
		args = append(args, "ID", r.ID)
	}
	if r.TTL != 0 {
		args = append(args, "TTL", limit.FormatDuration(r.TTL))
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
	key := cacheKey{hashName(r.limiter.prefix, r.key), r.limiter.countHash}
	return charge{key: key, limit: r.Limit, cost: r.Cost, token: r.ID, peek: r.Peek, force: r.Force}
}

func (r request) decideLocally(e *engine.Engine) (limit.Decision, error) {
	return e.Ask(r.name(), r.Request)
}

func (r request) decideStatically(f staticFallback) (limit.Decision, error) {
	d, err := f.decide(r.Request)
	if r.Shadow {
		d.Waive()
	}
	return d, err
}
