package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// ErrNever is returned by [Limiter.Wait] for a call that no wait would let through.
var ErrNever = errors.New("rlserver: the call can never be admitted")

// Forever is the length of a ban that has no end.
const Forever = limit.Forever

// A Limiter applies one limit, or the server's rules, to any number of keys, each
// with its own count. It is safe for concurrent use.
type Limiter struct {
	client    *Client
	prefix    string
	fallback  Fallback
	byRule    bool          // the limit in plain is empty
	plain     limit.Request // a call with no options
	form      commandForm
	countHash uint64 // tells its counts in the history from other limiters'
}

// Limiter returns a limiter that counts each key under the name "prefix:key".
// The prefix cannot be empty or hold a colon or a brace.
//
// Limiters with the same prefix, algorithm and window share their counts, in
// every process that uses the same server. Their amounts may differ. A Limiter
// holds no state itself, so one can be made for each call.
func (c *Client) Limiter(prefix string, lim Limit) (*Limiter, error) {
	plain, err := lim.parse()
	if err := errors.Join(checkPrefix(prefix), err); err != nil {
		return nil, fmt.Errorf("rlserver: limiter %.64q: %w", prefix, err)
	}
	return &Limiter{
		client: c, prefix: prefix, fallback: c.fallback,
		plain: plain, form: newCommandForm(lim), countHash: hashCount(plain.Limit),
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

// IsShadow reports whether the limit was made with [Limit.Shadow].
func (l *Limiter) IsShadow() bool { return l.plain.Shadow }

// Allow charges key if its limit has room, and says whether it had. A refusal
// costs nothing, a lockout aside. The key may be any bytes, of any length.
func (l *Limiter) Allow(ctx context.Context, key string, opts ...CallOption) (Decision, error) {
	return l.decide(ctx, l.request(key, false, opts))
}

// Peek says whether Allow would admit the call, and what remains as things
// stand. It charges nothing.
func (l *Limiter) Peek(ctx context.Context, key string, opts ...CallOption) (Decision, error) {
	return l.decide(ctx, l.request(key, true, opts))
}

// Wait is Allow, asked again after each refusal's RetryAfter until it admits
// the call. Those who wait on one key are admitted in no set order.
//
// It does not wait in vain. It returns the refusal at once, with [ErrNever] if
// no wait would do, or with an error that wraps [context.DeadlineExceeded] if
// ctx would end first.
func (l *Limiter) Wait(ctx context.Context, key string, opts ...CallOption) (Decision, error) {
	for {
		d, err := l.Allow(ctx, key, opts...)
		if err != nil || d.Allowed {
			return d, err
		}
		if d.RetryAfter == Never {
			return d, ErrNever
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < d.RetryAfter {
			return d, fmt.Errorf("rlserver: the call would have to wait %v: %w", d.RetryAfter, context.DeadlineExceeded)
		}
		select {
		case <-l.client.after(d.RetryAfter):
		case <-ctx.Done():
			return d, ctx.Err()
		case <-l.client.life.Done():
			return d, ErrClosed
		}
	}
}

// Settle gives the true cost of the charge that was made on key with a [Token],
// under every limiter with this prefix. 0 is a refund, and more than was reserved
// is charged now, even past the limit. It reports whether the charge still
// counted, or something was charged.
//
// In an outage the error wraps [ErrUnavailable], and only what [FailLocal] counts
// is settled. It is safe to call again.
func (l *Limiter) Settle(ctx context.Context, key, token string, cost int64) (settled bool, err error) {
	name := nameOf(l.prefix, key)
	return l.client.update(ctx, update{
		args: []any{"RL.SETTLE", name, token, cost},
		local: func(e *engine.Engine) (bool, error) {
			return e.Settle(name, limit.Settlement{Token: token, Cost: cost})
		},
		remember: func(h *history) { h.settle(hashName(l.prefix, key), token, cost, false) },
	})
}

// Ban refuses every call on key, under this prefix, for a time or [Forever]. It
// replaces an earlier ban, so one of a millisecond lifts that and keeps the counts.
//
// In an outage the error wraps [ErrUnavailable], and only [FailLocal] applies the
// ban, until the server next admits the key.
func (l *Limiter) Ban(ctx context.Context, key string, length time.Duration) error {
	name, word := nameOf(l.prefix, key), "FOREVER"
	if length != Forever {
		word = limit.FormatDuration(length)
	}
	_, err := l.client.update(ctx, update{
		args: []any{"RL.BAN", name, word},
		local: func(e *engine.Engine) (bool, error) {
			if l.client.server != nil { // the history keeps the ban, and sees it lifted
				return true, limit.ValidateBan(length)
			}
			return true, e.Ban(name, length)
		},
		remember: func(h *history) { h.ban(hashName(l.prefix, key), length) },
	})
	return err
}

// Reset forgets all that key has spent under this prefix, and its leases, lockouts
// and ban. In an outage it returns an error that wraps [ErrUnavailable], and clears
// only what [FailLocal] counts.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	name := nameOf(l.prefix, key)
	_, err := l.client.update(ctx, update{
		args:     []any{"DEL", name},
		local:    func(e *engine.Engine) (bool, error) { return true, e.Reset(name) },
		remember: func(h *history) { h.reset(hashName(l.prefix, key)) },
	})
	return err
}

func (l *Limiter) decide(ctx context.Context, r request) (Decision, error) {
	if l.byRule {
		return decide(ctx, l.client, l.fallback, ruleRequest{r})
	}
	return decide(ctx, l.client, l.fallback, r)
}
