package httplimit

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/limitheader"
)

// proxied starts a limited reverse proxy in front of a limited service.
func proxied(t *testing.T, edge, service Options, h http.Handler) *httptest.Server {
	t.Helper()
	upstream := httptest.NewServer(newMiddleware(t, service).Wrap(h))
	t.Cleanup(upstream.Close)
	target, err := url.Parse(upstream.URL)
	require.NoError(t, err)
	front := httptest.NewServer(newMiddleware(t, edge).Wrap(httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(front.Close)
	return front
}

// fetch returns a response's status and every value of its limit headers.
func fetch(t *testing.T, server *httptest.Server, headers ...string) string {
	t.Helper()
	r := request("GET "+server.URL, headers...)
	r.RequestURI = ""
	resp, err := server.Client().Do(r)
	require.NoError(t, err)
	defer resp.Body.Close()
	h := resp.Header
	assert.Len(t, h[limitheader.Reset], 1)
	names := ""
	for _, field := range append(h[ietfHeader], h[ietfPolicyHeader]...) {
		name, _, _ := strings.Cut(field, ";")
		names += " " + strings.Trim(name, `"`)
	}
	return fmt.Sprintf("%d %v of %v wait %v%s", resp.StatusCode, h[limitheader.Remaining], h[limitheader.Limit], h[limitheader.RetryAfter], names)
}

func TestReverseProxyReportsOneLimit(t *testing.T) {
	loose, tight, hourly := client.Sliding(100, "1m"), client.Sliding(1, "1m"), client.Sliding(2, "1h")
	for name, tc := range map[string]struct {
		edge, service         client.Limit
		edgeIETF, serviceIETF bool
		want                  []string
	}{
		"the service is tighter":      {loose, tight, true, true, []string{"200 [0] of [1] wait [] service service", "429 [0] of [1] wait [60] service service"}},
		"the edge is tighter":         {tight, loose, true, true, []string{"200 [0] of [1] wait [] edge edge", "429 [0] of [1] wait [60] edge edge"}},
		"the edge's wait is longer":   {hourly, tight, true, true, []string{"200 [0] of [1] wait [] service service", "429 [0] of [2] wait [3600] edge edge"}},
		"IETF from the loose edge":    {loose, tight, true, false, []string{"200 [0] of [1] wait []", "429 [0] of [1] wait [60]"}},
		"IETF from the loose service": {tight, loose, false, true, []string{"200 [0] of [1] wait []"}},
		"IETF from the tight service": {loose, tight, false, true, []string{"200 [0] of [1] wait [] service service"}},
	} {
		for _, refundIf := range []func(Outcome) bool{nil, StatusIs(http.StatusSeeOther)} {
			c := frozenClient(t)
			server := proxied(t,
				Options{Limiter: c.MustLimiter("edge", tc.edge), IETFHeaders: tc.edgeIETF, RefundIf: refundIf},
				Options{Limiter: c.MustLimiter("service", tc.service), IETFHeaders: tc.serviceIETF}, hello)
			for _, want := range tc.want {
				assert.Equal(t, want, fetch(t, server), name)
			}
		}
	}
}

func TestHeadersSurviveInformationalResponses(t *testing.T) {
	for status, handler := range map[int]http.HandlerFunc{
		http.StatusOK: func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			hello(w, r)
		},
		http.StatusSwitchingProtocols: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "Upgrade")
			w.Header().Set("Upgrade", "echo")
			w.WriteHeader(http.StatusSwitchingProtocols)
		},
	} {
		c := frozenClient(t)
		server := proxied(t,
			Options{Limiter: c.MustLimiter("edge", client.Sliding(5, "1m"))},
			Options{Limiter: c.MustLimiter("service", client.Sliding(100, "1m"))}, handler)
		assert.Equal(t, fmt.Sprint(status, " [4] of [5] wait []"), fetch(t, server, "Connection: Upgrade", "Upgrade: echo"))
	}
}

func TestTighterInnerLimitRemovesOuterIETFFields(t *testing.T) {
	c := frozenClient(t)
	h := newMiddleware(t, Options{Limiter: c.MustLimiter("inner", client.Sliding(1, "1m"))}).Wrap(hello)
	h = newMiddleware(t, Options{Limiter: c.MustLimiter("outer", client.Sliding(9, "1m")), IETFHeaders: true}).Wrap(h)
	assert.Empty(t, get(h).Header().Get("RateLimit"))
}

func FuzzUpstreamCannotLoosenOrRepeatAHeader(f *testing.F) {
	f.Add("3", `"a;r=0";r=3;t=1`)
	f.Add("-1", `a;a=99999999999999999999;w=1, "b`)
	h := newMiddleware(f, Options{Limiter: frozenClient(f).MustLimiter("p", client.Sliding(5, "1m")), IETFHeaders: true, Cost: func(*http.Request) int64 { return 0 }})
	f.Fuzz(func(t *testing.T, remaining, field string) {
		sent := get(h.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Add(limitheader.Remaining, remaining)
			w.Header().Add(ietfHeader, field)
			_, _ = io.WriteString(w, "hello")
		}))).Header()
		for name, values := range sent {
			assert.Len(t, values, 1, name)
		}
		assert.LessOrEqual(t, legacyQuota(sent, 0).remaining, int64(5))
		for _, field := range sent[ietfHeader] {
			assert.LessOrEqual(t, ietfQuota(field).remaining, int64(5))
		}
	})
}
