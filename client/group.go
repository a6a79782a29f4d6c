package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rlserver/engine/limit"
)

// A Part is one limiter and key in a [Group]. [Limiter.On] makes one.
type Part struct {
	limiter *Limiter
	key     string
	opts    []CallOption
}

// On returns the part of a group that charges key under l. Its options beat those
// of the group's call. Under a rule, only the [Plan] can differ from part to part.
func (l *Limiter) On(key string, opts ...CallOption) Part { return Part{l, key, slices.Clone(opts)} }

// A Group is up to 32 parts that are charged together: all of them, or none. It
// holds no state, so one can be made for each call, or kept and shared.
//
// In an outage it follows the strictest of its limiters' fallbacks: [FailClosed],
// then [FailLocal], then [FailOpen].
type Group struct {
	parts []Part
	// alone is set for a call on one Limiter, whose decision is its limit's own
	// even if that is a shadow.
	alone bool
}

// All returns the group of some parts. They must be of one client, and either all
// under rules or all under limits of their own, of which no two may be the same
// count. In a cluster, their keys may be on any shards.
func All(parts ...Part) Group { return Group{parts: parts} }

func (l *Limiter) alone(key string) Group { return Group{parts: []Part{l.On(key)}, alone: true} }

// A Verdict is the answer to a [Group].
type Verdict struct {
	// Decision is that of the limit that binds: the longest wait among those that
	// refuse, or else the least remaining. A shadow limit never binds.
	Decision
	// Parts say, in order, whether each part alone would admit the call.
	Parts []Decision
	// Limits are what each limit of each key said, in a group of rules. In an outage
	// they are those of the client's own rules, as this process has counted them.
	Limits []LimitDecision
}

// HoldsLease reports whether the call was given a lease, which [Group.Finish] releases.
func (v Verdict) HoldsLease() bool {
	return v.Allowed && slices.ContainsFunc(v.Limits, func(l LimitDecision) bool { return l.Algorithm == limit.Lease.String() })
}

// Err returns why the parts cannot be a group, or nil. Every call on the group returns it too.
func (g Group) Err() error {
	if len(g.parts) == 0 {
		return errors.New("rlserver: a group needs at least one part")
	}
	for i, part := range g.parts {
		switch l, first := part.limiter, g.parts[0].limiter; {
		case l == nil || l.client != first.client:
			return errForeignPart(i)
		case l.byRule != first.byRule:
			return fmt.Errorf("rlserver: of parts 1 and %d, one is a rule and one has a limit of its own, and a group cannot mix them", i+1)
		}
	}
	return nil
}

func errForeignPart(i int) error {
	return fmt.Errorf("rlserver: part %d is not from a limiter of this client", i+1)
}

// Allow charges every part or none. The options apply to all the parts: a cost in
// a unit, to those that count it. [Force] or [Delay] on any part applies to all.
func (g Group) Allow(ctx context.Context, opts ...CallOption) (Verdict, error) {
	return g.decide(ctx, false, opts)
}

// Peek says whether Allow would admit the call. It charges nothing.
func (g Group) Peek(ctx context.Context, opts ...CallOption) (Verdict, error) {
	return g.decide(ctx, true, opts)
}

// AllowAll is [Group.Allow] on the group of some of c's parts.
func (c *Client) AllowAll(ctx context.Context, parts ...Part) (Verdict, error) {
	return c.decideAll(ctx, parts, false)
}

// PeekAll is [Group.Peek] on the group of some of c's parts.
func (c *Client) PeekAll(ctx context.Context, parts ...Part) (Verdict, error) {
	return c.decideAll(ctx, parts, true)
}

func (c *Client) decideAll(ctx context.Context, parts []Part, peek bool) (Verdict, error) {
	if len(parts) > 0 && (parts[0].limiter == nil || parts[0].limiter.client != c) {
		return Verdict{}, errForeignPart(0)
	}
	return All(parts...).decide(ctx, peek, nil)
}

// requests returns each part's request in a call with some options.
func (g Group) requests(peek bool, opts []CallOption) ([]request, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	requests := make([]request, len(g.parts))
	var (
		force bool
		delay time.Duration
	)
	for i, part := range g.parts {
		r := &requests[i]
		r.init(part.limiter, part.key, peek, opts)
		r.apply(part.opts)
		force, delay = force || r.Force, max(delay, r.Delay)
	}
	for i := range requests {
		requests[i].Force, requests[i].Delay = force, delay
	}
	return requests, nil
}

func (g Group) decide(ctx context.Context, peek bool, opts []CallOption) (Verdict, error) {
	requests, err := g.requests(peek, opts)
	if err != nil {
		return Verdict{}, err
	}
	first, fallback := requests[0].limiter, FailOpen
	for _, part := range g.parts {
		fallback = fallback.stricter(part.limiter.fallback)
	}
	switch {
	case first.byRule:
		return checkAll(ctx, fallback, requests)
	case g.alone:
		d, err := decide(ctx, first.client, fallback, requests[0])
		return Verdict{Decision: d}, err
	default:
		return chargeAll(ctx, fallback, requests)
	}
}
