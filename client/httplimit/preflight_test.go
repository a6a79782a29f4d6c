package httplimit

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/client"
	"rlserver/engine/enginetest"
)

func preflight(headers ...string) *http.Request {
	return request("OPTIONS /", append(headers, "Origin: https://app.example.com", "Access-Control-Request-Method: PUT")...)
}

var cors = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	if r.Method != http.MethodOptions {
		hello(w, r)
	}
})

func TestPreflightsLeaveTheLimitToTheCalls(t *testing.T) {
	c := newClient(t, client.Options{Clock: new(enginetest.Clock), Rules: `[rules]
		"any:ip:*" = "sliding 4 1m"`})
	for _, limiter := range []*client.Limiter{c.MustLimiter("p", client.Sliding(4, "1m")), c.MustRule("any")} {
		h := newMiddleware(t, Options{Limiter: limiter}).Wrap(cors)
		for _, want := range []int{200, 200, 200, 200, 429, 429} {
			assert.Equal(t, http.StatusOK, serve(h, preflight()).Code)
			assert.Equal(t, want, serve(h, request("PUT /")).Code)
		}
	}
}

func TestPreflightUnderARuleForOneAddress(t *testing.T) {
	c := newClient(t, client.Options{Clock: new(enginetest.Clock), Rules: `[rules]
		"one:ip:192.0.2.1" = "sliding 4 1m"`})
	h := newMiddleware(t, Options{Limiter: c.MustRule("one")}).Wrap(cors)
	assert.Equal(t, http.StatusOK, serve(h, preflight()).Code)
	assert.Equal(t, "3 of 4", quotaOf(get(h)))
}

func TestOnlyRealPreflightsAreFree(t *testing.T) {
	withBody := httptest.NewRequest(http.MethodOptions, "/", strings.NewReader("password=guess"))
	withBody.Header = preflight().Header
	post := preflight()
	post.Method = http.MethodPost
	for i, r := range []*http.Request{
		request("OPTIONS /"), request("OPTIONS /", "Origin: https://app.example.com"),
		request("OPTIONS /", "Access-Control-Request-Method: PUT"),
		preflight("Cookie: a=b"), preflight("Authorization: Basic YTpi"), withBody, post,
	} {
		h := newMiddleware(t, Options{Limiter: frozenClient(t).MustLimiter("p", client.Sliding(4, "1m"))}).Wrap(cors)
		assert.Equal(t, "3 of 4", quotaOf(serve(h, r)), i)
	}
	h := newMiddleware(t, Options{Limiter: frozenClient(t).MustLimiter("p", client.Sliding(4, "1m")), CountPreflights: true}).Wrap(cors)
	assert.Equal(t, "3 of 4", quotaOf(serve(h, preflight())))
}

func TestPreflightIsNoWayAroundTheLimit(t *testing.T) {
	for name, ignoresMethod := range map[string]http.HandlerFunc{
		"no CORS": hello,
		"content": func(w http.ResponseWriter, r *http.Request) {
			cors(w, r)
			_, _ = io.WriteString(w, "the results of an expensive search")
		},
		"a verdict": func(w http.ResponseWriter, r *http.Request) {
			cors(w, r)
			w.WriteHeader(http.StatusUnauthorized)
		},
	} {
		h := newMiddleware(t, Options{Limiter: frozenClient(t).MustLimiter("p", client.Sliding(4, "1m"))}).Wrap(ignoresMethod)
		for i := range 6 {
			assert.Equal(t, i >= 4, serve(h, preflight()).Code == http.StatusTooManyRequests, name)
		}
		assert.Equal(t, "3 of 4", quotaOf(get(h)), name)
	}
}
