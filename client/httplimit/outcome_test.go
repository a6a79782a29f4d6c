package httplimit

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
	"rlserver/internal/limitheader"
)

var checkPassword = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Password") != "right" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_, _ = io.WriteString(w, "done")
})

// loginLimits allows 3 failures from an address and 4 on an account.
func loginLimits(t *testing.T, c *client.Client) *Middleware {
	t.Helper()
	return newMiddleware(t, Options{Logger: slog.New(slog.DiscardHandler), Scopes: []Scope{{
		Path:    "/login",
		Limiter: c.MustLimiter("address", client.Sliding(3, "15m")).WithFallback(client.FailLocal),
		ByKey: []KeyLimiter{{
			Limiter: c.MustLimiter("account", client.Sliding(4, "1h")).WithFallback(client.FailLocal),
			Key:     func(r *http.Request, _ string) string { return r.Header.Get("Account") },
		}},
		RefundIf: StatusIs(http.StatusOK),
	}}})
}

// login returns the status and quota that were sent, as in "401, 2 of 3".
func login(h http.Handler, address, account, password string) string {
	r := request("POST /login", "Account: "+account, "Password: "+password)
	r.RemoteAddr = address
	sent := serve(h, r).Result()
	defer sent.Body.Close()
	return fmt.Sprintf("%d, %s of %s", sent.StatusCode, sent.Header.Get(limitheader.Remaining), sent.Header.Get(limitheader.Limit))
}

func TestGoodLoginCostsNothingAndForgivesNothing(t *testing.T) {
	for name, url := range map[string]string{"embedded": "", "outage": "redis://" + deadAddress(t)} {
		h := loginLimits(t, newClient(t, client.Options{URL: url, Clock: new(enginetest.Clock)})).Wrap(checkPassword)
		assert.Equal(t, "401, 2 of 3", login(h, "192.0.2.1", "victim", "wrong"), name)
		assert.Equal(t, "401, 1 of 3", login(h, "192.0.2.1", "victim", "wrong"), name)
		for range 10 {
			assert.Equal(t, "200, 1 of 3", login(h, "192.0.2.1", "own", "right"), name)
		}
		assert.Equal(t, "401, 0 of 3", login(h, "192.0.2.1", "victim", "wrong"), name)
		assert.Equal(t, "429, 0 of 3", login(h, "192.0.2.1", "victim", "wrong"), name)
	}
}

func TestAccountIsLimitedAcrossAddresses(t *testing.T) {
	h := loginLimits(t, frozenClient(t)).Wrap(checkPassword)
	for i, want := range []string{"401, 2 of 3", "401, 2 of 4", "401, 1 of 4", "401, 0 of 4"} {
		assert.Equal(t, want, login(h, fmt.Sprint("192.0.2.", i+1), "zoe", "wrong"))
	}
	for range 5 {
		assert.Equal(t, "429, 0 of 4", login(h, "192.0.2.9", "zoe", "right"))
	}
	assert.Equal(t, "200, 3 of 3", login(h, "192.0.2.9", "ada", "right"), "the refusals cost the address nothing")
}

func TestParallelGuessesCannotExceedTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checked atomic.Int64
		h := loginLimits(t, newClient(t, client.Options{})).Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			checked.Add(1)
			time.Sleep(time.Second)
			checkPassword(w, r)
		}))
		for range 100 {
			go login(h, "192.0.2.1", "zoe", "wrong")
		}
		time.Sleep(2 * time.Second)
		assert.EqualValues(t, 3, checked.Load())
	})
}

func TestUnfinishedResponseIsNoFreeGuess(t *testing.T) {
	hijack := func(w http.ResponseWriter) {
		if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
			_ = conn.Close()
		}
	}
	for name, handler := range map[string]func(w http.ResponseWriter, hangUp func()){
		"nothing written":    func(http.ResponseWriter, func()) {},
		"only a 1xx":         func(w http.ResponseWriter, _ func()) { w.WriteHeader(http.StatusEarlyHints) },
		"an early flush":     func(w http.ResponseWriter, _ func()) { w.(http.Flusher).Flush(); _, _ = io.WriteString(w, "wrong") },
		"a panic":            func(http.ResponseWriter, func()) { panic(http.ErrAbortHandler) },
		"200, then a panic":  func(w http.ResponseWriter, _ func()) { w.WriteHeader(http.StatusOK); panic(http.ErrAbortHandler) },
		"a hang-up":          func(w http.ResponseWriter, hangUp func()) { hangUp(); w.WriteHeader(http.StatusOK) },
		"a hijack":           func(w http.ResponseWriter, _ func()) { hijack(w) },
		"200, then a hijack": func(w http.ResponseWriter, _ func()) { w.WriteHeader(http.StatusOK); hijack(w) },
	} {
		limiter := frozenClient(t).MustLimiter("p", client.Sliding(3, "1m"))
		m := newMiddleware(t, Options{Limiter: limiter, RefundIf: func(o Outcome) bool { return o.Status != http.StatusUnauthorized }})
		done := make(chan struct{})
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer close(done)
			ctx, hangUp := context.WithCancel(r.Context())
			defer hangUp()
			m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { handler(w, hangUp) })).ServeHTTP(w, r.WithContext(ctx))
		}))
		if resp, err := server.Client().Get(server.URL); err == nil {
			_ = resp.Body.Close()
		}
		<-done
		server.Close()
		d, err := limiter.Peek(t.Context(), "ip:127.0.0.1")
		require.NoError(t, err)
		assert.EqualValues(t, 2, d.Remaining, name)
	}
}

func TestOddPathCannotBorrowAnotherScopesRefund(t *testing.T) {
	limiter := frozenClient(t).MustLimiter("p", client.Sliding(3, "1m"))
	h := newMiddleware(t, Options{Scopes: []Scope{
		{Path: "/login", Limiter: limiter, RefundIf: StatusIs(http.StatusOK)},
		{Path: "/api/*", Limiter: limiter},
	}}).Wrap(hello)
	assert.Equal(t, "2 of 3", quotaOf(serve(h, request("GET /api/../login"))))
	assert.Equal(t, "2 of 3", quotaOf(serve(h, request("GET /login"))))
}

func TestIncompleteOutcomeOptionsAreErrors(t *testing.T) {
	limiter := frozenClient(t).MustLimiter("p", client.Sliding(3, "1m"))
	_, err := New(Options{Scopes: []Scope{{Path: "/a", ByKey: []KeyLimiter{{Limiter: limiter}}}}})
	assert.ErrorContains(t, err, "needs a Limiter and a Key")
	_, err = New(Options{Scopes: []Scope{{Path: "/a", Limiter: limiter}}, RefundIf: StatusIs(http.StatusOK)})
	assert.ErrorContains(t, err, "set RefundIf on the scope")
}
