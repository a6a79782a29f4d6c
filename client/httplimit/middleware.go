// Package httplimit is net/http middleware that answers 429 to callers who are
// over a limit. It owns who a request is from, which limit it falls under, and
// the headers and body that tell the caller so.
//
// A request reaches the handler only if it is skipped, no limit covers it, or
// its limiter allows it. What a limiter decides in an outage is up to its
// [client.Fallback]. An error, such as a wrong password, is a 500.
package httplimit

import (
	"fmt"
	"log/slog"
	"net/http"

	"rlserver/client"
	"rlserver/internal/clientip"
	"rlserver/internal/limitheader"
)

// Options configure a [Middleware]. The zero value allows each address 60
// requests a minute, counted in this process.
type Options struct {
	// Scopes give some requests a limiter of their own. The first that matches
	// applies, in place of Writes and Limiter.
	Scopes []Scope
	// Writes limits the other requests that may change state: those with any
	// method but GET, HEAD, OPTIONS and TRACE.
	Writes *client.Limiter
	// Limiter limits all that is left. If it is nil they are not limited,
	// unless there are no Scopes or Writes either: then the default applies.
	Limiter *client.Limiter
	// RefundIf is [Scope.RefundIf] for Writes and Limiter.
	RefundIf func(Outcome) bool

	// Identity says how callers are told apart.
	Identity Identity
	// Key returns what a request is counted under, such as an API key or an
	// account. It is given the caller's identity to build on, and may return ""
	// to use just that. A caller who can choose the key can get a fresh count at will.
	Key func(r *http.Request, identity string) string
	// Cost returns the weight of a request. It defaults to 1.
	Cost func(*http.Request) int64
	// Plan returns the plan of the rules that a request is under, or "" to leave that
	// to its key's assignment or rule. It is for limiters from [client.Client.Rule].
	// Return only what you have verified: see [client.Plan].
	Plan func(*http.Request) string
	// Costs returns what a request is expected to cost in each unit, such as "tokens".
	// That is reserved before the handler runs, and stays charged unless the handler
	// gives the true cost to [SetCost]. Return nil to reserve nothing.
	Costs func(*http.Request) map[string]int64
	// Skip lets a request through uncounted.
	Skip func(*http.Request) bool
	// CountPreflights counts CORS preflights like other requests. By default they
	// are free, provided that the handler answers them as preflights.
	CountPreflights bool

	// HeadersOnRefusalOnly leaves the limit's headers off admitted requests.
	HeadersOnRefusalOnly bool
	// IETFHeaders adds RateLimit and RateLimit-Policy, for readers of drafts 11
	// and 12 of draft-ietf-httpapi-ratelimit-headers.
	IETFHeaders bool
	// Message is the text of a refusal. It defaults to "Too Many Requests".
	Message string

	// OnRefusal writes the status and body of a refusal, in place of the usual
	// ones. The limit's headers and Retry-After are already set.
	OnRefusal func(http.ResponseWriter, *http.Request, client.Decision)
	// OnError answers a request on which the limiter returned an error. By
	// default the error is logged, and the caller gets a 500 that does not show it.
	OnError func(http.ResponseWriter, *http.Request, error)
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Middleware limits the requests to the handlers that it wraps. It is safe for
// concurrent use.
type Middleware struct {
	opts     Options
	table    table
	resolver *clientip.Resolver
	logs     logThrottles
	owed     owedSettlements
	headers  limitheader.Writer
}

// New returns a Middleware, or what is wrong with the options.
func New(opts Options) (*Middleware, error) {
	m := &Middleware{opts: opts, logs: newLogThrottles()}
	var err error
	if m.resolver, err = opts.Identity.resolver(); err != nil {
		return nil, fmt.Errorf("httplimit: %w", err)
	}
	if m.table, err = newTable(&m.opts); err != nil {
		return nil, fmt.Errorf("httplimit: %w", err)
	}
	if opts.OnRefusal == nil {
		refusal := newPage(http.StatusTooManyRequests, opts.Message)
		m.opts.OnRefusal = func(w http.ResponseWriter, r *http.Request, d client.Decision) { refusal.serve(w, r, d.RetryAfter) }
	}
	if opts.OnError == nil {
		failure := newPage(http.StatusInternalServerError, "")
		m.opts.OnError = func(w http.ResponseWriter, r *http.Request, err error) {
			m.logLimiterError(r, err)
			failure.serve(w, r, 0)
		}
	}
	return m, nil
}

// Wrap returns a handler that calls next for the requests that are admitted.
// All the handlers that one Middleware wraps share its counts.
//
// Middlewares can be stacked, in one process or across a reverse proxy. Each
// charges for itself, from the outside in. The headers report the one with the
// least remaining or, on a refusal, the one with the longest wait.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var checks []check
		if m.opts.Skip == nil || !m.opts.Skip(r) {
			checks = m.table.find(r)
		}
		if len(checks) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		m.serve(&response{ResponseWriter: w}, r, checks, next)
	})
}

// serve charges r, and calls next if r is admitted. Whatever panics, be it the handler
// or a function of the options, the leases that r holds are released.
func (m *Middleware) serve(w *response, r *http.Request, checks []check, next http.Handler) {
	returned := false
	defer func() { w.end(returned) }()
	if !m.admitAll(w, r, checks) {
		return
	}
	if x := w.exchange; x != nil {
		r = x.requestForHandler()
	}
	next.ServeHTTP(w, r)
	returned = true
}
