package httplimit

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"rlserver/client"
)

// An Outcome is a handler's response, just before its header is sent.
type Outcome struct {
	Request *http.Request
	Status  int
	Header  http.Header
}

// StatusIs returns a [Scope.RefundIf] that refunds responses with these statuses.
func StatusIs(statuses ...int) func(Outcome) bool {
	statuses = slices.Clone(statuses)
	return func(o Outcome) bool { return slices.Contains(statuses, o.Status) }
}

// refundableFor is the TTL of a reservation's token. With none, the server would keep
// a token for every request that counts, until the end of a month's quota.
const refundableFor = 15 * time.Minute

// A reservation is a charge that may be refunded or finished. It is made before the handler
// runs: if failures were charged afterwards, any number of parallel guesses would
// pass before the first was counted.
type reservation struct {
	charge
	token    string
	decision client.Decision
	refundIf func(Outcome) bool // nil if the status refunds nothing
	finishes bool               // it has leases to release, or true costs to come
	refunded bool
	owed     bool // the refund did not reach the server
}

// settle refunds the reservations that the outcome does not count against, and
// puts the resulting limit headers in x.pending. The status is noStatus if the
// handler chose none.
func (x *exchange) settle(status int, h http.Header) {
	for i := range x.reservations {
		res := &x.reservations[i]
		if res.refundIf == nil {
			continue
		}
		// After a hang-up the status may be a timeout's or a proxy's, and not a verdict.
		if status >= http.StatusOK && x.request.Context().Err() == nil && res.refundIf(Outcome{x.request, status, h}) {
			x.refund(res)
			x.refresh(res)
		}
		x.m.setHeaders(x.pendingHeader(), nil, res.limiter, res.decision)
	}
}

func (x *exchange) refund(res *reservation) {
	err := res.refund(res.token)
	res.owed = errors.Is(err, client.ErrUnavailable)
	if err != nil && !res.owed {
		x.m.logSettleError(x.request.Context(), err)
	}
	// A fallback's charge is in this process, and is refunded in an outage too.
	res.refunded = err == nil || res.decision.Degraded
}

func (x *exchange) refundAll() {
	for i := range x.reservations {
		x.refund(&x.reservations[i])
	}
	x.retryOwedRefunds()
}

// retryOwedRefunds is called once the refunds can no longer be undone.
func (x *exchange) retryOwedRefunds() {
	for _, res := range x.reservations {
		if res.owed {
			x.m.settleLater(func() error { return res.refund(res.token) })
		}
	}
}

// refresh updates a reservation's decision after a refund, for the headers.
func (x *exchange) refresh(res *reservation) {
	if !res.refunded || x.m.opts.HeadersOnRefusalOnly {
		return
	}
	if d, ok := res.peek(res.decision); ok {
		res.decision.Remaining, res.decision.ResetAt = d.Remaining, d.ResetAt
	}
}

// undoRefunds charges again for a handler that sent a status and then panicked
// or hijacked the connection. A refusal here means that the limit is spent anyway.
func (x *exchange) undoRefunds() {
	for i := range x.reservations {
		res := &x.reservations[i]
		refunded := res.refunded
		res.refunded, res.owed = false, false
		if !refunded || res.finishes { // finishing charges the cost again
			continue
		}
		if _, _, err := res.allow("", client.CallOption{}); err != nil {
			x.m.logger().ErrorContext(x.request.Context(), "httplimit: could not charge for an aborted response", "error", err)
		}
	}
}
