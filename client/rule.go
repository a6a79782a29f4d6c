package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/rules"
)

// ErrNoRule is wrapped by the error for a key that no rule matches.
var ErrNoRule = rules.ErrNoRule

// Rule returns a limiter whose limits are kept on the server: each key gets those
// of the rule that matches "prefix:key". With no server, the rules are those of
// [Options.Rules] or [Options.RulesFile].
//
// In an outage the fallback goes by the rules in the options. Where those have
// none for a key, [FailLocal] applies the limit that the server last reported for
// it, or else the largest that the server has reported under the prefix.
func (c *Client) Rule(prefix string) (*Limiter, error) {
	err := checkPrefix(prefix)
	if err == nil && c.server == nil && c.rules == nil {
		err = errors.New("with no server, the options must give Rules or a RulesFile")
	}
	if err != nil {
		return nil, fmt.Errorf("rlserver: rule %.64q: %w", prefix, err)
	}
	return &Limiter{
		client: c, prefix: prefix, fallback: c.fallback, byRule: true, countHash: kindRule,
		plain: limit.Request{Cost: 1}, form: commandForm{name: "RL.CHECK"},
	}, nil
}

// MustRule is [Client.Rule] for a prefix that is written in the program. It
// panics if there is an error.
func (c *Client) MustRule(prefix string) *Limiter { return must(c.Rule(prefix)) }

// loadRules returns what gives the rules in force, or nil if the options have
// none. A file is followed until ctx ends.
func loadRules(ctx context.Context, opts *Options, logger *slog.Logger) (func() *rules.Rules, error) {
	switch {
	case opts.Rules != "":
		parsed, err := rules.Parse([]byte(opts.Rules))
		return func() *rules.Rules { return parsed }, err
	case opts.RulesFile != "":
		file, err := rules.Open(opts.RulesFile)
		if err != nil {
			return nil, err
		}
		go file.Watch(ctx, nil, logger)
		return file.Rules, nil
	}
	return nil, nil
}

// A ruleRequest is a request whose limits are those of its key's rule.
type ruleRequest struct{ request }

func (r ruleRequest) validate() error { return r.ValidateCall() }

func (r ruleRequest) asPeek() ruleRequest { return ruleRequest{r.request.asPeek()} }

func (r ruleRequest) charge(int) charge {
	c := r.request.charge(0)
	c.prefix = r.limiter.prefix
	return c
}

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
