package httplimit

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	"rlserver/client"
	"rlserver/internal/limitheader"
)

// These are in net/http's canonical form, so they can index a Header directly.
const (
	ietfHeader       = "Ratelimit"
	ietfPolicyHeader = "Ratelimit-Policy"
)

// maxFieldInteger is the largest integer in a structured field (RFC 9651).
const maxFieldInteger = 999_999_999_999_999

// setHeaders reports d, unless it is an admission and h already reports a tighter
// limit. Shadow limits and unlimited rules are not reported. If spare is not nil
// it may be used to store a value, which saves an allocation.
func (m *Middleware) setHeaders(h http.Header, spare *[1]string, limiter *client.Limiter, d client.Decision) {
	if canRetry(d) {
		limitheader.SetRetryAfter(h, d.RetryAfter)
	}
	if d.Limit == client.NoLimit || limiter.IsShadow() || d.Allowed && m.opts.HeadersOnRefusalOnly {
		return
	}
	// Reading an outer middleware's headers back saves keeping state on the request.
	if outer := legacyQuota(h, 0); outer != unreadable {
		if d.Allowed && outer.tighterThan(quota{d.Remaining, limitheader.UnixUp(d.ResetAt)}) {
			return
		}
		delete(h, ietfHeader)
		delete(h, ietfPolicyHeader)
	}

	m.headers.Set(h, spare, d.Limit, d.Remaining, d.ResetAt)
	if m.opts.IETFHeaders {
		setIETFHeaders(h, limiter, d)
	}
}

// setIETFHeaders writes the fields of draft-ietf-httpapi-ratelimit-headers. Draft
// 12 renames r and t to a and w. Each draft allows parameters that it does not
// define, so one item with all four serves the readers of both.
func setIETFHeaders(h http.Header, limiter *client.Limiter, d client.Decision) {
	// A field's string is printable ASCII, in which only \ and " are special.
	name := `"` + url.PathEscape(limiter.Prefix()) + `"`
	policy := fmt.Sprintf("%s;q=%d", name, min(d.Limit, maxFieldInteger))
	// w must be whole seconds. It is left out for a burst, where q is not a rate.
	if n, window := limiter.Rate(); n == d.Limit && window > 0 && window%time.Second == 0 {
		policy += fmt.Sprintf(";w=%d", limitheader.SecondsUp(window))
	}
	wait := max(0, time.Until(d.ResetAt))
	if canRetry(d) {
		wait = d.RetryAfter // the drafts ask that the two agree
	}
	h.Set(ietfPolicyHeader, policy)
	h.Set(ietfHeader, fmt.Sprintf("%s;r=%[2]d;t=%[3]d;a=%[2]d;w=%[3]d", name, min(d.Remaining, maxFieldInteger), limitheader.SecondsUp(wait)))
}

func canRetry(d client.Decision) bool { return !d.Allowed && d.RetryAfter != client.Never }
