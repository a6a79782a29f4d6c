package interop

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const (
	proxyPassword = "open: sesame"
	proxyRules    = `
[rules]
"login:*" = "sliding 3 1h"
"key:*"   = "sliding 20 1h"

[[routes]]
match = "POST /login"
keys  = ["login:$ip"]

[[routes]]
match = "/api/*"
keys  = ["key:${X-Api-Key}"]
`
)

// A proxy is a real program, on the files that deploy has for it.
type proxy struct {
	name  string
	files []string
	// command runs it in a directory that has the files.
	command func(t *testing.T, dir, token string) []string
	// headersGoToApp is set if the visitor gets the limit's headers only with a refusal.
	headersGoToApp bool
}

var proxies = []proxy{
	{name: "nginx", files: []string{"nginx.conf"}, command: nginxCommand},
	{name: "caddy", files: []string{"Caddyfile"}, command: func(*testing.T, string, string) []string {
		return []string{"caddy", "run", "--config", "Caddyfile"}
	}},
	{name: "traefik", files: []string{"traefik/traefik.yml", "traefik/dynamic.yml"}, headersGoToApp: true, command: func(*testing.T, string, string) []string {
		return []string{"traefik", "--configFile", "traefik.yml"}
	}},
	{name: "haproxy", files: []string{"haproxy/haproxy.cfg", "haproxy/rlserver.lua"}, command: func(*testing.T, string, string) []string {
		return []string{"haproxy", "-db", "-f", "haproxy.cfg"}
	}},
}

// nginxCommand writes the main file, which includes the site's as a distribution's does.
func nginxCommand(t *testing.T, dir, token string) []string {
	t.Helper()
	main := `daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off;
			client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			include nginx.conf;
		}`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.conf"), []byte(main), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rlserver-token.conf"), fmt.Appendf(nil, "set $rl_token %q;", token), 0o600))
	return []string{"nginx", "-e", "stderr", "-p", dir, "-c", "main.conf"}
}

// A proxiedSite is an application behind a proxy that asks rlserver.
type proxiedSite struct {
	addr    string
	api     string // rlserver's address
	limiter *server
	served  atomic.Int64
}

func (p *proxy) start(t *testing.T, token string, flags ...string) *proxiedSite {
	t.Helper()
	dir, api := t.TempDir(), resptest.FreePort(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.toml"), []byte(proxyRules), 0o600))
	port := resptest.FreePort(t)
	s := &proxiedSite{addr: loopback + ":" + port, api: loopback + ":" + api}
	s.limiter = start(t, rlserver, append(flags, "--rules", filepath.Join(dir, "rules.toml"), "--api", api, "--requirepass", proxyPassword)...)
	require.NoError(t, s.limiter.Dial("tcp", s.api).Conn.Close())

	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.served.Add(1)
		assert.NotContains(t, r.Header.Values("Rlserver-Token"), token, "the application is told the password")
		for _, name := range []string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"} {
			if p.headersGoToApp {
				w.Header()[name] = r.Header[name]
			}
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "app read %d", len(body))
	}))
	t.Cleanup(app.Close)

	local := strings.NewReplacer("8080", port, "9380", api, "9381", resptest.FreePort(t),
		"127.0.0.1:3000", app.Listener.Addr().String(), "/etc/nginx", dir, "/etc/haproxy", dir)
	for _, file := range p.files {
		text, err := os.ReadFile(filepath.Join("../deploy", file))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), []byte(local.Replace(string(text))), 0o600))
	}
	words := p.command(t, dir, token)
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"RLSERVER_TOKEN=" + token, "HOME=" + dir}
	process := resptest.Start(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%s\nrlserver:\n%s", p.name, process.Log(), s.limiter.Log())
		}
	})
	process.Dial("tcp", s.addr)
	// Traefik listens before it has read its routers.
	require.Eventually(t, func() bool { return s.visit(t, 1, "GET /").status != http.StatusNotFound }, resptest.Patience, 20*time.Millisecond)
	return s
}

type proxiedPage struct {
	status int
	header http.Header
	body   string
}

// visit sends a request from 127.0.0.visitor, with its line and headers exactly as given.
func (s *proxiedSite) visit(t *testing.T, visitor byte, line string, headers ...string) proxiedPage {
	t.Helper()
	return s.send(t, visitor, strings.Join(append([]string{line + " HTTP/1.1", "Host: site.test"}, headers...), "\r\n")+"\r\n\r\n")
}

