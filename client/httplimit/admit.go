package httplimit

import (
	"crypto/rand"
	"errors"
	"net/http"

	"rlserver/client"
)

// admitAll charges r for each check in turn. If it returns false, r has been answered.
func (m *Middleware) admitAll(w *response, r *http.Request, checks []check) bool {
	if !m.opts.CountPreflights && isPreflight(r) {
		for i := range checks {
			if !m.admitPreflight(w, r, &checks[i]) {
				return false
			}
		}
		return true
	}
	var units map[string]int64
	if m.opts.Costs != nil {
		units = m.opts.Costs(r)
	}
	for len(checks) > 0 {
		n := together(checks)
		var c charge
		m.setCharge(&c, r, checks[:n], units)
		if !m.admit(w, r, &c, &checks[0]) {
			return false
		}
		checks = checks[n:]
	}
	return true
}

// together returns how many of the first checks can be charged in one call. They must
// be rules of one client, with the same RefundIf.
func together(checks []check) (n int) {
	first := &checks[0]
	for n = 1; n < len(checks) && first.limiter.IsRule(); n++ {
		next := &checks[n]
		if next.refundIf != first.refundIf || client.All(first.limiter.On(""), next.limiter.On("")).Err() != nil {
			break
		}
	}
	return n
}

// admit makes one charge. If it returns false, r has been answered.
func (m *Middleware) admit(w *response, r *http.Request, c *charge, ch *check) bool {
	var (
		token string
		ttl   client.CallOption
	)
	inUnits := m.opts.Costs != nil && (c.limiter.IsRule() || c.limiter.Unit() != "")
	if inUnits { // the token is forgotten once it is finished
		token = rand.Text()
	} else if ch.refundIf != nil || ch.hasLease.Load() {
		token, ttl = rand.Text(), client.TTL(refundableFor)
	}
	d, leased, err := c.allow(token, ttl)
	// Only the rule knows that it has a lease, so the first request finds out.
	if token == "" && errors.Is(err, client.ErrNoHolder) {
		ch.hasLease.Store(true)
		return m.admit(w, r, c, ch)
	}
	if err != nil || !d.Allowed {
		m.reject(w, r, *c, d, err)
		return false
	}

	if token != "" {
		res := reservation{charge: *c, token: token, decision: d, finishes: inUnits || leased}
		if ch.refundIf != nil {
			res.refundIf = *ch.refundIf
		}
		m.exchangeOf(w, r).reserve(res)
	}
	if inUnits {
		w.exchange.expectCosts()
	}
	if ch.refundIf == nil { // otherwise the headers wait for the outcome
		m.setHeaders(w.Header(), &w.remaining, c.limiter, d)
	}
	if c.exhausts(d) {
		x := m.exchangeOf(w, r)
		x.exhausted = &exhausted{charge: *c, decision: d, outer: x.exhausted}
	}
	return true
}

// reject answers a request whose charge was refused or failed. The handler will
// not run, so the reservations that were made for it are refunded.
func (m *Middleware) reject(w *response, r *http.Request, c charge, d client.Decision, err error) {
	w.committed = true // the response is not the handler's, so nothing is left to settle or merge
	outer := exhaustedIn(r.Context())
	if x := w.exchange; x != nil {
		x.refundAll()
		x.finish()
		outer, w.exchange = x.exhausted, nil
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
