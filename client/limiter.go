package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"rlserver/engine/limit"
)

// A Limiter applies one limit, or the server's rules, to any number of keys, each
// with its own count. It is safe for concurrent use.
type Limiter struct {
	client   *Client
	prefix   string
	fallback Fallback
	byRule   bool          // the limit in plain is empty
	plain    limit.Request // a call with no options
	form     commandForm
	kind     uint64 // tells its counts in the history from other limiters'
}

// Limiter returns a limiter that counts each key under the name "prefix:key".
// The prefix cannot be empty or hold a colon or a brace.
//
// Limiters with the same prefix, algorithm, window and unit share their counts, in
// every process that uses the same server. Their amounts may differ. A Limiter
// holds no state itself, so one can be made for each call.
func (c *Client) Limiter(prefix string, lim Limit) (*Limiter, error) {
	parsed, err := lim.parse()
	if parsed.Algorithm == limit.Lease {
		err = errors.New("a lease is taken with a Semaphore, or under a rule")
	}
	if err := errors.Join(checkPrefix(prefix), err); err != nil {
		return nil, fmt.Errorf("rlserver: limiter %.64q: %w", prefix, err)
	}
	return &Limiter{
		client: c, prefix: prefix, fallback: c.fallback,
		plain: limit.Request{Limit: parsed, Cost: 1}, form: newCommandForm(&parsed), kind: kindOfLimit(parsed),
	}, nil
}

// MustLimiter is [Client.Limiter] for a prefix and limit that are written in
// the program. It panics if they are invalid.
func (c *Client) MustLimiter(prefix string, lim Limit) *Limiter { return must(c.Limiter(prefix, lim)) }

func must[T any](made *T, err error) *T {
	if err != nil {
		panic(err)
	}
	return made
}

// WithFallback returns a limiter that shares l's counts, and follows f in an outage.
func (l *Limiter) WithFallback(f Fallback) *Limiter {
	changed := *l
	changed.fallback = f
	return &changed
}

// Stricter returns the one limiter to charge in place of two that share their
// counts: it has the smaller amount, or else the smaller burst or longer lockout,
// and the stricter fallback. It reports false if they count apart. A rule is taken
// to share only with the same rule.
func (l *Limiter) Stricter(other *Limiter) (stricter *Limiter, shared bool) {
	a, b := &l.plain.Limit, &other.plain.Limit
	if l.client != other.client || l.prefix != other.prefix || !a.SameCount(b) {
		return nil, false
	}
	stricter = l
	if cmp.Or(cmp.Compare(a.Max, b.Max), cmp.Compare(cmp.Or(a.Burst, a.Max), cmp.Or(b.Burst, b.Max)), cmp.Compare(b.Lockout, a.Lockout)) > 0 {
		stricter = other
	}
	if f := l.fallback.stricter(other.fallback); f != stricter.fallback {
		stricter = stricter.WithFallback(f)
	}
	return stricter, true
}

// Prefix returns the prefix of the limiter's keys.
func (l *Limiter) Prefix() string { return l.prefix }

// Rate returns the amount and the window that the limit was made with. The window
// is 0 for one of the calendar, and both are for a rule.
func (l *Limiter) Rate() (n int64, window time.Duration) { return l.plain.Max, l.plain.Window }

// Unit returns what the limit counts, or "" if that is calls or the limiter is a rule.
func (l *Limiter) Unit() string { return l.plain.Unit }

// IsRule reports whether the limiter was made by [Client.Rule].
func (l *Limiter) IsRule() bool { return l.byRule }

// IsShadow reports whether the limit was made with [Limit.Shadow].
func (l *Limiter) IsShadow() bool { return l.plain.Shadow }

// Allow charges key if its limit has room, and says whether it had. A refusal
// costs nothing, a lockout aside. The key may be any bytes, of any length.
func (l *Limiter) Allow(ctx context.Context, key string, opts ...CallOption) (Decision, error) {
	return l.decide(ctx, key, false, opts)
}

// Peek says whether Allow would admit the call, and what remains as things
// stand. It charges nothing.
func (l *Limiter) Peek(ctx context.Context, key string, opts ...CallOption) (Decision, error) {
	return l.decide(ctx, key, true, opts)
}

func (l *Limiter) decide(ctx context.Context, key string, peek bool, opts []CallOption) (Decision, error) {
	var r request
	r.init(l, key, peek, opts)
	if l.byRule {
		r.ID = holderOf(&r.Request)
	}
	switch {
	case l.client.server == nil:
		return l.client.decideOneEmbedded(ctx, &r)
	case !l.byRule:
		return decide(ctx, l.client, l.fallback, r)
	case !r.needsLines():
		return decide(ctx, l.client, l.fallback, ruleRequest{r})
	}
	v, err := checkAll(ctx, l.fallback, []request{r})
	return v.Decision, err
}
