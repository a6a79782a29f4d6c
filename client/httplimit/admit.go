package httplimit

import (
	"context"
	"crypto/rand"
	"net/http"

	"rlserver/client"
)

// admit charges r for one check. If it returns false, r has been answered.
func (m *Middleware) admit(w *response, r *http.Request, ch *check) bool {
	keyOf, token := m.opts.Key, ""
	if ch.key != nil {
		keyOf = *ch.key
	}
	if ch.refundIf != nil {
		token = rand.Text()
	}
	c := charge{limiter: ch.limiter, cost: m.cost(r), key: m.keyBy(keyOf, r)}
	d, err := c.allow(token)
	if err != nil || !d.Allowed {
		m.reject(w, r, c, d, err)
		return false
	}

	if ch.refundIf != nil { // the headers wait for the outcome
		m.exchangeOf(w, r).reserve(reservation{charge: c, token: token, decision: d, refundIf: *ch.refundIf})
	} else {
		m.setHeaders(w.Header(), &w.remaining, c.limiter, d)
	}
	if c.exhausts(d) {
		x := m.exchangeOf(w, r)
		x.exhausted = &exhausted{charge: c, decision: d, outer: x.exhausted}
	}
	return true
}

func (m *Middleware) cost(r *http.Request) int64 {
	if m.opts.Cost == nil {
		return 1
	}
	return m.opts.Cost(r)
}

// allow does not use the request's context, which the caller can cancel at will
// by closing its half of the connection. The client's timeout bounds the call.
func (c *charge) allow(token string) (client.Decision, error) {
	var ttl client.CallOption
	if token != "" {
		ttl = client.TTL(refundableFor)
	}
	return c.limiter.Allow(context.Background(), c.key, client.Cost(c.cost), client.Token(token), ttl)
}

// reject answers a request whose charge was refused or failed. The handler will
// not run, so the reservations that were made for it are refunded.
func (m *Middleware) reject(w *response, r *http.Request, c charge, d client.Decision, err error) {
	outer := exhaustedIn(r.Context())
	if x := w.exchange; x != nil {
		x.refundAll()
		outer = x.exhausted
	}
	if err != nil {
		m.opts.OnError(w.ResponseWriter, r, err)
		return
	}
	m.logIfProxyIgnored(r, c.key)
	limiter, longest := outer.longestWait(c.limiter, d)
	m.setHeaders(w.Header(), &w.remaining, limiter, longest)
	d.RetryAfter = longest.RetryAfter
	m.opts.OnRefusal(w.ResponseWriter, r, d)
}
