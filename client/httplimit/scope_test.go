package httplimit

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/client"
	"rlserver/internal/httppath"
)

func TestScopes(t *testing.T) {
	c := frozenClient(t)
	named := func(name string) *client.Limiter { return c.MustLimiter(name, client.Sliding(1, "1m")) }
	m := newMiddleware(t, Options{
		Scopes: []Scope{
			{Method: "post", Path: "/login", Limiter: named("login")},
			{Path: "/static/*", Limiter: named("static")},
			{Method: "GET", Path: "*/export", Limiter: named("export")},
			{Path: "*.pdf", Limiter: named("pdf")},
			{Path: "/api/*", Limiter: named("api")},
			{Path: "/Sign-Up/", Limiter: named("signup")},
			{Path: "/", Limiter: named("home")},
		},
		Writes:  named("writes"),
		Limiter: named("rest"),
	})
	for want, lines := range map[string][]string{
		"login": {
			"POST /login", "POST /login/", "POST //login", "POST /%6cogin", "POST /LOGIN", "POST /login?next=/",
			"POST http://example.com/login", "post /login",
		},
		"login writes": {"POST /./login", "POST /x/../login", "POST /x/%2e%2e/login", "POST /%2Flogin", "POST /login%2f"},
		"login static": {"POST /static/../login"},
		"static api":   {"GET /api/..%2Fstatic", "GET /api/../static/x"},
		"export api":   {"GET /api/x%2Fexport", "GET /api/\"%2Fexport"},
		"rest api":     {"GET /api%2F..%2Fx", "GET /api%2F../x", "GET /api%2Fq/../../x", "GET /x/../api/..%2Fy", "GET /x/../api/%2e%2e/y"},
		"export":       {"GET /api/export", "HEAD /a/export/", "GET /export"},
		"pdf":          {"GET /api/a.PDF", "GET /a%2epdf"},
		"api":          {"GET /api", "GET /api/", "POST /api/export", "GET //api//x", "GET /api/.well-known", "GET /api/a%2Fb"},
		"signup":       {"PUT /sign-up"},
		"home":         {"GET /", "GET //", "GET http://example.com"},
		"writes":       {"PUT /login", "POST /logins", "POST /login/x", "DELETE /x", "PURGE /x"},
		"rest":         {"GET /login", "HEAD /x", "OPTIONS *", "GET /apiary", "GET /reexport"},
	} {
		for _, line := range lines {
			var got []string
			for _, c := range m.table.find(request(line)) {
				got = append(got, c.limiter.Prefix())
			}
			assert.Equal(t, want, strings.Join(got, " "), line)
		}
	}
}

func TestWhatNoLimiterCoversIsNotLimited(t *testing.T) {
	c := frozenClient(t)
	none := c.MustLimiter("none", client.Sliding(0, "1m"))
	h := newMiddleware(t, Options{Writes: none}).Wrap(hello)
	assert.Equal(t, http.StatusOK, get(h).Code)
	assert.Empty(t, quotaOf(get(h)))
	assert.Equal(t, http.StatusTooManyRequests, serve(h, request("POST /")).Code)

	h = newMiddleware(t, Options{Scopes: []Scope{{Path: "/api/*", Limiter: none}}}).Wrap(hello)
	assert.Equal(t, http.StatusOK, serve(h, request("POST /")).Code)
	assert.Equal(t, http.StatusTooManyRequests, serve(h, request("GET /api/..%2Fhome")).Code)
}

func TestReadingsChargeASharedCountOnce(t *testing.T) {
	c := frozenClient(t)
	five := func(prefix string) *client.Limiter { return c.MustLimiter(prefix, client.Sliding(5, "1m")) }
	for want, pair := range map[string][2]*client.Limiter{
		"4 of 5": {five("a"), five("a").WithFallback(client.FailClosed)},
		"2 of 3": {five("b"), c.MustLimiter("b", client.Sliding(3, "60s"))},
		"1 of 2": {c.MustLimiter("c", client.Sliding(2, "1m")), five("c")},
	} {
		h := newMiddleware(t, Options{Scopes: []Scope{{Path: "/api/*", Limiter: pair[0]}}, Limiter: pair[1]}).Wrap(hello)
		assert.Equal(t, want, quotaOf(serve(h, request("GET /api/../x"))))
	}
}

func TestInvalidScopeNamesTheCause(t *testing.T) {
	limiter := frozenClient(t).MustLimiter("p", client.Sliding(1, "1m"))
	for _, path := range []string{
		"", "login", "POST /login", "/a/*/b", "*a*", "/users/{id}", "/users/:id", "/a?b=c", "/a%20b", "//a", "/a/../b", "/a/.",
	} {
		_, err := New(Options{Scopes: []Scope{{Path: path, Limiter: limiter}}})
		assert.ErrorIs(t, err, httppath.ErrPattern, path)
	}
	_, err := New(Options{Scopes: []Scope{{Method: "GET,POST", Path: "/a", Limiter: limiter}}})
	assert.ErrorContains(t, err, `scope "GET,POST /a": want one method`)
	_, err = New(Options{Scopes: []Scope{{Path: "/a"}}})
	assert.ErrorContains(t, err, "no limiter")
}

// Whatever net/http's router sends to a handler, that handler's scope covers.
func FuzzNoPathSlipsPastItsScope(f *testing.F) {
	for _, seed := range []string{"/login", "/%6cogin", "/api/x", "/api/..%2F..%2Fstatic%2Fx", "/%61pi/%2e%2e/static/x", "/static/x"} {
		f.Add(seed)
	}
	c, mux := frozenClient(f), http.NewServeMux()
	limiters := map[string]*client.Limiter{}
	var scopes []Scope
	for _, path := range []string{"/static/*", "/login", "/api/*"} {
		route := strings.TrimSuffix(path, "*")
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Route", route) })
		limiters[route] = c.MustLimiter(route, client.Sliding(1, "1m"))
		scopes = append(scopes, Scope{Path: path, Limiter: limiters[route]})
	}
	m := newMiddleware(f, Options{Scopes: scopes})

	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		r := &http.Request{Method: http.MethodGet, URL: u}
		found := m.table.find(r)
		if route := serve(mux, r).Header().Get("Route"); route != "" {
			assert.True(t, slices.ContainsFunc(found, func(c check) bool { return c.limiter == limiters[route] }), route)
		}
	})
}
