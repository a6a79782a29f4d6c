package api

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

var quiet = slog.New(slog.DiscardHandler)

// A fixture is a server on loopback, on a clock that the test moves.
type fixture struct {
	t        *testing.T
	service  *service.Service
	server   *http.Server
	listener *listener
	addr     string
	clock    enginetest.Clock
}

// A setup is how a fixture differs from the defaults.
type setup struct {
	service.Config
	maxMemory int64
	// prepare is called before the service is made.
	prepare func(*engine.Engine, *service.Config)
}

func newFixture(t *testing.T, s setup) *fixture {
	t.Helper()
	f := &fixture{t: t}
	e := engine.New(engine.Options{Clock: &f.clock, Memory: engine.NewMemory(s.maxMemory)})
	t.Cleanup(e.Close)
	if s.Logger = quiet; s.prepare != nil {
		s.prepare(e, &s.Config)
	}
	f.service = service.New(e, s.Config)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	f.addr = l.Addr().String()
	f.server, l = NewServer(f.service, l)
	f.listener = l.(*listener)
	f.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/proxy" { // stands for /auth
			Admit(w, r)
		} else {
			serveHTTP(w, r)
		}
	})
	go f.server.Serve(l) //nolint:errcheck // it ends with Shutdown
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), resptest.Patience)
		defer cancel()
		assert.NoError(t, f.server.Shutdown(ctx))
		f.await("all memory is given back", func() bool { return f.service.Memory.Used() == 0 })
		f.await("the lobby is empty", func() bool { return f.lobby() == occupancy{} && f.service.Status().Clients == 0 })
	})
	return f
}

type occupancy struct {
	conns       int
	headerBytes int64
}

func (f *fixture) lobby() occupancy {
	l := &f.listener.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	return occupancy{l.conns, l.headerBytes}
}

func (f *fixture) await(what string, done func() bool) {
	f.t.Helper()
	require.Eventually(f.t, done, resptest.Patience, time.Millisecond, what)
}

// A client sends its requests byte for byte as they are given, down one connection.
type client struct {
	t *testing.T
	net.Conn
	in *bufio.Reader
	// headers go with every request, and last has those of the last response.
	headers []string
	last    http.Header
}

func (f *fixture) dial() *client {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.addr)
	require.NoError(f.t, err)
	require.NoError(f.t, conn.SetDeadline(time.Now().Add(resptest.Patience)))
	f.t.Cleanup(func() { conn.Close() })
	return &client{t: f.t, Conn: conn, in: bufio.NewReader(conn), headers: []string{"Host: " + f.addr, "Authorization: Bearer any"}}
}

// with returns a client on the same connection, with other headers beside Host.
func (c *client) with(headers ...string) *client {
	other := *c
	other.headers = append([]string{c.headers[0]}, headers...)
	return &other
}

// do sends a request such as "GET /ping", and returns the status and the body of the response.
func (c *client) do(request, body string, headers ...string) string {
	c.t.Helper()
	c.send(request, body, append(headers, fmt.Sprint("Content-Length: ", len(body)))...)
	return c.receive()
}

func (c *client) send(request, body string, headers ...string) {
	c.t.Helper()
	_, err := fmt.Fprintf(c, "%s HTTP/1.1\r\n%s\r\n\r\n%s", request, strings.Join(append(headers, c.headers...), "\r\n"), body)
	require.NoError(c.t, err)
}

func (c *client) receive() string {
	c.t.Helper()
	response, err := http.ReadResponse(c.in, nil)
	require.NoError(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	c.last = response.Header
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// An exchange is a request, and the start of its response.
type exchange struct{ request, body, want string }

func (c *client) play(exchanges []exchange, headers ...string) {
	c.t.Helper()
	for _, e := range exchanges {
		got := c.do(e.request, e.body, headers...)
		assert.Equal(c.t, e.want, got[:min(len(got), len(e.want))], "%s %.200s\ngave %.300s", e.request, e.body, got)
	}
}

// array returns a JSON array with n copies of an element.
func array(element string, n int) string {
	return "[" + strings.TrimSuffix(strings.Repeat(element+",", n), ",") + "]"
}
