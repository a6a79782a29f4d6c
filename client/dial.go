package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"rlserver/internal/maxclients"
)

const (
	// defaultDialTimeout is go-redis's own, which it gives only to a dialer that it makes.
	defaultDialTimeout = 5 * time.Second
	// noDeadlines, as a timeout, tells go-redis not to set deadlines on a connection.
	noDeadlines = -2
)

// A conn is a connection that the client dialled itself. It sets its own
// deadlines, which only free a dead connection: callers go by the stopwatch.
//
// It also shows go-redis its socket, even under TLS. Before go-redis reuses such
// a connection it peeks at the socket, and drops one that has ended or has bytes
// waiting, such as the peer's closing alert. That needs RESP2: under RESP3 it
// would read those bytes in search of a push, and could block.
type conn struct {
	net.Conn
	socket  syscall.Conn
	timeout time.Duration
}

func (c *conn) SyscallConn() (syscall.RawConn, error) { return c.socket.SyscallConn() }

// Read tries again after a missed deadline. If this process was stopped until
// then, the reply is waiting.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.readWithin(p, c.timeout)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		return c.readWithin(p, grace)
	}
	return n, err
}

func (c *conn) readWithin(p []byte, timeout time.Duration) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// A dialError is a failure to connect, or to finish the TLS handshake.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// newRedisClient returns a go-redis client whose connections are conns.
func newRedisClient(settings redis.Options, timeout time.Duration) *redis.Client {
	settings.DialTimeout = cmp.Or(settings.DialTimeout, defaultDialTimeout)
	settings.ReadTimeout, settings.WriteTimeout = noDeadlines, noDeadlines
	dial := redis.NewDialer(&settings)
	settings.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialled, err := dial(ctx, network, addr)
		if err != nil {
			return nil, dialError{err}
		}
		socket := dialled
		if secure, ok := dialled.(*tls.Conn); ok {
			socket = secure.NetConn()
		}
		return &conn{Conn: dialled, socket: socket.(syscall.Conn), timeout: timeout + grace}, nil
	}
	client := redis.NewClient(&settings)
	client.AddHook(maxclients.Hook{})
	return client
}