// send may be called from any goroutine. The status is 0 if there is no response.
func (s *proxiedSite) send(t *testing.T, visitor byte, request string) proxiedPage {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, visitor)}}
	conn, err := dialer.DialContext(t.Context(), "tcp", s.addr)
	if !assert.NoError(t, err) {
		return proxiedPage{}
	}
	defer conn.Close()
	assert.NoError(t, conn.SetDeadline(time.Now().Add(resptest.Patience)))
	_, _ = io.WriteString(conn, request) // a proxy may answer before it has read it all
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return proxiedPage{}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return proxiedPage{response.StatusCode, response.Header, string(body)}
}

// spend uses up a visitor's logins.
func (s *proxiedSite) spend(t *testing.T, visitor byte) {
	t.Helper()
	for _, want := range []int{200, 200, 200, 429} {
		require.Equal(t, want, s.visit(t, visitor, "POST /login", "Content-Length: 0").status)
	}
}

func TestProxiesLimitASiteWithTheFilesInDeploy(t *testing.T) {
	for _, p := range proxies {
		t.Run(p.name, func(t *testing.T) {
			s := p.start(t, proxyPassword)
			t.Run("headers", s.showsTheLimit)
			t.Run("exact count", s.admitsExactlyTheLimit)
			t.Run("spoofing", s.ignoresWhatAVisitorClaims)
			t.Run("odd requests", s.admitsNoOddRequestPastTheLimit)
			t.Run("odd values", s.countsOddValues)
			t.Run("outage", s.staysUpInAnOutage)
		})
	}
}

func (s *proxiedSite) showsTheLimit(t *testing.T) {
	for i, remaining := range []string{"2", "1", "0", "0"} {
		page := s.send(t, 2, "POST /login?next=/ HTTP/1.1\r\nHost: site.test\r\nContent-Length: 5\r\n\r\nhello")
		assert.Equal(t, []string{"3"}, page.header.Values("X-RateLimit-Limit"))
		assert.Equal(t, []string{remaining}, page.header.Values("X-RateLimit-Remaining"))
		reset, _ := strconv.ParseInt(page.header.Get("X-RateLimit-Reset"), 10, 64)
		assert.WithinDuration(t, time.Now().Add(time.Hour), time.Unix(reset, 0), time.Minute)
		if i < 3 {
			assert.Equal(t, "app read 5", page.body)
			assert.NotContains(t, page.header, "Retry-After")
			continue
		}
		assert.Equal(t, http.StatusTooManyRequests, page.status)
		wait, _ := strconv.Atoi(page.header.Get("Retry-After"))
		assert.InDelta(t, 3600, wait, 60)
	}
	page := s.visit(t, 2, "GET /login")
	assert.Equal(t, "app read 0", page.body)
	assert.NotContains(t, page.header, "X-Ratelimit-Limit")
}

func (s *proxiedSite) admitsExactlyTheLimit(t *testing.T) {
	before := s.served.Load()
	var refused atomic.Int64
	var visitors sync.WaitGroup
	for range 10 {
		visitors.Go(func() {
			for range 10 {
				if s.visit(t, 3, "GET /api/items", "X-Api-Key: k1").status == http.StatusTooManyRequests {
					refused.Add(1)
				}
			}
		})
	}
	visitors.Wait()
	assert.EqualValues(t, 20, s.served.Load()-before)
	assert.EqualValues(t, 80, refused.Load())

	client := s.limiter.dial()
	client.Call("AUTH", proxyPassword)
	assert.Regexp(t, `^\[0 20 0 `, client.Do("RL.CHECK key:k1"), "commands share the count")
}

func (s *proxiedSite) ignoresWhatAVisitorClaims(t *testing.T) {
	s.spend(t, 4)
	for _, claims := range [][]string{
		{"X-Forwarded-For: 127.0.0.5"},
		{"X-Forwarded-For: 127.0.0.5, 127.0.0.5", "X-Forwarded-For: 127.0.0.5,", "X-Real-Ip: 127.0.0.5", "Forwarded: for=127.0.0.5"},
		{"X-Forwarded-Uri: /", "X-Forwarded-Uri: /free"},
		{"X-Forwarded-Method: GET"},
		{"Rlserver-Token: wrong"},
		{"Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Method, Rlserver-Token"},
	} {
		assert.Equal(t, http.StatusTooManyRequests, s.visit(t, 4, "POST /login", append(claims, "Content-Length: 0")...).status, claims)
	}
	s.spend(t, 5) // who has not been charged for any of that
}

