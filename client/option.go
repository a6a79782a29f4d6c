package client

import (
	"time"

	"rlserver/engine/limit"
)

// A CallOption changes one call on a [Limiter]. The zero value changes nothing.
type CallOption struct {
	// An option is data, as a function would move every request to the heap.
	cost    int64
	hasCost bool
	force   bool
	token   string
	ttl     time.Duration
}

// Cost gives a call a weight other than 1, from 0 to 10^15.
func Cost(n int64) CallOption { return CallOption{cost: n, hasCost: true} }

// Token names a charge, in up to 512 bytes. While the charge counts, the same
// token on the same key passes again for nothing. [Limiter.Settle] can change its
// cost for that long, and in any case for 15 minutes. An empty token is none.
//
// It must come from the application, never from its caller, who could repeat one
// to pass for free.
func Token(token string) CallOption { return CallOption{token: token} }

// TTL sets how long a [Token] is remembered, for work that may be settled more
// than 15 minutes later.
func TTL(d time.Duration) CallOption { return CallOption{ttl: d} }

// Force charges the cost whether or not it fits, for work that is already done.
// [Decision.Allowed] says whether it did fit. It is for [Limiter.Allow] and
// [Limiter.On].
//
// No fallback can record a cost on the server. So in an outage, a forced call
// returns an error that wraps [ErrUnavailable]. With a [Token], it is safe to
// call again.
func Force() CallOption { return CallOption{force: true} }

func (o CallOption) applyTo(r *limit.Request) {
	if o.hasCost {
		r.Cost = o.cost
	}
	if o.token != "" {
		r.ID = o.token
	}
	if o.ttl != 0 {
		r.TTL = o.ttl
	}
	r.Force = r.Force || o.force
}
