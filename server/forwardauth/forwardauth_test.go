package forwardauth

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/keyspace"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/rules"
)

func TestTheAnswerIsEmptyWithTheLimitsHeaders(t *testing.T) {
	f := plainFixture(t)
	reset := []string{fmt.Sprint(enginetest.Start.Unix() + 60)}
	for _, remaining := range []string{"1", "0"} {
		w := f.serve(f.forwarded("POST /login"))
		assert.Equal(t, http.StatusOK, w.Code)
		assert.Equal(t, http.Header{"X-Ratelimit-Limit": {"2"}, "X-Ratelimit-Remaining": {remaining}, "X-Ratelimit-Reset": reset}, w.Header())
		assert.Empty(t, w.Body.String())
	}
	f.clock.Advance(20500 * time.Millisecond)
	w := f.serve(f.forwarded("POST /login"))
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, http.Header{"X-Ratelimit-Limit": {"2"}, "X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": reset, "Retry-After": {"40"}}, w.Header())
	assert.Empty(t, w.Body.String())

	f.clock.Advance(40 * time.Second)
	assert.Equal(t, "200 1", f.ask("POST /login"))
	assert.Empty(t, f.log.String())
}

func TestTheFirstRouteAppliesAndWithNoneARequestIsAdmitted(t *testing.T) {
	f := plainFixture(t)
	for _, line := range []string{"GET /login", "POST /login/x", "POST /", "GET /api/health", "GET /x?/api", "OPTIONS *"} {
		assert.Equal(t, "200", f.ask(line), line)
	}
	assert.Equal(t, "200", f.ask("GET /office", "X-Forwarded-For: 10.1.2.3"), "an unlimited rule has no headers")
	assert.Equal(t, "200 2", f.ask("DELETE /api"))
}

func TestARoutesKeysAreAllChargedOrNoneAndSharedWithCommands(t *testing.T) {
	f := plainFixture(t)
	for _, want := range []string{"200 1", "200 0", "429 0", "429 0"} {
		assert.Equal(t, want, f.ask("GET /both", "X-Api-Key: k1"))
	}
	assert.True(t, f.check("key:k1", limit.Request{Cost: 1}).Allowed)
	assert.Equal(t, "429 0", f.ask("GET /api", "X-Api-Key: k1"))
	assert.False(t, f.check("login:192.0.2.1", limit.Request{Cost: 1}).Allowed)
}

func TestTheAddressIsCountedFromTheRight(t *testing.T) {
	f := plainFixture(t)
	assert.Equal(t, "200 1", f.ask("POST /login", "X-Forwarded-For: 10.0.0.1, 2001:db8::1"))
	assert.Equal(t, "200 0", f.ask("POST /login", "X-Forwarded-For: junk,[2001:DB8::2]:443"))
	assert.Equal(t, "429 0", f.ask("HEAD /cdn", "X-Forwarded-For: 2001:db8::3, 10.0.0.1"))
	assert.Equal(t, "200 1", f.ask("POST /login"))
	assert.Empty(t, f.log.String())

	assert.Equal(t, "200 1", f.ask("GET /cdn"))
	assert.Equal(t, "200 0", f.ask("POST /login", "X-Forwarded-For: junk"), "unknown addresses share a count")
	assert.Contains(t, f.log.String(), "address is unknown")
}

func TestNoSpellingOfARequestEscapesItsRoute(t *testing.T) {
	f := plainFixture(t)
	f.check("login:192.0.2.1", limit.Request{Cost: 2})
	for _, target := range []string{
		"/login?a=b", "//login", "/LOGIN/", "/%6cogin", "/x/../login", "/api/health/..%2F..%2Flogin", "/../login",
		"/login#x", "/login;x=1", `/x\..\login`, "/" + strings.Repeat("a/../", 50_000) + "login",
	} {
		assert.Equal(t, "429 0", f.ask("POST "+target), "%.40s", target)
		assert.Equal(t, "429 0", f.answer(f.request("POST /auth"+target, "X-Forwarded-For: 192.0.2.1")), "Envoy: %.40s", target)
	}
	for _, line := range []string{"post /login", "POST http://site/login", "POST login", "POST /%zz/../%6cogin"} {
		assert.Equal(t, "429 0", f.ask(line), line)
	}
	assert.Equal(t, "200 2", f.ask("GET /api/./x%2F../y"), "readings with one route are charged once")
}

