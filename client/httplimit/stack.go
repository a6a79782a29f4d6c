package httplimit

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"rlserver/client"
)

// An exhausted is an admitted charge that used up its limit. If an inner middleware
// then refuses the request, Retry-After must allow for both limits. So these charges
// form a linked list, which inner middlewares find in the request's context.
type exhausted struct {
	charge
	decision client.Decision
	outer    *exhausted
	peeked   atomic.Bool // a Retry-After already allows for this and all outer limits
}

type exhaustedKey struct{}

func exhaustedIn(ctx context.Context) *exhausted {
	e, _ := ctx.Value(exhaustedKey{}).(*exhausted)
	return e
}

// longestWait returns the refusal that lasts longest: d, or one that a retry
// would get from a limit in the list.
func (e *exhausted) longestWait(limiter *client.Limiter, d client.Decision) (*client.Limiter, client.Decision) {
	for ; e != nil && canRetry(d); e = e.outer {
		e.peeked.Store(true)
		if retry := e.retry(); retry.RetryAfter > d.RetryAfter {
			limiter, d = e.limiter, retry
		}
	}
	return limiter, d
}

// retry returns the decision that a retry would get now. It has to peek, since
// most limits have room again long before their reset. If the peek fails, it
// gives the time to the reset, which is always long enough.
func (e *exhausted) retry() client.Decision {
	d, ok := e.peek(e.decision)
	if !ok {
		d = e.decision
		d.Allowed, d.RetryAfter = false, time.Until(d.ResetAt)
	}
	return d
}

// extendRetryAfter lengthens the Retry-After of the handler, or of the service
// behind it, if a limit that this request exhausted needs a longer wait.
func (x *exchange) extendRetryAfter(h http.Header) {
	if x.exhausted == nil || x.exhausted.peeked.Load() {
		return
	}
	if wait, ok := retryAfter(h); ok {
		if limiter, d := x.exhausted.longestWait(nil, client.Decision{RetryAfter: wait}); limiter != nil {
			x.m.setHeaders(h, nil, limiter, d)
		}
	}
}
