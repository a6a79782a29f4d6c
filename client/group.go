package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"rlserver/engine/limit"
)

// A Part is one limiter and key in a group. [Limiter.On] makes one.
type Part struct{ request request }

// On returns the part of a group that charges key under l, which cannot be a rule.
func (l *Limiter) On(key string, opts ...CallOption) Part { return Part{l.request(key, false, opts)} }

// A Verdict is the answer to a group.
type Verdict struct {
	// Decision is that of the part that binds: the longest wait among those that
	// refuse, or else the least remaining. A shadow limit never binds.
	Decision
	// Parts say, in order, whether each part alone would admit the call.
	Parts []Decision
}

// AllowAll charges every part or none, in one atomic step. There may be up to 32,
// of any of c's limiters and keys, but no count may be named twice. [Force] on any
// part forces all.
//
// In an outage the group follows the strictest of its limiters' fallbacks:
// [FailClosed], then [FailLocal], then [FailOpen].
//
// On a cluster of several shards, the keys must share a hash tag, as "{acme}ada"
// and "{acme}" do. Otherwise the error is [ErrCrossSlot].
func (c *Client) AllowAll(ctx context.Context, parts ...Part) (Verdict, error) {
	return c.decideAll(ctx, parts, false)
}

// PeekAll says whether AllowAll would admit the call. It charges nothing.
func (c *Client) PeekAll(ctx context.Context, parts ...Part) (Verdict, error) {
	return c.decideAll(ctx, parts, true)
}

func (c *Client) decideAll(ctx context.Context, parts []Part, peek bool) (Verdict, error) {
	if len(parts) == 0 {
		return Verdict{}, errors.New("rlserver: a group needs at least one part")
	}
	g := group{client: c, requests: make([]request, len(parts)), decisions: make([]limit.Decision, len(parts))}
	fallback := FailOpen
	force := slices.ContainsFunc(parts, func(p Part) bool { return p.request.Force })
	for i, part := range parts {
		switch l := part.request.limiter; {
		case l == nil || l.client != c:
			return Verdict{}, fmt.Errorf("rlserver: part %d is not from a limiter of this client", i+1)
		case l.byRule:
			return Verdict{}, fmt.Errorf("rlserver: part %d is a rule, which cannot be in a group", i+1)
		default:
			fallback = fallback.stricter(l.fallback)
		}
		g.requests[i] = part.request
		g.requests[i].Peek, g.requests[i].Force = peek, force
	}

	d, err := decide(ctx, c, fallback, g)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Decision: d, Parts: make([]Decision, len(parts))}
	for i := range v.Parts {
		v.Parts[i] = newDecision(g.decisions[i], d.Cause)
	}
	return v, nil
}

// A group is the operation of several requests at once. Its answer is the
// verdict, and whatever gives that also fills in decisions.
type group struct {
	client    *Client
	requests  []request
	decisions []limit.Decision
}

func (g group) validate() error {
	for _, r := range g.requests {
		if err := r.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (g group) args() []any {
	args := []any{"RL.ALL"}
	for i, r := range g.requests {
		if i > 0 {
			args = append(args, "AND")
		}
		args = r.appendTerms(append(args, r.name(), r.Algorithm.String()))
	}
	return args
}

func (g group) read(reply any) (verdict limit.Decision, err error) {
	items, _ := reply.([]any)
	if len(items) != 1+len(g.decisions) {
		return verdict, notADecision(reply)
	}
	for i, item := range items[1:] {
		if g.decisions[i], err = readDecision(item); err != nil {
			return verdict, err
		}
	}
	return readDecision(items[0])
}

func (g group) size() int               { return len(g.requests) }
func (g group) charge(i int) charge     { return g.requests[i].charge(0) }
func (g group) parts() []limit.Decision { return g.decisions }

func (g group) asPeek() group {
	g.requests = slices.Clone(g.requests)
	for i, r := range g.requests {
		g.requests[i] = r.asPeek()
	}
	return g
}