// A proxy may refuse these itself. None may pass, or make it give up on rlserver.
func (s *proxiedSite) admitsNoOddRequestPastTheLimit(t *testing.T) {
	s.spend(t, 6)
	before := s.served.Load()
	refuses := func(line string, headers ...string) {
		page := s.visit(t, 6, line, headers...)
		assert.Less(t, page.status, http.StatusInternalServerError, "%.60q %.60q", line, headers)
		assert.Equal(t, before, s.served.Swap(before), "%.60q %.60q", line, headers)
	}
	for _, target := range []string{
		"//login", "/LOGIN/", "/%6cogin", "/x/../login", "/x/..%2Flogin", "/%zz/../login", "/login;x=1", "/login?%zz",
		"http://site.test/login", "/login?" + strings.Repeat("\xff", 7000), "/" + strings.Repeat("\xff", 30_000) + "/../login",
	} {
		refuses("POST "+target, "Content-Length: 0")
	}
	for _, header := range []string{
		"X-Odd: a\x01b", "X-Odd: a\x7fb", "X(Odd): a", "X-Odd: a\r\n b", "Expect: nothing", "Expect: 100-continue", "Trailer: Content-Length",
		"X-Odd: " + strings.Repeat("a", 7000), "X-Odd: " + strings.Repeat("a", 30_000), "X-Odd: " + strings.Repeat("a", 1<<20-100),
		"Connection: Upgrade\r\nUpgrade: websocket", strings.Repeat("a:\n", 10_000) + "a:",
	} {
		refuses("POST /login", header, "Content-Length: 0")
	}
	assert.Equal(t, http.StatusTooManyRequests, s.send(t, 6, "POST /login HTTP/1.1\r\nHost: site.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n").status)
}

func (s *proxiedSite) countsOddValues(t *testing.T) {
	for _, header := range []string{
		"X-Api-Key: two words", `X-Api-Key: a\r\nPING%0d%0a`, "X-Api-Key: {tag}\xff", "X-Api-Key: " + strings.Repeat("k", 6000),
		"X-Api-Key: ip:127.0.0.7", "X-Api-Key: 127.0.0.7", "X-No-Key: counts as the address",
	} {
		for _, remaining := range []string{"19", "18"} {
			assert.Equal(t, remaining, s.visit(t, 7, "GET /api", header).header.Get("X-RateLimit-Remaining"), "%.60q", header)
		}
	}
}

func (s *proxiedSite) staysUpInAnOutage(t *testing.T) {
	s.spend(t, 8)
	login := func() proxiedPage { return s.visit(t, 8, "POST /login", "Content-Length: 0") }
	staysUp := func(outage string) {
		for range 2 {
			start := time.Now()
			assert.Equal(t, "app read 0", login().body, outage)
			assert.Less(t, time.Since(start), 10*time.Second, outage)
		}
	}
	require.NoError(t, s.limiter.Process.Process.Signal(syscall.SIGSTOP))
	// Until every thread has stopped, one may still answer.
	var stopped syscall.WaitStatus
	_, err := syscall.Wait4(s.limiter.Process.Process.Pid, &stopped, syscall.WUNTRACED, nil)
	require.NoError(t, err)
	staysUp("rlserver hangs")

	require.NoError(t, s.limiter.Process.Process.Signal(syscall.SIGCONT))
	require.Eventually(t, func() bool { return login().status == http.StatusTooManyRequests }, resptest.Patience, 50*time.Millisecond)

	require.NoError(t, s.limiter.Process.Process.Signal(syscall.SIGTERM))
	require.Zero(t, s.limiter.ExitCode())
	staysUp("rlserver is stopped")
}

func TestACrowdedServerStillLimitsASite(t *testing.T) {
	cookie := "Cookie: " + strings.Repeat("v", 7000)
	for _, p := range proxies {
		t.Run(p.name, func(t *testing.T) {
			s := p.start(t, proxyPassword, "--maxclients", "2", "--maxmemory", "32mb")
			for range 600 { // more than may wait with no token
				s.limiter.Dial("tcp", s.api)
			}
			before := s.served.Load()
			var visitors sync.WaitGroup
			for range 50 {
				visitors.Go(func() { s.visit(t, 3, "GET /api/items", "X-Api-Key: k1", cookie) })
			}
			visitors.Wait()
			assert.Equal(t, int64(20), s.served.Load()-before)
		})
	}
}

func TestAProxyWithTheWrongTokenAdmitsNobody(t *testing.T) {
	for _, p := range proxies {
		t.Run(p.name, func(t *testing.T) {
			s := p.start(t, "wrong")
			page := s.visit(t, 2, "GET /", "Rlserver-Token: "+proxyPassword)
			assert.Contains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, page.status)
			assert.Zero(t, s.served.Load())
			assert.Contains(t, s.limiter.Log(), "Rlserver-Token")
		})
	}
}
