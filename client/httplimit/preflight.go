package httplimit

import (
	"crypto/rand"
	"errors"
	"net/http"

	"rlserver/client"
)

// A CORS preflight must not use up the caller's limit, and must pass when that is
// spent, or the page could not read the 429 that follows. But anyone can send a
// preflight's headers, and a handler that ignores the method would then work for
// free. So a preflight reserves on a count of its own, and is refunded if the
// handler answered it as a preflight.

// preflightSuffix follows the address in the key of that count. As a suffix, it
// leaves the key within a rule's pattern such as "api:ip:*".
const preflightSuffix = ":preflight"

// maxPreflightBody allows for the "OK" that some frameworks send.
const maxPreflightBody = 16

// isPreflight reports whether r has the form of a browser's CORS preflight, which
// never has a body or credentials.
func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.ContentLength == 0 &&
		r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != "" &&
		r.Header["Authorization"] == nil && r.Header["Cookie"] == nil
}

// answersPreflight reports whether a response grants a preflight and does no more.
func answersPreflight(status int, h http.Header, bodyBytes int64) bool {
	return status < http.StatusMultipleChoices && bodyBytes <= maxPreflightBody && h.Get("Access-Control-Allow-Origin") != ""
}

// admitPreflight is admit for a preflight.
func (m *Middleware) admitPreflight(w *response, r *http.Request, ch *check) bool {
	token := rand.Text()
	c := charge{subject: subject{limiter: ch.limiter, key: m.addressKey(r) + preflightSuffix}, cost: m.cost(r)}
	d, leased, err := c.allow(token, client.TTL(refundableFor))
	if errors.Is(err, client.ErrNoRule) { // the rule names an exact address or a range
		c.subject = m.subjectOf(r, &check{limiter: ch.limiter})
		d, leased, err = c.allow(token, client.TTL(refundableFor))
	}
	if err != nil || !d.Allowed {
		m.reject(w, r, c, d, err)
		return false
	}
	x := m.exchangeOf(w, r)
	x.preflight = true
	x.reserve(reservation{charge: c, token: token, decision: d, finishes: leased})
	return true
}
