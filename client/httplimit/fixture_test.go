package httplimit

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
	"rlserver/internal/freeport"
)

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })

func newClient(tb testing.TB, opts client.Options) *client.Client {
	tb.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	c, err := client.New(opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, c.Close()) })
	return c
}

// deadAddress returns an address at which nothing listens.
func deadAddress(t *testing.T) string {
	t.Helper()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return "127.0.0.1:" + strconv.Itoa(port.Number)
}

// frozenClient returns an embedded client whose clock stands still.
func frozenClient(tb testing.TB) *client.Client {
	tb.Helper()
	return newClient(tb, client.Options{Clock: new(enginetest.Clock)})
}

func newMiddleware(tb testing.TB, opts Options) *Middleware {
	tb.Helper()
	m, err := New(opts)
	require.NoError(tb, err)
	return m
}

// request makes a request from a line such as "GET /" and lines of headers.
func request(line string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func from(peer string, headers ...string) *http.Request {
	r := request("GET /", headers...)
	r.RemoteAddr = peer
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func get(h http.Handler, headers ...string) *httptest.ResponseRecorder {
	return serve(h, request("GET /", headers...))
}

// quotaOf returns a response's limit and what remains of it, as in "4 of 5".
func quotaOf(w *httptest.ResponseRecorder) string {
	if w.Header().Get("X-RateLimit-Limit") == "" {
		return ""
	}
	return w.Header().Get("X-RateLimit-Remaining") + " of " + w.Header().Get("X-RateLimit-Limit")
}
