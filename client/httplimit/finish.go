package httplimit

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"

	"rlserver/client"
)

// SetCost gives the true cost of a request in a unit, such as "tokens". A handler
// calls it with the request's context, at any time before it returns, and the last
// call for each unit wins. The cost is then settled in place of what [Options.Costs]
// reserved, even past the limit.
//
// It reports false if no middleware with Options.Costs has charged the request in units.
func SetCost(ctx context.Context, unit string, cost int64) bool {
	t := trueCostsIn(ctx)
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byUnit[normalUnit(unit)] = cost
	return true
}

// trueCosts are in the context of a request that has costs in units. Stacked
// middlewares share one.
type trueCosts struct {
	mu     sync.Mutex
	byUnit map[string]int64
}

type trueCostsKey struct{}

func trueCostsIn(ctx context.Context) *trueCosts {
	t, _ := ctx.Value(trueCostsKey{}).(*trueCosts)
	return t
}

func (t *trueCosts) snapshot() map[string]int64 {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.byUnit)
}

func normalUnit(unit string) string { return strings.ToLower(strings.TrimSpace(unit)) }

// costIn returns the cost in a limiter's unit, however it is spelt in units.
func costIn(units map[string]int64, unit string) (cost int64, named bool) {
	if unit == "" {
		return 0, false
	}
	for name, cost := range units {
		if normalUnit(name) == unit {
			return cost, true
		}
	}
	return 0, false
}

// expectCosts makes room for the costs that the handler may set.
func (x *exchange) expectCosts() {
	if x.trueCosts == nil {
		x.trueCosts = trueCostsIn(x.request.Context())
	}
	if x.trueCosts == nil {
		x.trueCosts = &trueCosts{byUnit: map[string]int64{}}
	}
}

// finish releases the request's leases, and settles its true costs.
func (x *exchange) finish() {
	given := x.trueCosts.snapshot()
	for i := range x.reservations {
		res := &x.reservations[i]
		if !res.finishes {
			continue
		}
		group, token, costs := res.group(), res.token, res.finalCosts(given)
		send := func() error {
			_, err := group.Finish(context.Background(), token, costs...)
			if err != nil && !errors.Is(err, client.ErrUnavailable) { // a bad cost must not keep a lease
				_, _ = group.Finish(context.Background(), token)
			}
			return err
		}
		if err := send(); errors.Is(err, client.ErrUnavailable) {
			x.m.settleLater(send)
		} else if err != nil {
			x.m.logSettleError(x.request.Context(), err)
		}
	}
}

// finalCosts returns what a reservation is to be finished with, given the handler's costs.
func (res *reservation) finalCosts(given map[string]int64) []client.CallOption {
	switch {
	case res.refunded || res.owed:
		costs := []client.CallOption{client.Cost(0)}
		for unit := range res.units {
			costs = append(costs, client.CostOf(unit, 0))
		}
		return costs
	case res.limiter.IsRule():
		return (&charge{cost: res.cost, units: given}).costs()
	}
	if cost, named := costIn(given, res.limiter.Unit()); named {
		return []client.CallOption{client.Cost(cost)}
	}
	return []client.CallOption{client.Cost(res.cost)}
}
