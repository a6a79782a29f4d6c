package httplimit

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
)

func TestNoOptionsIsSixtyAMinuteForEachCaller(t *testing.T) {
	h := newMiddleware(t, Options{}).Wrap(hello)
	for i := range 60 {
		require.Equal(t, fmt.Sprint(59-i, " of 60"), quotaOf(get(h)))
	}
	assert.Equal(t, http.StatusTooManyRequests, serve(h, request("POST /other")).Code)
	assert.Equal(t, http.StatusOK, serve(h, from("198.51.100.7:1")).Code)
	assert.Equal(t, http.StatusOK, get(newMiddleware(t, Options{}).Wrap(hello)).Code, "another middleware counts for itself")
}

func TestRefusal(t *testing.T) {
	var clock enginetest.Clock
	clock.Advance(500 * time.Millisecond)
	c := newClient(t, client.Options{Clock: &clock})
	h := newMiddleware(t, Options{Limiter: c.MustLimiter("p", client.Sliding(1, "10s"))}).Wrap(hello)
	reset := strconv.FormatInt(enginetest.Start.Unix()+11, 10)

	w := get(h)
	assert.Equal(t, "hello", w.Body.String())
	assert.Equal(t, reset, w.Header().Get("X-RateLimit-Reset"))
	assert.Empty(t, w.Header().Get("Retry-After"))

	clock.Advance(8600 * time.Millisecond)
	w = get(h)
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, `{"error":"Too Many Requests","status":429}`, w.Body.String()) //nolint:testifylint // the very bytes
	assert.Equal(t, http.Header{
		"Cache-Control":         {"no-store"},
		"Content-Type":          {"application/json"},
		"Retry-After":           {"2"},
		"X-Ratelimit-Limit":     {"1"},
		"X-Ratelimit-Remaining": {"0"},
		"X-Ratelimit-Reset":     {reset},
	}, w.Header())

	for _, wait := range []time.Duration{400 * time.Millisecond, 999 * time.Millisecond} {
		clock.Advance(wait)
		assert.Equal(t, "1", get(h).Header().Get("Retry-After"))
	}
	clock.Advance(time.Millisecond)
	assert.Equal(t, http.StatusOK, get(h).Code)
}

func TestMessageStaysText(t *testing.T) {
	h := newMiddleware(t, Options{
		Limiter: frozenClient(t).MustLimiter("p", client.Sliding(0, "1m")),
		Message: `"Slow" <b>down</b> 100%`,
	}).Wrap(hello)
	assert.JSONEq(t, `{"error":"\"Slow\" <b>down</b> 100%","status":429}`, get(h).Body.String())

	w := get(h, "Accept: text/html")
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, "text/html; charset=utf-8", w.Header().Get("Content-Type"))
	assert.Contains(t, w.Body.String(), "<h1>&#34;Slow&#34; &lt;b&gt;down&lt;/b&gt; 100%</h1>")
}

func TestCostSkipAndOnRefusal(t *testing.T) {
	h := newMiddleware(t, Options{
		Limiter: frozenClient(t).MustLimiter("p", client.Fixed(10, "1m")),
		Cost:    func(r *http.Request) int64 { return int64(len(r.Header.Get("Load"))) },
		Skip:    func(r *http.Request) bool { return r.URL.Path == "/healthz" },
		OnRefusal: func(w http.ResponseWriter, _ *http.Request, d client.Decision) {
			http.Error(w, fmt.Sprint(d.Remaining, " left"), http.StatusPaymentRequired)
		},
	}).Wrap(hello)
	assert.Equal(t, "3 of 10", quotaOf(get(h, "Load: 1234567")))

	w := get(h, "Load: 1234")
	assert.Equal(t, http.StatusPaymentRequired, w.Code)
	assert.Equal(t, "3 left\n", w.Body.String())
	assert.Equal(t, "60", w.Header().Get("Retry-After"))
	assert.Empty(t, get(h, "Load: more than ten").Header().Get("Retry-After"), "no wait would help")

	w = serve(h, request("GET /healthz", "Load: 1234"))
	assert.Equal(t, "hello", w.Body.String())
	assert.Empty(t, quotaOf(w))
}

func TestCustomKey(t *testing.T) {
	limiter := frozenClient(t).MustLimiter("p", client.Sliding(1, "1m"))
	m := newMiddleware(t, Options{
		Limiter: limiter,
		Key:     func(r *http.Request, _ string) string { return r.Header.Get("Token") },
	})
	h := m.Wrap(hello)
	for i, token := range []string{"", "a", "ip:192.0.2.1", strings.Repeat("x", 1<<20)} {
		assert.Equal(t, http.StatusOK, get(h, "Token: "+token).Code, i)
		assert.Equal(t, http.StatusTooManyRequests, get(h, "Token: "+token).Code, i)
	}
	assert.Equal(t, "ip:192.0.2.1", m.Key(request("GET /")))

	require.NoError(t, limiter.Reset(t.Context(), m.Key(request("GET /", "Token: a"))))
	assert.Equal(t, http.StatusOK, get(h, "Token: a").Code)
}

func TestHeadersOnRefusalOnly(t *testing.T) {
	h := newMiddleware(t, Options{
		Limiter:              frozenClient(t).MustLimiter("p", client.Sliding(1, "1m")),
		HeadersOnRefusalOnly: true,
		IETFHeaders:          true,
	}).Wrap(hello)
	assert.Equal(t, http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, get(h).Header())
	assert.Equal(t, "0 of 1", quotaOf(get(h)))
}

