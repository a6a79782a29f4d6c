package httplimit

import (
	"bytes"
	"log/slog"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
)

const gatewayRules = `
[plans]
free = ["2/minute", "1000/minute of tokens", "lease 1 2m"]
pro  = ["50/minute", "9000/minute of tokens", "lease 2 2m"]
[rules]
"key:*" = "plan free"
"org:*" = ["3/hour", "5000/month of microusd"]`

// A gateway limits by API key and organisation, and reserves the tokens that a header names.
type gateway struct {
	keys, orgs *client.Limiter
	opts       Options
	log        bytes.Buffer
}

func newGateway(t *testing.T) *gateway {
	t.Helper()
	c := newClient(t, client.Options{Clock: new(enginetest.Clock), Rules: gatewayRules})
	g := &gateway{keys: c.MustRule("key"), orgs: c.MustRule("org")}
	g.opts = Options{
		Logger: slog.New(slog.NewTextHandler(&g.log, nil)), IETFHeaders: true,
		Key:  func(*http.Request, string) string { return "k1" },
		Plan: func(r *http.Request) string { return r.Header.Get("Plan") },
		Costs: func(r *http.Request) map[string]int64 {
			n, _ := strconv.ParseInt(r.Header.Get("Tokens"), 10, 64)
			return map[string]int64{"Tokens": n}
		},
		Scopes: []Scope{{
			Path: "*", Limiter: g.keys,
			ByKey: []KeyLimiter{{Limiter: g.orgs, Key: func(*http.Request, string) string { return "acme" }}},
		}},
	}
	return g
}

// used returns what a key has used of each unit, and its leases.
func used(t *testing.T, l *client.Limiter, key string) map[string]int64 {
	t.Helper()
	u, err := l.Usage(t.Context(), key)
	require.NoError(t, err)
	byUnit := map[string]int64{"leased": u.Leased}
	for _, c := range u.Counts {
		byUnit[c.Unit] += c.Used
	}
	return byUnit
}

func TestRequestIsFinishedHoweverItsHandlerEnds(t *testing.T) {
	for _, panics := range []bool{false, true} {
		g := newGateway(t)
		h := newMiddleware(t, g.opts).Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, map[string]int64{"": 1, "tokens": 800, "leased": 1}, used(t, g.keys, "key:k1"))
			hello(w, r)
			assert.True(t, SetCost(r.Context(), "tokens", 210))
			assert.True(t, SetCost(r.Context(), "microusd", 630))
			if panics {
				panic(http.ErrAbortHandler)
			}
		}))
		if panics {
			assert.Panics(t, func() { get(h, "Tokens: 800") })
		} else {
			get(h, "Tokens: 800")
		}
		assert.Equal(t, map[string]int64{"": 1, "tokens": 210, "leased": 0}, used(t, g.keys, "key:k1"))
		assert.Equal(t, map[string]int64{"": 1, "microusd": 630, "leased": 0}, used(t, g.orgs, "key:acme"))
	}
}

func TestRulesOfAScopeAreChargedAllOrNoneUnderTheRequestsPlan(t *testing.T) {
	g := newGateway(t)
	h := newMiddleware(t, g.opts).Wrap(hello)
	assert.Equal(t, http.StatusTooManyRequests, get(h, "Tokens: 2000").Code)
	assert.Equal(t, http.StatusInternalServerError, get(h, "Plan: gold").Code)
	for range 3 {
		assert.Equal(t, http.StatusOK, get(h, "Tokens: 2000", "Plan: pro").Code)
	}
	w := get(h, "Tokens: 2000", "Plan: pro")
	assert.Equal(t, "0 of 3", quotaOf(w))
	assert.Equal(t, `"org";q=3`, w.Header().Get("RateLimit-Policy"))
	assert.Equal(t, map[string]int64{"": 3, "tokens": 6000, "leased": 0}, used(t, g.keys, "key:k1"), "estimates stay charged")
}

func TestLeaseInARuleNeedsNoOption(t *testing.T) {
	g := newGateway(t)
	var h http.Handler
	h = newMiddleware(t, Options{Limiter: g.keys}).Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.False(t, SetCost(r.Context(), "tokens", 1))
		assert.Equal(t, http.StatusTooManyRequests, get(h).Code, "one at a time")
	}))
	for range 2 {
		assert.Equal(t, http.StatusOK, get(h).Code)
	}
}

func TestBadTrueCostIsLoggedAndKeepsNoLease(t *testing.T) {
	g := newGateway(t)
	get(newMiddleware(t, g.opts).Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { SetCost(r.Context(), "tokns", 1) })))
	assert.Contains(t, g.log.String(), "tokns")
	assert.Zero(t, used(t, g.keys, "key:k1")["leased"])
}

