package main

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// fetch returns the status line and the body, or else the error.
func fetch(address string) string {
	response, err := (&http.Client{Timeout: resptest.Patience}).Get(address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return response.Status + ": " + string(body)
}

func awaitPage(t *testing.T, address, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, fetch(address), want)
	}, resptest.Patience, 5*time.Millisecond)
}

func TestHTTPShowsTheRunningServer(t *testing.T) {
	port, httpPort := resptest.FreePort(t), resptest.FreePort(t)
	p := start(t, "--port", port, "--http", httpPort, "--dir", t.TempDir(), "RLSERVER_REQUIREPASS=hunter2")
	site := url.URL{Scheme: "http", Host: loopback(httpPort)}
	awaitPage(t, site.String()+"/readyz", "200 OK: ready")

	c := p.Dial("tcp", loopback(port))
	require.Equal(t, "+OK", c.Do("AUTH hunter2"))
	for range 3 {
		c.Do("RL.SLIDING login:ada 1 1d")
	}
	metrics := fetch(site.String() + "/metrics")
	assert.Contains(t, metrics, `rlserver_decisions_total{algorithm="sliding",result="refused"} 2`)
	assert.Contains(t, metrics, "rlserver_persistence_failing 0")
	assert.NotContains(t, metrics, "login:ada")

	site.User = url.UserPassword("default", "hunter22")
	assert.Contains(t, fetch(site.String()+"/status.json"), "401 Unauthorized")
	site.User = url.UserPassword("default", "hunter2")
	assert.Contains(t, fetch(site.String()+"/status.json"), `{"key":"login:ada","count":2}`)
	assert.Contains(t, fetch(site.String()+"/status.json"), `"backupAgeSeconds":null`)

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, p.ExitCode())
	assert.NotContains(t, p.Log(), "hunter2")
}

func TestAStoppingServerIsAliveButNotReady(t *testing.T) {
	port, httpPort := resptest.FreePort(t), resptest.FreePort(t)
	p := start(t, "--port", port, "--http", httpPort)
	site := "http://" + loopback(httpPort)

	// Replies that are not read keep the server from finishing.
	slow := p.Dial("tcp", loopback(port))
	require.Equal(t, "OK", slow.Call("SET", "large", strings.Repeat("x", 1<<20)).Text)
	slow.Send(strings.Repeat("GET large\r\n", 32))
	slow.Receive()

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	awaitPage(t, site+"/readyz", "503 Service Unavailable: the server is stopping")
	assert.Equal(t, "200 OK: ok\n", fetch(site+"/healthz"))
	require.NoError(t, slow.Conn.Close())
	assert.Zero(t, p.ExitCode())
}

func TestWhereHTTPListensAndWhetherItNeedsAPassword(t *testing.T) {
	for flag, want := range map[string]struct {
		address string
		exposed bool
	}{
		"9379":           {"127.0.0.1:9379", false},
		"9379\r\n":       {"127.0.0.1:9379", false},
		"localhost:9379": {"127.0.0.1:9379", false},
		"[::1]:9379":     {"[::1]:9379", false},
		"TLS://9379":     {"127.0.0.1:9379", false},
		":9379":          {":9379", true},
		"0.0.0.0:9379":   {"0.0.0.0:9379", true},
		"192.0.2.1:9379": {"192.0.2.1:9379", true},
	} {
		addr, err := resolveEndpoint(flag)
		require.NoError(t, err, flag)
		assert.Equal(t, want.address, addr.String(), flag)

		e := &endpoint{loopback: addr.IP.IsLoopback()}
		var opts options
		opts.ProtectedMode, opts.TLSCACertFile = "yes", "ca.pem"
		assert.Equal(t, want.exposed, opts.exposes(e), flag)
		assert.False(t, opts.exposes(&endpoint{tls: new(tls.Config)}), "with client certificates")
		opts.ProtectedMode = "no"
		assert.False(t, opts.exposes(e), flag)
	}
}

func TestABadHTTPAddressSaysWhatToDo(t *testing.T) {
	port := resptest.FreePort(t)
	for address, want := range map[string]string{
		port:                    "give --http a free port of its own",
		"0":                     "a port from 1 up",
		"70000":                 "Write 9379",
		"127.0.0.1":             "Write 9379",
		"http://127.0.0.1:9379": "Write 9379",
	} {
		p := start(t, "--port", port, "--http", address)
		assert.Equal(t, 1, p.ExitCode(), address)
		assert.Contains(t, p.Log(), want, address)
	}
}
