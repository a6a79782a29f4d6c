package forwardauth

import (
	"bufio"
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/limiter"
	"rlserver/internal/service"
	"rlserver/rules"
)

const site = `
[plans]
pro = ["sliding 4 1m", "lease 1 2m", "100/minute of tokens"]

[rules]
"login:*"           = "sliding 2 1m"
"key:*"             = "sliding 3 1m"
"key:*:admin"       = "unlimited"
"key:10.0.0.0/8"    = "unlimited"
"pro:*"             = "plan pro"
"office:10.0.0.0/8" = "unlimited"
"host:*"            = "sliding 1 1m"

[[routes]]
match = "POST /login"
keys  = ["login:$ip"]

[[routes]]
match = "GET /cdn"
keys  = ["login:$ip"]
trusted_proxies = 2

[[routes]]
match = "/api/health"
keys  = []

[[routes]]
match = "/api/*"
keys  = ["key:${X-Api-Key}"]

[[routes]]
match = "/both"
keys  = ["key:${X-Api-Key}", "login:$ip"]

[[routes]]
match = "/pro"
keys  = ["pro:${X-Api-Key}"]

[[routes]]
match = "/office"
keys  = ["office:$ip"]

[[routes]]
match = "/host"
keys  = ["host:${Host}"]
`

// A fixture is a Handler on the rules of site, on a clock that the test moves.
type fixture struct {
	*Handler
	t     testing.TB
	clock enginetest.Clock
	log   bytes.Buffer
}

func newFixture(tb testing.TB, config service.Config, memory *engine.Memory) *fixture {
	tb.Helper()
	f := &fixture{t: tb}
	e := engine.New(engine.Options{Clock: &f.clock, Memory: memory})
	tb.Cleanup(e.Close)
	if config.Rules == nil {
		var err error
		config.Rules, err = rules.Open(writeFile(tb, site))
		require.NoError(tb, err)
	}
	config.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.Handler = New(service.New(e, config))
	return f
}

func plainFixture(tb testing.TB) *fixture {
	tb.Helper()
	return newFixture(tb, service.Config{}, nil)
}

func writeFile(tb testing.TB, text string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// request returns a request as net/http reads it.
func (f *fixture) request(line string, headers ...string) *http.Request {
	f.t.Helper()
	text := strings.Join(append([]string{line + " HTTP/1.1", "Host: rlserver"}, headers...), "\r\n") + "\r\n\r\n"
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	require.NoError(f.t, err)
	require.True(f.t, Handles(r), line)
	return r
}

// forwarded returns what nginx asks about a request from 192.0.2.1. A further
// X-Forwarded-For among the headers comes after that address.
func (f *fixture) forwarded(line string, headers ...string) *http.Request {
	f.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	return f.request("GET /auth", append([]string{"X-Forwarded-For: 192.0.2.1", "X-Forwarded-Method: " + method, "X-Forwarded-Uri: " + target}, headers...)...)
}

func (f *fixture) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return w
}

// answer returns the status, and what remains if the answer says.
func (f *fixture) answer(r *http.Request) string {
	w := f.serve(r)
	return strings.TrimSpace(fmt.Sprint(w.Code, " ", w.Header().Get("X-RateLimit-Remaining")))
}

func (f *fixture) ask(line string, headers ...string) string {
	f.t.Helper()
	return f.answer(f.forwarded(line, headers...))
}

// check makes the call that RL.CHECK would.
func (f *fixture) check(key string, call limit.Request) limit.Decision {
	f.t.Helper()
	check := limiter.Check{Keys: []limiter.Subject{{Key: engine.KeyOf([]byte(key))}}, Call: limit.Call{Request: call}}
	require.NoError(f.t, f.service.Limiter.Do(&check))
	return check.Verdict
}
