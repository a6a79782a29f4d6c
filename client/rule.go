package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"rlserver/engine/limit"
	"rlserver/rules"
)

// ErrNoRule is wrapped by the error for a key that no rule matches.
var ErrNoRule = rules.ErrNoRule

// ErrNoHolder is wrapped by the error for a call that has no [Token], under a rule that has a lease.
var ErrNoHolder = limit.ErrNoHolder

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
		client: c, prefix: prefix, fallback: c.fallback, byRule: true, kind: kindRule,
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

// rulesInForce returns the client's own rules, or nil.
func (c *Client) rulesInForce() *rules.Rules {
	if c.rules == nil {
		return nil
	}
	return c.rules()
}

func (c *Client) hasPlans() bool { return c.rules != nil && len(c.rules().Plans()) > 0 }

func (c *Client) hasUnit(unit string) bool { return c.rules != nil && c.rules().HasUnit(unit) }

// needsLines reports whether the history needs each limit's line from the server: to
// tell leases and units from calls, or to learn the key's plan.
func (r *request) needsLines() bool {
	return r.ID != "" || len(r.costs) > 0 || r.limiter.client.hasPlans()
}

// A ruleRequest is the operation of a call on one key under its rule, that wants only the verdict.
type ruleRequest struct{ request }

func (r ruleRequest) validate() error { return r.ValidateCall() }

func (r ruleRequest) args() []any {
	args := append(make([]any, 0, 2), r.limiter.form.name)
	return appendCall(appendSubject(args, r.name(), r.plan), &r.Request)
}

func (r ruleRequest) charge(int) charge {
	c := r.request.charge(0)
	c.prefix = r.limiter.prefix
	return c
}

func (r ruleRequest) degrade(c *Client, f Fallback, cause error) (Decision, error) {
	full, err := newCheck([]request{r.request})
	if err != nil {
		return Decision{}, err
	}
	return full.degrade(c, f, cause)
}