func TestRefundCoversUnitsAndKeepsTheLeaseUntilTheEnd(t *testing.T) {
	for panics, want := range map[bool]int64{false: 0, true: 1} {
		g := newGateway(t)
		g.opts.Scopes[0].RefundIf = StatusIs(http.StatusBadGateway)
		h := newMiddleware(t, g.opts).Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadGateway)
			assert.Equal(t, int64(1), used(t, g.keys, "key:k1")["leased"])
			if panics {
				panic(http.ErrAbortHandler)
			}
		}))
		func() {
			defer func() { _ = recover() }()
			get(h, "Tokens: 800")
		}()
		key := used(t, g.keys, "key:k1")
		assert.Equal(t, []int64{want, 800 * want, 0, want}, []int64{key[""], key["tokens"], key["leased"], used(t, g.orgs, "key:acme")[""]})
	}
}

func TestRefusalByALaterLimiterAndAPreflightKeepNoLease(t *testing.T) {
	g := newGateway(t)
	g.opts.Scopes[0].ByKey[0].Limiter = frozenClient(t).MustLimiter("none", "0/minute")
	assert.Equal(t, http.StatusTooManyRequests, get(newMiddleware(t, g.opts).Wrap(hello), "Tokens: 800").Code)
	key := used(t, g.keys, "key:k1")
	assert.Equal(t, []int64{0, 0, 0}, []int64{key[""], key["tokens"], key["leased"]})

	h := newMiddleware(t, Options{Limiter: g.keys}).Wrap(hello)
	for range 2 {
		assert.Equal(t, http.StatusOK, serve(h, request("OPTIONS /", "Origin: https://a.example", "Access-Control-Request-Method: PUT")).Code)
	}
}

func TestStackedLimitersWithAUnitGetTheTrueCost(t *testing.T) {
	g := newGateway(t)
	tokens := frozenClient(t).MustLimiter("p", "1000/minute of tokens")
	outer := newMiddleware(t, Options{Limiter: tokens, Key: g.opts.Key, Costs: g.opts.Costs})
	get(outer.Wrap(newMiddleware(t, g.opts).Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, int64(800), used(t, tokens, "key:k1")["tokens"])
		SetCost(r.Context(), "tokens", 5)
		SetCost(r.Context(), "microusd", 7)
	}))), "Tokens: 800")
	assert.Equal(t, int64(5), used(t, tokens, "key:k1")["tokens"])
	assert.Equal(t, int64(5), used(t, g.keys, "key:k1")["tokens"])
}

func TestRefusalByALeaseAsksForAShortWait(t *testing.T) {
	c := newClient(t, client.Options{Clock: new(enginetest.Clock), Rules: "[rules]\n'p:*' = ['2/hour', 'lease 1 10m']\n'q:*' = 'lease 1 10m'"})
	var waits []string
	m := newMiddleware(t, Options{Limiter: c.MustRule("p")})
	inner := m.Wrap(hello)
	outer := m.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		waits = append(waits, get(inner).Header().Get("Retry-After"))
	}))
	get(outer)
	get(outer)
	assert.Equal(t, []string{"1", "3600"}, waits, "the second time, the rate limit refuses too")

	q := c.MustRule("q")
	require.NoError(t, q.Ban(t.Context(), m.Key(request("GET /")), time.Minute))
	assert.Equal(t, "60", get(newMiddleware(t, Options{Limiter: q}).Wrap(hello)).Header().Get("Retry-After"))
}

func TestPanicInALaterKeyReleasesTheLease(t *testing.T) {
	c := newClient(t, client.Options{Clock: new(enginetest.Clock), Rules: "[rules]\n'p:*' = 'lease 1 10m'"})
	l := c.MustRule("p")
	m := newMiddleware(t, Options{Scopes: []Scope{{Path: "*", Limiter: l, ByKey: []KeyLimiter{{
		Limiter: c.MustLimiter("account", "5/hour"), Key: func(*http.Request, string) string { panic("no account") },
	}}}}})
	assert.Panics(t, func() { get(m.Wrap(hello)) })
	assert.Zero(t, used(t, l, m.Key(request("GET /")))["leased"])
}

func TestPanicAfterARefundChargesAUnitAgain(t *testing.T) {
	l := frozenClient(t).MustLimiter("p", "1000/hour of tokens")
	m := newMiddleware(t, Options{
		Limiter: l, RefundIf: StatusIs(http.StatusOK),
		Costs: func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 300} },
	})
	assert.Panics(t, func() {
		get(m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusOK)
			panic("after the status")
		})))
	})
	assert.Equal(t, int64(300), used(t, l, m.Key(request("GET /")))["tokens"])
}
