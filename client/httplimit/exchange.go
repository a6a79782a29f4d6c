package httplimit

import (
	"context"
	"net/http"
)

// An exchange is the state of a request that needs some: one with a reservation,
// one that exhausts a limit, or one that gets a 1xx response. Other requests have
// none, and so allocate less.
type exchange struct {
	m            *Middleware
	request      *http.Request
	reservations []reservation
	exhausted    *exhausted
	trueCosts    *trueCosts // nil unless the request has costs in units
	// pending holds the limit headers to add when the final header is sent.
	pending http.Header

	preflight bool
	status    int
	bodyBytes int64
}

func (x *exchange) pendingHeader() http.Header {
	if x.pending == nil {
		x.pending = make(http.Header)
	}
	return x.pending
}

// end runs after the handler. A response is complete unless the handler panicked
// or hijacked the connection.
func (x *exchange) end(h http.Header, complete bool) {
	switch {
	case !complete:
		x.undoRefunds()
	case x.preflight && answersPreflight(x.status, h, x.bodyBytes):
		x.refundAll()
	default:
		x.retryOwedRefunds()
	}
	x.finish()
}

// requestForHandler returns the request, with what the handler and inner middlewares
// look for in its context.
func (x *exchange) requestForHandler() *http.Request {
	if x.exhausted == nil && x.trueCosts == nil {
		return x.request
	}
	ctx := x.request.Context()
	if x.exhausted != nil {
		ctx = context.WithValue(ctx, exhaustedKey{}, x.exhausted)
	}
	if x.trueCosts != nil {
		ctx = context.WithValue(ctx, trueCostsKey{}, x.trueCosts)
	}
	return x.request.WithContext(ctx)
}

// exchangeOf returns the state of r, which it creates on first use.
func (m *Middleware) exchangeOf(w *response, r *http.Request) *exchange {
	if w.exchange == nil {
		w.exchange = &exchange{m: m, request: r, exhausted: exhaustedIn(r.Context())}
	}
	return w.exchange
}

func (x *exchange) reserve(res reservation) { x.reservations = append(x.reservations, res) }
