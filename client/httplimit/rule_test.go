package httplimit

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
)

func TestScopeNamesARule(t *testing.T) {
	c := newClient(t, client.Options{Clock: new(enginetest.Clock), Rules: `[rules]
		"login:*" = "sliding 1 1m"
		"free:*"  = "unlimited"`})
	free := c.MustRule("free")
	m := newMiddleware(t, Options{IETFHeaders: true, Scopes: []Scope{
		{Path: "/login", Limiter: c.MustRule("login")},
		{Path: "/free", Limiter: free},
		{Path: "/typo", Limiter: c.MustRule("typo")},
		{Path: "/trial", Limiter: c.MustLimiter("trial", client.Sliding(0, "1m").Shadow())},
	}})
	h := m.Wrap(hello)

	w := serve(h, request("POST /login"))
	assert.Equal(t, "0 of 1", quotaOf(w))
	assert.Equal(t, `"login";q=1`, w.Header().Get("RateLimit-Policy"))
	assert.Equal(t, http.StatusTooManyRequests, serve(h, request("POST /login")).Code)
	assert.Equal(t, http.StatusInternalServerError, serve(h, request("GET /typo")).Code)

	for _, line := range []string{"GET /free", "GET /trial"} {
		w = serve(h, request(line))
		assert.Equal(t, "hello", w.Body.String())
		assert.Empty(t, quotaOf(w))
		assert.Empty(t, w.Header().Get("RateLimit"))
	}

	require.NoError(t, free.Ban(t.Context(), m.Key(request("GET /")), time.Hour))
	w = serve(h, request("GET /free"))
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, "3600", w.Header().Get("Retry-After"))
	assert.Empty(t, quotaOf(w))
}

func TestCalendarPolicyHasNoWindow(t *testing.T) {
	monthly := frozenClient(t).MustLimiter("p", client.Fixed(9, client.Month))
	w := get(newMiddleware(t, Options{Limiter: monthly, IETFHeaders: true}).Wrap(hello))
	assert.Equal(t, `"p";q=9`, w.Header().Get("RateLimit-Policy"))
}
