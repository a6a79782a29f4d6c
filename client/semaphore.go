package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rlserver/engine/limit"
)

// A Semaphore limits how much is under way at once for each key, by leases. A
// lease ends by itself, so a holder that dies frees its share. A Semaphore is
// safe for concurrent use.
type Semaphore struct {
	client   *Client
	prefix   string
	fallback Fallback
	plain    limit.Claim // one with no holder or options
}

// Semaphore returns a semaphore that lets the leases on each key add up to n, and
// ends each after ttl. The prefix is as for [Client.Limiter], and a limiter with
// the same one bans and resets the same keys.
func (c *Client) Semaphore(prefix string, n int64, ttl time.Duration) (*Semaphore, error) {
	s := &Semaphore{client: c, prefix: prefix, fallback: c.fallback, plain: limit.Claim{Max: n, TTL: ttl, Cost: 1}}
	if err := errors.Join(checkPrefix(prefix), s.claim("", "anyone").validate()); err != nil {
		return nil, fmt.Errorf("rlserver: semaphore %.64q: %w", prefix, err)
	}
	return s, nil
}

// MustSemaphore is [Client.Semaphore] for arguments that are written in the
// program. It panics if they are invalid.
func (c *Client) MustSemaphore(prefix string, n int64, ttl time.Duration) *Semaphore {
	return must(c.Semaphore(prefix, n, ttl))
}

// WithFallback returns a semaphore that shares s's leases, and follows f in an outage.
func (s *Semaphore) WithFallback(f Fallback) *Semaphore {
	changed := *s
	changed.fallback = f
	return &changed
}

// Acquire gives holder a lease on key if there is room, and says whether there
// was. A holder is 1 to 512 bytes that no other work uses, such as the result of
// [crypto/rand.Text]. Of the options, it takes [Cost].
//
// The same holder again renews its lease, for the whole ttl and at the cost that
// it then gives. A renewal that comes too late is a new claim, and may be refused.
func (s *Semaphore) Acquire(ctx context.Context, key, holder string, opts ...CallOption) (Decision, error) {
	q := s.claim(key, holder)
	for _, o := range opts {
		if o.kind == optionCost {
			q.Cost = o.number
		} else if o.kind != optionNone {
			return Decision{}, errors.New("rlserver: a lease takes no token, TTL, Force or Delay: its only option is Cost")
		}
	}
	return decide(ctx, s.client, s.fallback, q)
}

// Release ends holder's lease on key, and reports whether it had one. In an
// outage the error wraps [ErrUnavailable], and a lease on the server lasts out its ttl.
func (s *Semaphore) Release(ctx context.Context, key, holder string) (released bool, err error) {
	q := s.claim(key, holder)
	if err := q.validate(); err != nil {
		return false, fmt.Errorf("rlserver: %w", err)
	}
	return s.client.update(ctx, update{
		args:     []any{"RL.RELEASE", q.name(), holder},
		local:    func(local *store) (bool, error) { return local.engine.Release(q.name(), holder) },
		remember: func(h *history) { h.release(hashName(s.prefix, key), holder) },
	})
}

// A claim is the operation that asks for a lease.
type claim struct {
	single
	limit.Claim
	prefix, key string
}

func (s *Semaphore) claim(key, holder string) claim {
	q := claim{Claim: s.plain, prefix: s.prefix, key: key}
	q.Holder = holder
	return q
}

func (q claim) name() string { return nameOf(q.prefix, q.key) }

func (q claim) validate() error { return q.Validate() }

func (q claim) args() []any {
	return []any{"RL.ACQUIRE", q.name(), q.Max, limit.FormatDuration(q.TTL), q.Holder, "COST", q.Cost}
}

func (q claim) asPeek() claim {
	q.Cost = 0
	return q
}

func (q claim) charge(int) charge {
	key := cacheKey{hashName(q.prefix, q.key), kindLease}
	return charge{key: key, limit: limit.Limit{Max: q.Max, Window: q.TTL}, cost: q.Cost, token: q.Holder}
}

func (q claim) decideLocally(s *store) (limit.Decision, error) {
	return s.engine.Acquire(q.name(), q.Claim)
}

//nolint:unparam // the signature is that of every operation
func (q claim) decideStatically(f staticFallback) (d limit.Decision, _ error) {
	new(limit.Set).Acquire(&q.Claim, f.nowMs, &d)
	return f.apply(d, q.Cost), nil
}

func (q claim) degrade(c *Client, f Fallback, cause error) (Decision, error) {
	return fallBack(c, f, q, cause)
}
