package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

// Settle gives the true cost of the charge that was made on key with a [Token],
// under every limiter with this prefix and unit. 0 is a refund, and more than was
// reserved is charged now, even past the limit. It reports whether the charge still
// counted, or something was charged. For a limit with a unit, it is [Limiter.Finish].
//
// In an outage the error wraps [ErrUnavailable], and only what [FailLocal] counts
// is settled. It is safe to call again.
func (l *Limiter) Settle(ctx context.Context, key, token string, cost int64) (settled bool, err error) {
	if l.plain.Unit != "" {
		return l.Finish(ctx, key, token, Cost(cost))
	}
	name := nameOf(l.prefix, key)
	return l.client.update(ctx, update{
		args: []any{"RL.SETTLE", name, token, cost},
		local: func(s *store) (bool, error) {
			r := limiter.Settle{Key: keyOf(name), Settlement: limit.Settlement{Token: token, Cost: cost}}
			err := s.limiter.Do(&r)
			return r.Settled, err
		},
		remember: func(h *history) { h.settle(hashName(l.prefix, key), token, limit.Cost{Amount: cost}) },
	})
}

// Finish is [Group.Finish] for one key.
func (l *Limiter) Finish(ctx context.Context, key, token string, costs ...CallOption) (known bool, err error) {
	return l.alone(key).Finish(ctx, token, costs...)
}

// Finish ends the call that was admitted with a [Token]. It releases the token's
// leases, and settles the true costs that are given by [Cost] and [CostOf]. A cost
// that is left out stays as it was charged. It reports whether any key knew the token.
//
// In an outage the error wraps [ErrUnavailable], and only what [FailLocal] counts
// is finished. It is safe to call again.
func (g Group) Finish(ctx context.Context, token string, costs ...CallOption) (known bool, err error) {
	if err := g.Err(); err != nil {
		return false, err
	}
	trueCosts, err := g.trueCosts(costs)
	if err != nil {
		return false, fmt.Errorf("rlserver: %w", err)
	}
	c := g.parts[0].limiter.client
	r := limiter.Finish{Token: token, Costs: trueCosts}
	args := []any{"RL.FINISH"}
	for i, part := range g.parts {
		if i > 0 {
			args = append(args, "AND")
		}
		name := nameOf(part.limiter.prefix, part.key)
		r.Keys, args = append(r.Keys, keyOf(name)), append(args, name)
	}
	args = append(args, "ID", token)
	for _, cost := range trueCosts {
		if args = append(args, "COST"); cost.Unit != "" {
			args = append(args, cost.Unit)
		}
		args = append(args, cost.Amount)
	}
	return c.update(ctx, update{
		args: args,
		local: func(s *store) (bool, error) {
			err := s.limiter.Do(&r)
			if errors.Is(err, limiter.ErrNoUnit) && c.server != nil { // the server's rules may have the unit
				r.Costs = slices.DeleteFunc(slices.Clone(trueCosts), func(cost limit.Cost) bool { return cost.Unit != "" && !c.hasUnit(cost.Unit) })
				err = s.limiter.Do(&r)
			}
			return r.Known > 0, err
		},
		remember: func(h *history) {
			for _, part := range g.parts {
				name := hashName(part.limiter.prefix, part.key)
				h.release(name, token)
				for _, cost := range trueCosts {
					h.settle(name, token, cost)
				}
			}
		},
	})
}

// trueCosts returns the costs in some options, once for each unit. As in Allow,
// Cost is in the unit of each part that has a limit of its own.
func (g Group) trueCosts(opts []CallOption) (costs []limit.Cost, err error) {
	for _, o := range opts {
		if o.kind != optionNone && o.kind != optionCost && o.kind != optionUnitCost {
			return nil, errors.New("the only options of Finish are Cost and CostOf")
		}
		counted := o.kind == optionNone
		for _, part := range g.parts {
			l, unit := part.limiter, o.text
			if o.kind == optionCost {
				unit = l.plain.Unit
			}
			if o.kind == optionCost || o.kind == optionUnitCost && unit != "" && (l.byRule || unit == l.plain.Unit) {
				costs = slices.DeleteFunc(costs, func(c limit.Cost) bool { return c.Unit == unit })
				costs, counted = append(costs, limit.Cost{Unit: unit, Amount: o.number}), true
			}
		}
		if !counted {
			return nil, errUnitNotCounted(o.text)
		}
	}
	return costs, nil
}
