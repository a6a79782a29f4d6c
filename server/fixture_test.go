package server

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/command"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/persist"
	"rlserver/rules"
)

// A fixture is a server on loopback, on a clock that the test moves.
type fixture struct {
	*Server
	t      *testing.T
	engine *engine.Engine
	setup  setup
	addr   string
	clock  enginetest.Clock
	log    lockedBuffer
}

// A setup is the settings of a service and of its server.
type setup struct {
	Password                       string
	MaxClients                     int
	Disk                           *persist.Store
	Rules                          *rules.File
	HandshakeTimeout, StallTimeout time.Duration
}

func newFixture(t *testing.T, config setup) *fixture {
	t.Helper()
	f := &fixture{t: t}
	e := engine.New(engine.Options{Clock: &f.clock})
	t.Cleanup(e.Close)
	f.serve(e, config)
	return f
}

func (f *fixture) serve(e *engine.Engine, config setup) {
	f.t.Helper()
	f.engine, f.setup = e, config
	svc := service.New(e, service.Config{
		Password: config.Password, MaxClients: config.MaxClients, Disk: config.Disk, Rules: config.Rules,
		Logger: slog.New(slog.NewTextHandler(&f.log, nil)),
	})
	f.Server = New(svc, Config{config.HandshakeTimeout, config.StallTimeout})

	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(f.t, err)
	f.addr = l.Addr().String()
	go f.Serve(l, nil)
	f.t.Cleanup(func() { assert.NoError(f.t, f.shutdown(resptest.Patience)) })
}

func (f *fixture) shutdown(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return f.Shutdown(ctx)
}

func (f *fixture) dial() *resptest.Client {
	f.t.Helper()
	return resptest.Dial(f.t, "tcp", f.addr)
}

func (f *fixture) waitForClients(n int) {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return len(f.clients()) == n }, resptest.Patience, time.Millisecond)
}

// An offline is a client with no socket, for counting what the server itself does.
type offline struct {
	command.Client // only Send is called
	pipeline
	server  *Server
	replies []byte // of the last Send, and good until the next feed
}

func newOffline(s *Server) *offline {
	c := &offline{server: s}
	c.pipeline = newPipeline(s, c, s.service.Memory.NewAccount(nil))
	return c
}

func (c *offline) Send(replies []byte) error {
	c.replies = replies
	return nil
}

func (c *offline) feed(requests []byte) error {
	for len(requests) > 0 {
		space, err := c.in.Space()
		if err != nil {
			return err
		}
		n := copy(space, requests)
		if err := c.run(n, c.server.service.Now()); err != nil {
			return err
		}
		requests = requests[n:]
	}
	return nil
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
