package client

import (
	"slices"
	"strings"
	"time"

	"rlserver/engine/limit"
)

// A CallOption changes one call on a [Limiter] or a [Group]. The zero value changes
// nothing. Of two that set the same thing, the later wins.
type CallOption struct {
	// An option is data, as a function would move every request to the heap.
	kind   optionKind
	number int64
	text   string
}

type optionKind uint8

const (
	optionNone optionKind = iota
	optionCost
	optionUnitCost
	optionToken
	optionTTL
	optionForce
	optionDelay
	optionPlan
)

// optionIf returns o, or no option.
func optionIf(given bool, o CallOption) CallOption {
	if given {
		return o
	}
	return CallOption{}
}

// Cost gives a call a weight other than 1, from 0 to 10^15. Under a rule, it is
// charged to the limits that have no unit.
func Cost(n int64) CallOption { return CallOption{kind: optionCost, number: n} }

// CostOf gives a call's cost in a unit, such as "tokens". A rule's limit whose unit
// the call leaves out is charged nothing, and refuses if it has nothing left. With
// the empty unit, CostOf is [Cost].
func CostOf(unit string, n int64) CallOption {
	if unit == "" {
		return Cost(n)
	}
	return CallOption{kind: optionUnitCost, number: n, text: strings.ToLower(strings.TrimSpace(unit))}
}

// Plan gives a rule's key the limits of a plan in the rules, for this call. It
// beats the key's rule and [Limiter.Assign]. An empty name is none.
func Plan(name string) CallOption {
	name = strings.TrimSpace(name)
	return optionIf(name != "", CallOption{kind: optionPlan, text: name})
}

// Token names a charge, in up to 512 bytes. While the charge counts, the same
// token on the same key passes again for nothing. [Limiter.Settle] and [Limiter.Finish]
// can change its cost for that long, and in any case for 15 minutes. It is also the
// holder of the leases that a rule gives. An empty token is none.
//
// It must come from the application, never from its caller, who could repeat one
// to pass for free.
func Token(token string) CallOption {
	return optionIf(token != "", CallOption{kind: optionToken, text: token})
}

// TTL sets how long a [Token] is remembered, for work that may be settled more
// than 15 minutes later.
func TTL(d time.Duration) CallOption {
	return optionIf(d != 0, CallOption{kind: optionTTL, number: int64(d)})
}

// Force charges the cost whether or not it fits, for work that is already done.
// [Decision.Allowed] says whether it did fit. Peek and Wait do not take it.
//
// No fallback can record a cost on the server. So in an outage, a forced call
// returns an error that wraps [ErrUnavailable]. With a [Token], it is safe to
// call again.
func Force() CallOption { return CallOption{kind: optionForce} }

// Delay admits a call that does not fit a sliding or bucket limit now, but will
// within d, behind all earlier such calls. The decision comes at once, and the
// caller must wait for its RetryAfter before acting. [Limiter.Wait] does both.
//
// d is rounded down to a millisecond, and one that is not positive is no delay.
func Delay(d time.Duration) CallOption {
	d = min(d, limit.MaxWindow).Truncate(time.Millisecond)
	return optionIf(d > 0, CallOption{kind: optionDelay, number: int64(d)})
}

func (r *request) apply(opts []CallOption) {
	for i := range opts {
		switch o := &opts[i]; o.kind {
		case optionNone:
		case optionCost:
			r.Cost = o.number
		case optionUnitCost:
			r.setCost(o.text, o.number)
		case optionToken:
			r.ID = o.text
		case optionTTL:
			r.TTL = time.Duration(o.number)
		case optionForce:
			r.Force = true
		case optionDelay:
			r.Delay = time.Duration(o.number)
		case optionPlan:
			r.plan = o.text
		}
	}
}

func (r *request) setCost(unit string, n int64) {
	switch i := slices.IndexFunc(r.costs, func(c limit.UnitCost) bool { return c.Unit == unit }); {
	case unit == r.Unit && unit != "":
		r.Cost = n
	case i >= 0:
		r.costs[i].Cost = n
	default:
		r.costs = append(r.costs, limit.UnitCost{Unit: unit, Cost: n})
	}
}