func TestStackedLimitsReportTheTightest(t *testing.T) {
	for _, tc := range []struct {
		name         string
		outer, inner client.Limit
		want         []string
		reset        time.Duration // of the first request
	}{
		{"outer", client.Sliding(2, "1m"), client.Sliding(9, "1h"), []string{"1 of 2", "0 of 2", "0 of 2"}, time.Minute},
		{"inner", client.Sliding(9, "1h"), client.Sliding(2, "1m"), []string{"1 of 2", "0 of 2", "0 of 2"}, time.Minute},
		{"tie, outer longer", client.Sliding(2, "1h"), client.Sliding(2, "1m"), []string{"1 of 2"}, time.Hour},
		{"tie, inner longer", client.Sliding(2, "1m"), client.Sliding(2, "1h"), []string{"1 of 2"}, time.Hour},
		{"a refusal", client.Sliding(1, "1h"), client.Sliding(0, "1m"), []string{"0 of 0"}, 0},
	} {
		c := frozenClient(t)
		h := newMiddleware(t, Options{Limiter: c.MustLimiter("inner", tc.inner)}).Wrap(hello)
		h = newMiddleware(t, Options{Limiter: c.MustLimiter("outer", tc.outer)}).Wrap(h)
		for _, want := range tc.want {
			w := get(h)
			assert.Equal(t, want, quotaOf(w), tc.name)
			assert.Equal(t, []string{fmt.Sprint(enginetest.Start.Add(tc.reset).Unix())}, w.Header().Values("X-RateLimit-Reset"), tc.name)
		}
	}
}

func TestIETFHeaders(t *testing.T) {
	// The wait is worked out on the system's clock, which synctest replaces.
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, client.Options{})
		wrap := func(prefix string, limit client.Limit) http.Handler {
			return newMiddleware(t, Options{Limiter: c.MustLimiter(prefix, limit), IETFHeaders: true}).Wrap(hello)
		}
		fields := func(h http.Handler) string {
			header := get(h).Header()
			return header.Get("RateLimit-Policy") + " " + header.Get("RateLimit")
		}

		h := wrap("login", client.Sliding(2, "1m"))
		assert.Equal(t, `"login";q=2;w=60 "login";r=1;t=60;a=1;w=60`, fields(h))
		time.Sleep(20500 * time.Millisecond)
		assert.Equal(t, `"login";q=2;w=60 "login";r=0;t=60;a=0;w=60`, fields(h))
		assert.Equal(t, `"login";q=2;w=60 "login";r=0;t=40;a=0;w=40`, fields(h), "a refusal agrees with Retry-After")

		assert.Equal(t, `"p";q=5 "p";r=4;t=1;a=4;w=1`, fields(wrap("p", client.Fixed(5, "500ms"))))
		assert.Equal(t, `"p";q=9 "p";r=8;t=2;a=8;w=2`, fields(wrap("p", client.Bucket(5, "10s").Burst(9))))
		assert.Equal(t, `"p";q=999999999999999;w=1 "p";r=999999999999999;t=1;a=999999999999999;w=1`, fields(wrap("p", client.Fixed(1e15, "1s"))))
		assert.Equal(t, `"%22%5C%0A%C3%A9";q=0;w=1 "%22%5C%0A%C3%A9";r=0;t=0;a=0;w=0`, fields(wrap("\"\\\né", client.Fixed(0, "1s"))))
	})
}

func TestCancelledRequestIsCountedAllTheSame(t *testing.T) {
	h := newMiddleware(t, Options{Limiter: frozenClient(t).MustLimiter("p", client.Sliding(1, "1m"))}).Wrap(hello)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r := request("GET /").WithContext(ctx)
	assert.Equal(t, http.StatusOK, serve(h, r).Code)
	assert.Equal(t, http.StatusTooManyRequests, serve(h, r).Code)
}

func TestErrorNeverReachesTheHandlerOrTheCaller(t *testing.T) {
	var log strings.Builder
	opts := Options{
		Limiter: frozenClient(t).MustLimiter("p", client.Sliding(1, "1m")),
		Cost:    func(*http.Request) int64 { return -1 },
		Logger:  slog.New(slog.NewTextHandler(&log, nil)),
	}
	w := get(newMiddleware(t, opts).Wrap(hello))
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.JSONEq(t, `{"error":"Internal Server Error","status":500}`, w.Body.String())
	assert.Contains(t, log.String(), "invalid cost -1")

	opts.OnError = func(w http.ResponseWriter, _ *http.Request, _ error) { http.Error(w, "no", http.StatusBadRequest) }
	assert.Equal(t, "no\n", get(newMiddleware(t, opts).Wrap(hello)).Body.String())
}

func TestOutageFollowsTheFallback(t *testing.T) {
	c := newClient(t, client.Options{URL: "redis://" + deadAddress(t), Clock: new(enginetest.Clock)})
	for fallback, want := range map[client.Fallback][]string{
		client.FailOpen:   {"200 ", "200 "},
		client.FailClosed: {"429 1", "429 1"},
		client.FailLocal:  {"200 ", "429 60"},
	} {
		h := newMiddleware(t, Options{Limiter: c.MustLimiter("p", client.Sliding(1, "1m")).WithFallback(fallback)}).Wrap(hello)
		for _, want := range want {
			w := get(h)
			assert.Equal(t, want, fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After")))
		}
	}
}
