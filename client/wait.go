package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"rlserver/engine/limit"
)

// ErrNever is returned by [Limiter.Wait] for a call that no wait would let through.
var ErrNever = errors.New("rlserver: the call can never be admitted")

// tokenSlack is how long a wait's own token is remembered past the longest wait
// that it can be given. It covers a slow reply, and the refund that follows it.
const tokenSlack = 30 * time.Second

// Wait charges key, and returns when the caller may act.
//
// Under sliding and bucket limits, callers are served in the order in which they
// came, from any process, and each makes one round trip. A fixed or counter limit, a
// lease, a lockout or a ban has no queue: Wait asks again when it has room.
//
// It returns a refusal at once, with [ErrNever] if
// no wait would do, or with an error that wraps [context.DeadlineExceeded] if
// ctx would end first. If ctx ends during the wait, the charge is refunded and its
// place given up. [Force] and [Delay] are errors.
func (l *Limiter) Wait(ctx context.Context, key string, opts ...CallOption) (Decision, error) {
	v, err := l.alone(key).Wait(ctx, opts...)
	return v.Decision, err
}

// Wait is [Limiter.Wait] for all the parts at once.
func (g Group) Wait(ctx context.Context, opts ...CallOption) (Verdict, error) {
	w, err := newWaiter(ctx, g, opts)
	if err != nil {
		return Verdict{}, err
	}
	c := w.client
	c.waits.RLock()
	if c.server == nil || ctx.Done() == nil {
		defer c.waits.RUnlock()
		return w.wait(ctx)
	}

	// A round trip that is under way has to end before its charge can be refunded.
	// The caller need not stay for either.
	type result struct {
		verdict Verdict
		err     error
	}
	done := make(chan result)
	go func() {
		defer c.waits.RUnlock()
		v, err := w.wait(ctx)
		select {
		case done <- result{v, err}:
		case <-ctx.Done():
			if v.Allowed {
				w.giveUp(ctx)
			}
		}
	}()
	select {
	case r := <-done:
		return r.verdict, r.err
	case <-ctx.Done():
		return Verdict{}, ctx.Err()
	}
}

// A waiter is one call of Wait.
type waiter struct {
	client *Client
	group  Group
	opts   []CallOption
	// requests are what the options ask of each part.
	requests []request
	// ownToken is set if the token was made up, so that the charge can be refunded.
	ownToken bool
	// queues is false if no limit of the call can have a queue.
	queues bool
}

func newWaiter(ctx context.Context, g Group, opts []CallOption) (*waiter, error) {
	requests, err := g.requests(false, opts)
	if err != nil {
		return nil, err
	}
	w := &waiter{client: requests[0].limiter.client, group: g, opts: slices.Clone(opts), requests: requests}
	switch {
	case requests[0].Force:
		return nil, errors.New("rlserver: Force charges at once and Wait waits for room: use Allow with Force")
	case requests[0].Delay != 0:
		return nil, errors.New("rlserver: Wait takes no Delay: give its context a deadline")
	}
	var token string
	for i := range requests {
		r := &requests[i]
		w.queues = w.queues || r.limiter.byRule || r.Algorithm == limit.Sliding || r.Algorithm == limit.Bucket
		if r.ID == "" && r.TTL == 0 && ctx.Done() != nil {
			token = cmp.Or(token, rand.Text())
			r.ID, w.ownToken = token, true
		}
	}
	w.opts = append(w.opts, Token(token))
	return w, w.client.ready(ctx)
}

func (w *waiter) wait(ctx context.Context) (Verdict, error) {
	// Wait for each reply even if ctx ends: only the reply says whether there is a charge to refund.
	patient := context.WithoutCancel(ctx)
	for {
		if err := w.pause(ctx, 0); err != nil {
			return Verdict{}, err
		}
		v, err := w.group.Allow(patient, w.attempt(ctx)...)
		if err != nil {
			return v, err
		}
		if v.Allowed {
			return w.takeTurn(ctx, v)
		}
		if v, err = w.checkPatience(ctx, v); err != nil {
			return v, err
		}
		if err := w.pause(ctx, v.RetryAfter); err != nil {
			return v, err
		}
	}
}

// patienceOf returns how long ctx has left.
func patienceOf(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return Never
}

// attempt returns the options of the next call.
//
// By default a token is remembered for as long as its charge counts, which under
// a month's quota is far longer than any wait. So the waiter's own token gets a
// TTL, which bounds the delay too. A limiter's own queue needs no such bound.
func (w *waiter) attempt(ctx context.Context) []CallOption {
	var delay time.Duration
	if w.queues {
		delay = max(0, patienceOf(ctx))
	}
	var ttl time.Duration
	if w.ownToken && (delay <= limit.TokenGrace || !w.group.alone || w.requests[0].limiter.byRule) {
		delay = min(delay, limit.TokenGrace)
		ttl = (delay + tokenSlack).Truncate(time.Second)
	}
	return append(slices.Clip(w.opts), Delay(delay), TTL(ttl))
}

// takeTurn waits for the moment that an admitted call was given.
func (w *waiter) takeTurn(ctx context.Context, v Verdict) (Verdict, error) {
	var err error
	if w.ownToken && v.HoldsLease() { // the caller lacks the token, so it could never release the lease
		err = fmt.Errorf("rlserver: %w", ErrNoHolder)
	} else {
		err = w.pause(ctx, v.RetryAfter)
	}
	if err != nil {
		w.giveUp(ctx)
		v.Allowed = false
		return v, err
	}
	v.RetryAfter = 0
	for i := range v.Parts {
		if v.Parts[i].Allowed {
			v.Parts[i].RetryAfter = 0
		}
	}
	return v, nil
}

// checkPatience returns an error if a refused call cannot be admitted before ctx ends.
func (w *waiter) checkPatience(ctx context.Context, refusal Verdict) (Verdict, error) {
	if refusal.RetryAfter == Never {
		return refusal, ErrNever
	}
	whole := refusal
	if _, bounded := ctx.Deadline(); bounded && w.queues {
		// A queue's refusal names only the part of the wait that is beyond the delay.
		peek, err := w.group.Peek(ctx, w.opts...)
		if err != nil {
			return refusal, err
		}
		if !peek.Allowed && peek.RetryAfter > refusal.RetryAfter {
			whole = peek
		}
	}
	if whole.RetryAfter > patienceOf(ctx) {
		return whole, fmt.Errorf("rlserver: the call would have to wait %v: %w", whole.RetryAfter, context.DeadlineExceeded)
	}
	return refusal, nil
}

// pause returns after d, or sooner with the reason why the wait is over.
func (w *waiter) pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-w.client.after(d):
		case <-ctx.Done():
		case <-w.client.closing.Done():
		}
	}
	if w.client.closing.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// giveUp refunds an admitted call. Errors are ignored: a charge that stays only makes the limit stricter.
func (w *waiter) giveUp(ctx context.Context) {
	partsByToken := map[string][]Part{}
	for i := range w.requests {
		if token := w.requests[i].ID; token != "" {
			partsByToken[token] = append(partsByToken[token], w.group.parts[i])
		}
	}
	nothing := []CallOption{Cost(0)}
	if first := &w.requests[0]; first.limiter.byRule {
		for _, cost := range first.costs {
			nothing = append(nothing, CostOf(cost.Unit, 0))
		}
	}
	for token, parts := range partsByToken {
		_, _ = All(parts...).Finish(context.WithoutCancel(ctx), token, nothing...)
	}
}
