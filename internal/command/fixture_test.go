package command

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/acl"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/pubsub"
)

// A fixture is a Service on one engine, with no sockets.
type fixture struct {
	*Service
	t      testing.TB
	memory *budget.Pool
	log    bytes.Buffer
}

func newFixture(tb testing.TB, setUp ...func(*Config)) *fixture {
	tb.Helper()
	f := &fixture{t: tb, memory: budget.NewPool(nil)}
	e := engine.New(engine.Options{Clock: new(enginetest.Clock)})
	tb.Cleanup(e.Close)
	config := Config{Clock: e, Broker: new(pubsub.Broker), Logger: slog.New(slog.NewTextHandler(&f.log, nil))}
	config.Users = acl.WithPassword("", config.Logger)
	config.Keyspace = keyspace.NewLocal(e, nil, config.Broker)
	for _, change := range setUp {
		change(&config)
	}
	config.Limiter = limiter.New(config.Keyspace, nil)
	f.Service = New(config)
	return f
}

// A testClient keeps what its session sends.
type testClient struct {
	pubsub.Subscriber // it subscribes to nothing
	t                 testing.TB
	session           *Session
	received          []byte
	err               error
}

func (f *fixture) connect() *testClient {
	c := &testClient{t: f.t}
	c.session = f.NewSession(c, f.memory.NewAccount(nil))
	return c
}

func (c *testClient) Send(replies []byte) error {
	c.received = append(c.received, replies...)
	return nil
}

func (*testClient) RemoteAddr() string { return "a test" }
func (*testClient) TLS() bool          { return false }
func (*testClient) LocalAddr() string  { return "a test" }

// do runs lines as one batch, and returns each reply with spaces for its line breaks.
func (c *testClient) do(lines ...string) (replies []string) {
	c.t.Helper()
	for i := 0; i < len(lines) && c.err == nil; i++ {
		c.session.Add(bytes.Fields([]byte(lines[i])))
		c.err = c.session.Run(c.session.service.config.Clock.Now())
	}
	_ = c.session.Flush() // it returns c.err again
	for len(c.received) > 0 {
		n, reply := redcon.ReadNextRESP(c.received)
		require.NotZero(c.t, n, "%q", c.received)
		replies, c.received = append(replies, strings.Join(strings.Fields(string(reply.Raw)), " ")), c.received[n:]
	}
	return replies
}
