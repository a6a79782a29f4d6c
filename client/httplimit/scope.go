package httplimit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"rlserver/client"
	"rlserver/internal/httppath"
)

// A Scope gives the requests that it matches a limiter.
type Scope struct {
	// Method is the method to match, or "" for any. GET also matches HEAD,
	// which routers send to the same handler.
	Method string
	// Path is exact ("/login"), a prefix ("/api/*", which also matches "/api")
	// or a suffix ("*/export", "*.pdf"). "*" matches every path.
	//
	// Letter case, percent-encoding, dot segments and extra slashes in a
	// request make no difference.
	Path string
	// Limiter counts by [Middleware.Key]. It has a limit of its own, or names a
	// server rule: see [client.Client.Rule].
	Limiter *client.Limiter
	// ByKey are further limiters, each with a key of its own, such as the account
	// that a login names. A request must pass Limiter, if there is one, and then
	// each of these. Rules that follow one another are one call, which charges all
	// their keys or none.
	ByKey []KeyLimiter

	// RefundIf picks the responses that do not count, such as good logins: see
	// [StatusIs]. Every request is charged before the handler runs, so parallel
	// guesses cannot exceed the limit, and is refunded before its response is sent.
	//
	// The charge stays if the handler writes nothing, flushes before it has chosen
	// a status, panics, hijacks the connection or takes over 15 minutes to answer, or if
	// the caller hangs up first. A request that one of the scope's limiters refuses
	// costs nothing in the others.
	RefundIf func(Outcome) bool
}

// A KeyLimiter is a limiter with a key of its own.
type KeyLimiter struct {
	Limiter *client.Limiter
	// Key is like [Options.Key]. Return one spelling for each account, or every
	// variant of a name gets a fresh count.
	Key func(r *http.Request, identity string) string
	// Plan is like [Options.Plan], which does not apply to this key. It may be nil.
	Plan func(*http.Request) string
}

// A check is one limiter that a request must pass. The functions are behind
// pointers so that two checks can be compared.
type check struct {
	limiter  *client.Limiter
	keyed    *KeyLimiter         // nil for Options.Key and Options.Plan
	refundIf *func(Outcome) bool // nil if every outcome counts
	// hasLease is set once a request has met a lease in the limiter's rules.
	hasLease *atomic.Bool
}

func newCheck(limiter *client.Limiter, keyed *KeyLimiter, refundIf *func(Outcome) bool) []check {
	if limiter == nil {
		return nil
	}
	if *refundIf == nil {
		refundIf = nil
	}
	return []check{{limiter, keyed, refundIf, new(atomic.Bool)}}
}

// A table finds the checks for a request.
type table struct {
	rows         []row
	writes, rest []check
}

type row struct {
	matcher httppath.Matcher
	checks  []check
}

func newTable(opts *Options) (table, error) {
	rest := opts.Limiter
	if len(opts.Scopes) == 0 && opts.Writes == nil && rest == nil {
		var err error
		if rest, err = newDefaultLimiter(); err != nil {
			return table{}, err
		}
	}
	t := table{writes: newCheck(cmp.Or(opts.Writes, rest), nil, &opts.RefundIf), rest: newCheck(rest, nil, &opts.RefundIf)}
	if opts.RefundIf != nil && t.writes == nil {
		return table{}, errors.New("Options.RefundIf applies to Writes and Limiter, and there is neither: set RefundIf on the scope")
	}
	for _, s := range opts.Scopes {
		row, err := newRow(s)
		if err != nil {
			return table{}, fmt.Errorf("scope %q: %w", strings.TrimSpace(s.Method+" "+s.Path), err)
		}
		t.rows = append(t.rows, row)
	}
	return t, nil
}

func newRow(s Scope) (row, error) {
	checks := newCheck(s.Limiter, nil, &s.RefundIf)
	for _, keyed := range s.ByKey {
		if keyed.Limiter == nil || keyed.Key == nil {
			return row{}, errors.New("each of ByKey needs a Limiter and a Key")
		}
		if keyed.Plan != nil && !keyed.Limiter.IsRule() {
			return row{}, errors.New("a Plan in ByKey needs a limiter from Client.Rule")
		}
		checks = append(checks, newCheck(keyed.Limiter, &keyed, &s.RefundIf)...)
	}
	if len(checks) == 0 {
		return row{}, errors.New("it has no limiter: to exempt requests, use Skip")
	}
	matcher, err := httppath.NewMatcher(s.Method, s.Path)
	return row{matcher, checks}, err
}

// find returns the checks that r has to pass. The caller must not change them.
//
// Routers disagree on what a path such as /api/..%2Fstatic means, and we do not
// know which router is behind us. So r gets the checks of every interpretation,
// and an odd path cannot swap a strict limit for a lax one.
func (t *table) find(r *http.Request) []check {
	if len(t.rows) == 0 {
		return t.unmatched(r.Method)
	}
	resolved, others := httppath.Interpret(r.URL)
	found := t.match(r.Method, resolved)
	if len(others) > 0 {
		found = slices.Clone(found)
	}
	for _, path := range others {
		for _, c := range t.match(r.Method, path) {
			found = include(found, c)
		}
	}
	return found
}

// include adds a check. Two checks on the same count become the stricter of them,
// so that the count is not charged twice.
func include(found []check, c check) []check {
	for i := range found {
		other := &found[i]
		if stricter, shared := other.limiter.Stricter(c.limiter); shared && other.keyed == c.keyed {
			other.limiter = stricter
			if other.refundIf != c.refundIf {
				other.refundIf = nil
			}
			return found
		}
	}
	return append(found, c)
}

func (t *table) match(method, path string) []check {
	for i := range t.rows {
		if row := &t.rows[i]; row.matcher.Matches(method, path) {
			return row.checks
		}
	}
	return t.unmatched(method)
}

func (t *table) unmatched(method string) []check {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return t.rest
	default:
		return t.writes
	}
}