func TestBehindEnvoyAVisitorsForwardingHeadersHideNothing(t *testing.T) {
	f := plainFixture(t)
	for _, want := range []string{"200 1", "200 0", "429 0"} {
		r := f.request("POST /auth/login", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Uri: /api/health", "X-Forwarded-Method: GET")
		assert.Equal(t, want, f.answer(r))
	}
	r := f.request("GET /auth/check", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Uri: /login", "X-Forwarded-Method: POST")
	assert.Equal(t, "429 0", f.answer(r), "another proxy may ask below /auth too")

	assert.Equal(t, "200 0", f.answer(f.request("GET /auth/host", "X-Forwarded-Host: a")))
	assert.Equal(t, "429 0", f.answer(f.request("GET /auth/host", "X-Forwarded-Host: b")))
	assert.Empty(t, f.log.String())
}

func TestOnlyAuthAndWhatIsBelowItIsHandled(t *testing.T) {
	for path, want := range map[string]bool{"/auth": true, "/auth?x": true, "/auth/": true, "/auth/../get/k": true, "/author": false, "/": false} {
		assert.Equal(t, want, Handles(httptest.NewRequest(http.MethodGet, path, nil)), path)
	}
}

func TestAHeadersValueReachesNoOtherCountOrRule(t *testing.T) {
	f := plainFixture(t)
	for _, value := range []string{
		"", "ip:192.0.2.1", "192.0.2.1", "10.0.0.1", "k:admin", "k%3Aadmin", "{k}", "k\tk \xff", strings.Repeat("k", 500_000), strings.Repeat("k", 500_001),
	} {
		for _, want := range []string{"200 2", "200 1"} {
			assert.Equal(t, want, f.ask("GET /api", "X-Api-Key: "+value), "%.40q", value)
		}
	}
	assert.Equal(t, "200 0", f.ask("GET /api"), "a missing header counts as an empty one")
	assert.Equal(t, "200 2", f.ask("GET /api", "X-Forwarded-For: 192.0.2.2"), "which is by address")
}

func TestRepeatingAHeaderGivesNoFreshCount(t *testing.T) {
	f := plainFixture(t)
	assert.Equal(t, "200 2", f.ask("GET /api", "X-Api-Key: k1", "X-Api-Key: k1"))
	assert.Equal(t, "200 1", f.ask("GET /api", "X-Api-Key: k1", "X-Api-Key: a"))
	assert.Equal(t, "200 0", f.ask("GET /api", "X-Api-Key: b", "X-Api-Key: k1"))
	assert.Equal(t, "429 0", f.ask("GET /api", "X-Api-Key:", "X-Api-Key: k1"))
}

func TestALeaseIsNotHeldButThoseOfOthersRefuse(t *testing.T) {
	f := plainFixture(t)
	for _, want := range []string{"200 3", "200 2", "200 1", "200 0", "429 0"} {
		assert.Equal(t, want, f.ask("GET /pro", "X-Api-Key: k1"))
	}
	require.True(t, f.check("pro:k2", limit.Request{Cost: 1, ID: "job"}).Allowed)
	assert.Equal(t, "429 0", f.ask("GET /pro", "X-Api-Key: k2"))
	retryAfter := func(key string) string {
		return f.serve(f.forwarded("GET /pro", "X-Api-Key: "+key)).Header().Get("Retry-After")
	}
	assert.Equal(t, "60", retryAfter("k1"))
	assert.Equal(t, "1", retryAfter("k2"), "a lease is released long before it expires")
	assert.Equal(t, "200 2", f.ask("GET /api"))
	assert.Equal(t, "200 1", f.ask("GET /api"), "the lease's token is not used again")
}

func TestAKeyWithNoRuleIsRefusedAndLogged(t *testing.T) {
	f := plainFixture(t)
	assert.Equal(t, "429", f.ask("GET /office"))
	assert.Contains(t, f.log.String(), "no rule matches the key 'office:192.0.2.1'")
}

func TestAFullMemoryRefusesOnlyTheKeysThatDoNotFit(t *testing.T) {
	f := newFixture(t, service.Config{}, engine.NewMemory(4<<20))
	require.Equal(t, "200 2", f.ask("GET /api", "X-Api-Key: known"))
	r := f.forwarded("GET /api")
	for i := 0; ; i++ {
		require.Less(t, i, 100_000, "the memory never fills")
		r.Header.Set("X-Api-Key", fmt.Sprintf("%0250d", i))
		if w := f.serve(r); w.Code != http.StatusOK {
			assert.Equal(t, http.StatusTooManyRequests, w.Code)
			assert.Equal(t, http.Header{"Retry-After": {"1"}}, w.Header())
			break
		}
	}
	assert.Equal(t, "200 1", f.ask("GET /api", "X-Api-Key: known"))
	assert.Contains(t, f.log.String(), "--maxmemory")
}

func TestOnlyAnOutageIsLeftToTheProxy(t *testing.T) {
	f := plainFixture(t)
	for err, want := range map[error]int{
		&keyspace.Failure{Outcome: keyspace.ErrUnavailable}: 503, &keyspace.Failure{Outcome: keyspace.ErrUncertain}: 503,
		engine.ErrWrongType: 429, limit.ErrTooMany: 429,
	} {
		assert.Equal(t, want, f.fail(make(http.Header), err), err)
	}
}

func TestAWrongTokenAdmitsNothingAndIsLogged(t *testing.T) {
	f := newFixture(t, service.Config{Password: "secret"}, nil)
	for _, header := range []string{"X-None: 1", "Rlserver-Token:", "Rlserver-Token: wrong", "Authorization: Bearer secret"} {
		assert.Equal(t, "401", f.ask("GET /", header), header)
		assert.Equal(t, "401", f.ask("POST /login", header), header)
	}
	assert.Contains(t, f.log.String(), "Rlserver-Token")
	assert.Equal(t, "200 1", f.ask("POST /login", "Rlserver-Token: secret"))
	assert.Equal(t, "200 0", f.ask("POST /login", "Rlserver-Token: the visitor's", "Rlserver-Token: default:secret"))

	assert.Equal(t, "200 1", plainFixture(t).ask("POST /login", "Rlserver-Token: any"), "with no password")
}

func TestAUserDecidesOnlyOnItsOwnKeys(t *testing.T) {
	users := acl.WithPassword("", slog.New(slog.DiscardHandler))
	_, err := users.Open(writeFile(t, "user default off\nuser edge on >secret ~login:* +@ratelimit\nuser reader on >secret ~* +get\n"))
	require.NoError(t, err)
	f := newFixture(t, service.Config{Users: users}, nil)
	assert.Equal(t, "401", f.ask("POST /login"))
	assert.Equal(t, "403", f.ask("POST /login", "Rlserver-Token: reader:secret"))
	assert.Equal(t, "403", f.ask("GET /both", "Rlserver-Token: edge:secret"))
	assert.Equal(t, "200 1", f.ask("POST /login", "Rlserver-Token: edge:secret"), "none of those was charged")
	assert.Contains(t, f.log.String(), "may not use")
}

func TestARequestWithNoVerdictCountsAsAnError(t *testing.T) {
	users := acl.WithPassword("", slog.New(slog.DiscardHandler))
	_, err := users.Open(writeFile(t, "user edge on >secret ~login:* ~office:* +@ratelimit\n"))
	require.NoError(t, err)
	f := newFixture(t, service.Config{Users: users}, nil)
	f.ask("POST /login")
	f.ask("POST /login", "Rlserver-Token: edge:wrong")
	f.ask("GET /api", "Rlserver-Token: edge:secret")
	f.ask("GET /office", "Rlserver-Token: edge:secret")
	f.fail(make(http.Header), &keyspace.Failure{Code: "CLUSTERDOWN", Text: "no leader", Outcome: keyspace.ErrUnavailable})
	for _, want := range []string{"200 1", "200 0", "429 0"} {
		assert.Equal(t, want, f.ask("POST /login", "Rlserver-Token: edge:secret"))
	}

	counts := new(f.service.Commands.Stats()).ErrorsByCode()
	maps.DeleteFunc(counts, func(_ string, count int64) bool { return count == 0 })
	assert.Equal(t, map[string]int64{"NOAUTH": 1, "WRONGPASS": 1, "NOPERM": 1, "NORULE": 1, "CLUSTERDOWN": 1}, counts)
}

func TestAProxyThatCanLimitNothingIsLogged(t *testing.T) {
	f := newFixture(t, service.Config{Rules: rules.NoFile()}, nil)
	assert.Equal(t, "200", f.ask("POST /login"))
	assert.Contains(t, f.log.String(), "[[routes]]")
	f.service.Stop()
	assert.Equal(t, "503", f.ask("POST /login"), "a node that is not ready may not have been given the rules")

	f = plainFixture(t)
	assert.Equal(t, "200", f.answer(f.request("GET /auth", "X-Forwarded-Uri: /login")))
	assert.Contains(t, f.log.String(), "X-Forwarded-Method")
}

func TestTheAnswerDoesNotWaitForABody(t *testing.T) {
	server := httptest.NewServer(plainFixture(t))
	defer server.Close()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(resptest.Patience)))
	_, err = io.WriteString(conn, "POST /auth/login HTTP/1.1\r\nHost: site\r\nContent-Length: 10\r\n\r\n")
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, "1", response.Header.Get("X-RateLimit-Remaining"))
}

