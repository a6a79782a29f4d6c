package httplimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"rlserver/client"
	"rlserver/client/httplimit"
)

func try(h http.Handler, method, path string) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
	fmt.Printf("%s %s: %d, %s left\n", method, path, w.Code, w.Header().Get("X-RateLimit-Remaining"))
}

var app = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func Example() {
	limited, err := httplimit.New(httplimit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	try(limited.Wrap(app), "GET", "/")
	// Output: GET /: 200, 59 left
}

func ExampleScope() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	limited, _ := httplimit.New(httplimit.Options{
		Scopes: []httplimit.Scope{
			{Method: "POST", Path: "/login", Limiter: limits.MustLimiter("login", client.Sliding(1, "1m"))},
			{Path: "/api/*", Limiter: limits.MustLimiter("api", client.Bucket(50, "1s").Burst(100))},
		},
		Writes: limits.MustLimiter("writes", client.Sliding(30, "1m")),
	})
	h := limited.Wrap(app)

	try(h, "POST", "/login")
	try(h, "POST", "//login/")
	try(h, "GET", "/api/orders")
	try(h, "DELETE", "/cart")
	// Output:
	// POST /login: 200, 0 left
	// POST //login/: 429, 0 left
	// GET /api/orders: 200, 99 left
	// DELETE /cart: 200, 29 left
}

func ExampleMiddleware_Wrap() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	site, _ := httplimit.New(httplimit.Options{Limiter: limits.MustLimiter("site", client.Counter(600, "1m"))})
	search, _ := httplimit.New(httplimit.Options{Limiter: limits.MustLimiter("search", client.Sliding(10, "1m"))})

	mux := http.NewServeMux()
	mux.Handle("/", app)
	mux.Handle("/search", search.Wrap(app))
	h := site.Wrap(mux)

	try(h, "GET", "/")
	try(h, "GET", "/search")
	// Output:
	// GET /: 200, 599 left
	// GET /search: 200, 9 left
}

func ExampleScope_failedLogins() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	limited, _ := httplimit.New(httplimit.Options{Scopes: []httplimit.Scope{{
		Method: "POST", Path: "/login",
		Limiter:  limits.MustLimiter("login", client.Sliding(3, "15m")),
		RefundIf: httplimit.StatusIs(http.StatusSeeOther),
	}}})
	login := func(status int) http.Handler {
		return limited.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	}

	try(login(http.StatusUnauthorized), "POST", "/login")
	try(login(http.StatusSeeOther), "POST", "/login")
	// Output:
	// POST /login: 401, 2 left
	// POST /login: 303, 2 left
}

func ExampleIdentity() {
	limited, _ := httplimit.New(httplimit.Options{Identity: httplimit.Identity{TrustedProxies: 1}})

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("X-Forwarded-For", "10.9.9.9, 198.51.100.7") // the caller wrote the first
	fmt.Println(limited.Key(r))
	// Output: ip:198.51.100.7
}

func ExampleSetCost() {
	limits, _ := client.New(client.Options{Rules: `
		[plans]
		pro = ["60/minute", "10k/hour of tokens", "lease 5 2m"]
		[rules]
		"org:*" = "500_000_000/month of microusd"`})
	defer limits.Close()
	limited, _ := httplimit.New(httplimit.Options{
		Plan:  func(*http.Request) string { return "pro" },
		Costs: func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 8000} },
		Scopes: []httplimit.Scope{{
			Path: "/v1/*", Limiter: limits.MustRule("api"),
			ByKey: []httplimit.KeyLimiter{{
				Limiter: limits.MustRule("org"),
				Key:     func(*http.Request, string) string { return "acme" },
			}},
		}},
	})
	h := limited.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		httplimit.SetCost(r.Context(), "tokens", 1500)
		httplimit.SetCost(r.Context(), "microusd", 6300)
	}))

	for range 3 { // the third finds 7,000 tokens left
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 200
	// 429
}
