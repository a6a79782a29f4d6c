// Package forwardauth answers a reverse proxy that asks whether to serve a request:
// nginx's auth_request, Caddy's forward_auth, Traefik's ForwardAuth and Envoy's
// ext_authz. The routes of the rules file turn the request into one limiter.Check.
//
// Proxies are set to admit a request when the answer is a 5xx. So only an outage
// gets one, and nothing that a visitor can send does:
//
//	200  admitted, or no route limits the request
//	429  refused, or a key cannot be counted
//	401  the proxy's token is wrong
//	403  the token's user may not decide on a key
//	503  the disk is failing, or the cluster has no leader
//
// 200 and 429 have no body, since nginx and Caddy drop a connection that has one unread.
package forwardauth

import (
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/limitheader"
	"rlserver/internal/service"
	"rlserver/rules"
	"rlserver/server/api"
)

const (
	prefix = "/auth"
	// The latency of one in sampleEvery requests is recorded.
	sampleEvery = 32
	// fullRetry is the wait that a visitor is told when memory is full.
	fullRetry = time.Second
	// holderTTL is how long the token of a lease is remembered. It only has to
	// last until the release that follows at once.
	holderTTL = 15 * time.Second
)

var errNoToken = errors.New("NOAUTH the request has no " + rules.TokenHeader)

// Handles reports whether a request is for a Handler. Ask before cleaning the path:
// Envoy appends the visitor's own, and "/auth/../x" must lead nowhere else.
func Handles(r *http.Request) bool {
	rest, found := strings.CutPrefix(r.URL.Path, prefix)
	return found && (rest == "" || rest[0] == '/')
}

// A Handler serves /auth and every path below it. It is safe for concurrent use.
type Handler struct {
	service *service.Service
	headers limitheader.Writer
	calls   sync.Pool // of *call
}

// New returns a Handler that decides on a service's keys, by its rules.
func New(svc *service.Service) *Handler {
	return &Handler{service: svc, calls: sync.Pool{New: func() any { return &call{warnings: svc.Warnings} }}}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		// Otherwise net/http reads the body before it sends the answer. A proxy that
		// passes on only the visitor's Content-Length would time out, and admit.
		w.Header().Set("Connection", "close")
	}
	user := h.authenticate(r)
	if user == nil {
		http.Error(w, "the proxy's "+rules.TokenHeader+" is missing or wrong", http.StatusUnauthorized)
		return
	}
	api.Admit(w, r)
	c := h.calls.Get().(*call)
	if c.uses++; c.uses%sampleEvery == 1 {
		defer h.sample(h.service.Now())
	}
	w.WriteHeader(h.decide(w.Header(), r, user, c))
	c.reset()
	h.calls.Put(c)
}

func (h *Handler) sample(start engine.Instant) { h.service.Sample(h.service.Now().Sub(start)) }

// authenticate returns the proxy's user, or nil. It ignores Authorization, which is the visitor's.
func (h *Handler) authenticate(r *http.Request) *acl.User {
	user, err := h.service.Users.Anonymous(), errNoToken
	if token := lastValue(r.Header, rules.TokenHeader); token != "" {
		user, err = h.service.Users.LoginToken(token, r.RemoteAddr)
	}
	if user == nil {
		h.service.Commands.CountError(err.Error())
		h.service.Warnings.Warn("/auth refuses a proxy's requests: set its "+rules.TokenHeader+" to the password, or to user:password",
			"proxy", r.RemoteAddr)
	}
	return user
}

// decide sets the headers of the answer, and returns its status.
func (h *Handler) decide(answer http.Header, r *http.Request, user *acl.User, c *call) int {
	inForce := h.service.Limiter.Rules()
	if inForce == nil && h.service.Ready() != nil { // a node may be waiting for its cluster's rules
		return http.StatusServiceUnavailable
	}
	if len(inForce.Routes()) == 0 {
		h.service.Warnings.Warn("/auth admits every request: give --rules a file with [[routes]]")
		return http.StatusOK
	}
	if c.findKeys(inForce, r); len(c.check.Keys) == 0 {
		return http.StatusOK
	}
	for i := range c.check.Keys {
		if err := user.MayDecide(c.check.Keys[i].Key.Name()); err != nil {
			h.service.Commands.CountFailure(err)
			h.service.Warnings.Warn("/auth refuses a request whose key the proxy's user may not use", "error", err)
			return http.StatusForbidden
		}
	}
	c.check.Call = limit.Call{Request: limit.Request{Cost: 1}}
	err := h.service.Limiter.Do(&c.check)
	if errors.Is(err, limit.ErrNoHolder) { // only the key's leader knows its plan
		err = h.checkWithLease(&c.check)
	}
	if err != nil {
		return h.fail(answer, err)
	}
	return h.report(answer, &c.check.Verdict)
}

// checkWithLease takes the leases of a call and releases them at once, since a
// proxy does not say when a request ends. Leases that others hold still refuse it.
func (h *Handler) checkWithLease(check *limiter.Check) error {
	check.Call.ID, check.Call.TTL, check.Call.Verbose = rand.Text(), holderTTL, true
	if err := h.service.Limiter.Do(check); err != nil {
		return err
	}
	if !check.Verdict.Allowed {
		check.Verdict.RetryAfterMs = check.LikelyWaitMs()
		return nil
	}
	finish := limiter.Finish{Token: check.Call.ID}
	for i := range check.Keys {
		finish.Keys = append(finish.Keys, check.Keys[i].Key)
	}
	if err := h.service.Limiter.Do(&finish); err != nil {
		h.service.Warnings.Warn("/auth could not release a lease, which is held until it expires", "error", err)
	}
	// The response's headers leave out the leases, which are free again.
	rates := slices.DeleteFunc(check.Limits, func(o limiter.Outcome) bool { return o.Limit.Algorithm == limit.Lease })
	limit.Bind(&check.Verdict, 0, len(rates), func(i int) (*limit.Decision, bool) { return &rates[i].Decision, rates[i].Limit.Shadow })
	return nil
}

func (h *Handler) report(answer http.Header, verdict *limit.Decision) int {
	if verdict.Limit != limit.NoLimit {
		h.headers.Set(answer, nil, verdict.Limit, verdict.Remaining, time.UnixMilli(verdict.ResetAtMs))
	}
	if verdict.Allowed {
		return http.StatusOK
	}
	if verdict.RetryAfterMs != limit.Never {
		limitheader.SetRetryAfter(answer, limitheader.Wait(verdict.RetryAfterMs))
	}
	return http.StatusTooManyRequests
}

// fail answers a request that got no verdict. Unless the cause is an outage, a
// visitor may have brought it about, so the request is refused.
func (h *Handler) fail(answer http.Header, err error) int {
	h.service.Commands.CountFailure(err)
	switch {
	case errors.Is(err, keyspace.ErrUnavailable), errors.Is(err, keyspace.ErrUncertain):
		h.service.Warnings.Warn("/auth cannot decide, and leaves that to the proxy", "error", err)
		return http.StatusServiceUnavailable
	case errors.Is(err, engine.ErrFull):
		h.service.Warnings.Warn("/auth refuses the keys that do not fit in memory: raise --maxmemory")
		limitheader.SetRetryAfter(answer, fullRetry)
	default:
		h.service.Warnings.Warn("/auth refuses a request that it cannot count", "error", err)
	}
	return http.StatusTooManyRequests
}
