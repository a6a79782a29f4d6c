package integration

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/server"
)

const (
	patience = resptest.Patience
	// brief is the timeout in the tests that wait it out. On a busy machine a
	// healthy server can miss it too, so they never count on one call being served.
	brief = 250 * time.Millisecond
	tick  = 5 * time.Millisecond
)

// scratchDir lasts until all the tests have ended.
var scratchDir string

func TestMain(m *testing.M) {
	var err error
	if scratchDir, err = os.MkdirTemp("", "rlserver-client"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratchDir)
	logging.Disable() // go-redis prints each failed dial
	m.Run()
}

var quiet = slog.New(slog.DiscardHandler)

// newClient returns a client that by default is quiet, and never times out.
func newClient(t *testing.T, opts client.Options) *client.Client {
	t.Helper()
	if opts.Timeout == 0 {
		opts.Timeout = patience
	}
	if opts.Logger == nil {
		opts.Logger = quiet
	}
	c, err := client.New(opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func newRedis(t *testing.T, opts *redis.Options) *redis.Client {
	t.Helper()
	r := redis.NewClient(opts)
	t.Cleanup(func() { _ = r.Close() }) // the test may have closed it
	return r
}

// eachConnection runs a test with both ways to name a server. The application's
// own client has the worst settings: it retries, and waits for ever.
func eachConnection(t *testing.T, test func(t *testing.T, to func(addr string, opts client.Options) *client.Client)) {
	t.Helper()
	t.Run("URL", func(t *testing.T) {
		test(t, func(addr string, opts client.Options) *client.Client {
			opts.URL = "redis://" + addr + "?max_retries=5&read_timeout=-1"
			return newClient(t, opts)
		})
	})
	t.Run("application's client", func(t *testing.T) {
		test(t, func(addr string, opts client.Options) *client.Client {
			opts.Redis = newRedis(t, &redis.Options{Addr: addr, MaxRetries: 5, ReadTimeout: -1, WriteTimeout: -1})
			return newClient(t, opts)
		})
	})
}

func allow(t *testing.T, l *client.Limiter, key string, opts ...client.CallOption) client.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), key, opts...)
	require.NoError(t, err)
	return d
}

// served returns the first peek at key that the server answers.
func served(t *testing.T, l *client.Limiter, key string) (d client.Decision) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		d, err = l.Peek(t.Context(), key)
		assert.NoError(c, err)
		assert.NoError(c, d.Cause)
	}, patience, tick)
	return d
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() }) // its server may have closed it
	return l
}

// A testClock moves when the test says, and by as much as a call of Wait would sleep.
type testClock struct {
	enginetest.Clock
	after func(time.Duration) <-chan time.Time // if set, it replaces After
}

func (c *testClock) After(d time.Duration) <-chan time.Time {
	if c.after != nil {
		return c.after(d)
	}
	c.Advance(d)
	return time.After(0)
}

// A testServer is rlserver in this process, on a clock that the test moves.
type testServer struct {
	addr  string
	clock testClock
}

func startServer(t *testing.T, config service.Config, tlsConfig *tls.Config) *testServer {
	t.Helper()
	return startCappedServer(t, config, tlsConfig, nil)
}

func startCappedServer(t *testing.T, config service.Config, tlsConfig *tls.Config, memory *engine.Memory) *testServer {
	t.Helper()
	l := listen(t)
	s := &testServer{addr: l.Addr().String()}
	e := engine.New(engine.Options{Clock: &s.clock, Memory: memory})
	t.Cleanup(e.Close)
	config.Logger = quiet
	running := server.New(service.New(e, config), server.Config{})
	go running.Serve(l, tlsConfig)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		assert.NoError(t, running.Shutdown(ctx))
	})
	return s
}

const (
	admitted = "*5\r\n:1\r\n:5\r\n:4\r\n:0\r\n:0\r\n"
	hangUp   = ""
)

// startFake starts a server that sends what answer returns for each command of
// a limiter, and gets through any handshake.
func startFake(t *testing.T, answer func(words []string) string) (addr string) {
	t.Helper()
	return startRawFake(t, func(words []string) string {
		if reply, ok := handshake(words); ok {
			return reply
		}
		return answer(words)
	})
}

func handshake(words []string) (reply string, ok bool) {
	switch strings.ToUpper(words[0]) {
	case "HELLO", "CLIENT", "COMMAND":
		return "-ERR unknown command\r\n", true
	case "PING":
		return "+PONG\r\n", true
	case "RL.INFO": // a probe
		return "*0\r\n", true
	}
	return "", false
}

func startRawFake(t *testing.T, answer func(words []string) string) (addr string) {
	t.Helper()
	l := listen(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go serveFake(conn, answer)
		}
	}()
	return l.Addr().String()
}

func serveFake(conn net.Conn, answer func(words []string) string) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		command, err := resptest.Read(in)
		if err != nil {
			return
		}
		var words []string
		for _, item := range command.Items {
			words = append(words, item.Text)
		}
		reply := answer(words)
		if _, err := io.WriteString(conn, reply); err != nil || reply == hangUp {
			return
		}
	}
}

// A pipelineHook stands in the way of a go-redis client's pipelines.
type pipelineHook func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error

func (pipelineHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (pipelineHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h pipelineHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if !cmds[0].NoRetry() { // a handshake
			return next(ctx, cmds)
		}
		return h(ctx, cmds, next)
	}
}

// A logBuffer keeps what is logged.
type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
