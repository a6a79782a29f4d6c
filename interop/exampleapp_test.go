package interop

import (
	"io"
	"net"
	"net/http"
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

// An exampleApp is a running copy of a directory of examples/, with its rlserver.
type exampleApp struct {
	t      *testing.T
	server *server
	url    string

	loseReplies atomic.Bool // the next reply to each distinct command is lost with its connection
	lostReplies atomic.Int64
}

// copyExample copies an example out of the repository, as its user would.
func copyExample(t *testing.T, name string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	source := filepath.Join("../examples", name)
	entries, err := os.ReadDir(source)
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.IsDir() {
			continue // left by a run of the example, as node_modules is
		}
		text, err := os.ReadFile(filepath.Join(source, entry.Name()))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, entry.Name()), text, 0o600))
	}
	return dir
}

// newExampleApp starts rlserver as the example's README does.
func newExampleApp(t *testing.T, dir string) *exampleApp {
	t.Helper()
	rules := filepath.Join(dir, "rules.toml")
	return &exampleApp{t: t, server: start(t, rlserver, "--rules", rules, "--dir", t.TempDir(), "--sync", "always")}
}

// launch starts the example's program, behind one trusted proxy.
func (a *exampleApp) launch(redisURL, program string, args ...string) {
	a.t.Helper()
	port := resptest.FreePort(a.t)
	cmd := exec.CommandContext(a.t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "REDIS_URL="+redisURL, "PORT="+port, "TRUSTED_PROXIES=1")
	require.NoError(a.t, resptest.Start(a.t, cmd).Dial("tcp", loopback+":"+port).Conn.Close())
	a.url = "http://" + loopback + ":" + port
}

// lossyURL leads to the server through a relay that obeys loseReplies.
func (a *exampleApp) lossyURL() string {
	var seen sync.Map
	return startRelay(a.t, a.server, func(command []byte, client, upstream net.Conn) {
		_, resent := seen.LoadOrStore(string(command), true)
		if resent || !a.loseReplies.Load() {
			_, _ = upstream.Write(command)
			return
		}
		sendAndLoseReply(a.t, a.server, command)
		a.lostReplies.Add(1)
		_ = client.Close()
	})
}

func (a *exampleApp) signalServer(signal syscall.Signal) {
	a.t.Helper()
	require.NoError(a.t, a.server.Cmd.Process.Signal(signal))
	time.Sleep(100 * time.Millisecond) // the signal takes effect a little later
}

// restartServer starts a server that was killed, on the same port and directory.
func (a *exampleApp) restartServer() {
	a.t.Helper()
	a.server.ExitCode()
	a.server.Process = resptest.Start(a.t, exec.CommandContext(a.t.Context(), rlserver, a.server.Args[1:]...))
	a.server.dial()
}

// open returns a response whose body is still to be read. Every request has the
// same request ID, which a caller must gain nothing by.
func (a *exampleApp) open(method, path, body string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("X-Request-Id", "again")
	header.Set("Idempotency-Key", "again")
	return (&http.Client{Timeout: resptest.Patience}).Do(request)
}

// An exampleReply is a whole HTTP response.
type exampleReply struct {
	status int
	header http.Header
	body   string
}

// send is open for a whole response. Any goroutine may call it.
func (a *exampleApp) send(method, path, body string, header http.Header) exampleReply {
	a.t.Helper()
	response, err := a.open(method, path, body, header)
	if !assert.NoError(a.t, err) {
		return exampleReply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.NoError(a.t, err)
	return exampleReply{response.StatusCode, response.Header, string(text)}
}

// number returns a header that must hold an integer.
func (r exampleReply) number(t *testing.T, name string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(r.header.Get(name), 10, 64)
	require.NoError(t, err, name)
	return n
}

// used returns what counts on each limit of a key's rule, in the rule's order.
func (a *exampleApp) used(key string) string {
	a.t.Helper()
	c := a.server.dial()
	defer c.Conn.Close()
	var used []string
	for _, limit := range c.Call("RL.CHECK", key, "PEEK", "VERBOSE").Items[1:] {
		for i := 0; i < len(limit.Items); i += 2 {
			if limit.Items[i].Text == "used" {
				used = append(used, limit.Items[i+1].Text)
			}
		}
	}
	return strings.Join(used, " ")
}

// statusesAtOnce makes n requests in parallel, and counts their statuses.
func statusesAtOnce(n int, request func() exampleReply) map[int]int {
	statuses := make(chan int)
	for range n {
		go func() { statuses <- request().status }()
	}
	counts := map[int]int{}
	for range n {
		counts[<-statuses]++
	}
	return counts
}

// requireUnavailable checks that n requests in an outage each get a 503, and soon.
func requireUnavailable(t *testing.T, n int, request func() exampleReply) {
	t.Helper()
	began := time.Now()
	require.Equal(t, map[int]int{http.StatusServiceUnavailable: n}, statusesAtOnce(n, request))
	require.Less(t, time.Since(began), 5*time.Second)
}

// pollUntil waits for a condition, which may fail the test itself.
func pollUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(resptest.Patience); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting until %s", what)
	}
}