func TestDecisionsShowInTheStatus(t *testing.T) {
	f := plainFixture(t)
	for range 3 {
		f.ask("POST /login")
	}
	assert.Equal(t, engine.Outcomes{Admitted: 2, Refused: 1}, f.service.Limiter.Rules().Match([]byte("login:a")).Outcomes())
	assert.Positive(t, f.service.Status().Latency.Counts[0])
}

func FuzzEveryRequestIsDecided(f *testing.F) {
	f.Add("POST", "/login", "192.0.2.1", "k1", false)
	f.Add("get", `http://a/api/%zz/..%2F;x\#`, ",[::1]:1,", "{a}:10.0.0.1", true)
	h := plainFixture(f)
	f.Fuzz(func(t *testing.T, method, target, addresses, value string, envoy bool) {
		r := httptest.NewRequest(http.MethodGet, prefix, nil)
		r.Header = http.Header{
			methodHeader: {method}, targetHeader: {target}, hostHeader: {value}, "X-Forwarded-For": {addresses}, "X-Api-Key": {value, target},
		}
		if envoy {
			r.Method, r.URL.Path = method, prefix+"/"+target
		}
		w := h.serve(r)
		require.Contains(t, []int{http.StatusOK, http.StatusTooManyRequests}, w.Code)
		require.Zero(t, w.Body.Len())
	})
}

// A headerOnly is a ResponseWriter that costs nothing.
type headerOnly struct {
	http.ResponseWriter
	header http.Header
}

func (w headerOnly) Header() http.Header { return w.header }
func (headerOnly) WriteHeader(int)       {}

func BenchmarkAdmitted(b *testing.B) {
	file, err := rules.Open(writeFile(b, "[rules]\n'api:*' = 'fixed 1_000_000_000 1h'\n[[routes]]\nmatch = '/api/*'\nkeys = 'api:$ip'"))
	require.NoError(b, err)
	f := newFixture(b, service.Config{Rules: file}, nil)
	var w http.ResponseWriter = headerOnly{header: make(http.Header)}
	r := f.forwarded("GET /api/items?page=2")
	b.ReportAllocs()
	for b.Loop() {
		f.ServeHTTP(w, r)
	}
}
