package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"rlserver/internal/budget"
	"rlserver/internal/command"
	"rlserver/internal/resp"
	"rlserver/server/internal/socket"
)

// sampleEvery is how many of a connection's batches there are to one sample of latency.
const sampleEvery = 32

// A conn is a client's socket, and the session that runs its commands.
type conn struct {
	server  *Server
	socket  *socket.Socket
	stream  io.ReadWriter // the socket, or TLS over it
	account *budget.Account

	// busy guards all that follows. The connection's goroutine holds it for
	// each batch; between batches, another may take it to push messages.
	busy sync.Mutex
	pipeline
	// authBy is when a client that has not authenticated is dropped. It is
	// zero for one that has, or need not.
	authBy      time.Time
	batches     uint32
	hasDeadline bool
	closed      bool
}

func newConn(s *Server, nc net.Conn, tlsConfig *tls.Config) (c *conn, err error) {
	c = &conn{server: s}
	c.account = s.service.Memory.NewAccount(c.dropHoarder)
	if c.socket, err = socket.New(nc, s.config.StallTimeout, c.account); err != nil {
		return nil, err
	}
	c.stream = c.socket
	if tlsConfig != nil {
		c.stream = tls.Server(c.socket, tlsConfig)
	}
	return c, nil
}

// open starts the session of a connection that has been admitted.
func (c *conn) open() {
	c.authBy = time.Now().Add(c.server.config.HandshakeTimeout)
	c.pipeline = newPipeline(c.server, c, c.account)
	c.onLogin = c.keepPlace
}

var errEvicted = errors.New("the connection was evicted before it authenticated")

// keepPlace saves a client that has authenticated from eviction. If it is too late
// for that, the client's commands must not run: it would never see their replies.
func (c *conn) keepPlace() error {
	if evicted := c.server.service.Authenticated(c); evicted {
		return errEvicted
	}
	return nil
}

// serve runs the connection until it ends.
func (c *conn) serve() {
	err := c.handshake()
	if err == nil {
		err = socket.Pump(c.stream, c)
	}
	c.busy.Lock()
	defer c.busy.Unlock()
	if errors.Is(err, budget.ErrTooLarge) {
		c.session.Fail(err)
		_ = c.session.Flush() // the connection ends either way
	}
	c.closed = true
	c.account.SetServing(false)
	c.release()
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite() // the client may be gone
	}
	c.logEnd(errors.Join(err, c.socket.Finish()))
}

// abort ends the connection from any goroutine, and does not wait.
func (c *conn) abort() {
	c.socket.Abort()
	c.account.Close()
}

// Evict implements service.Evictable.
func (c *conn) Evict() (client string) {
	c.socket.Abort()
	return c.RemoteAddr()
}

func (c *conn) dropHoarder() {
	c.server.service.Warnings.Warn("dropped a client that held memory which others needed: raise --maxmemory", "client", c.RemoteAddr())
	c.socket.Abort()
}

func (c *conn) handshake() error {
	if err := c.socket.SetReadDeadline(c.authBy); err != nil {
		return err
	}
	c.hasDeadline = true
	if secure, ok := c.stream.(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			// Conn is set only if the very first record was not TLS.
			if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
				refusePlaintext(c.socket, plain.RecordHeader[0])
			}
			return fmt.Errorf("%w: %w", errHandshake, err)
		}
	}
	if err := c.noteLogin(); err != nil { // the server may need no password
		return err
	}
	return c.updateDeadline()
}

var errHandshake = errors.New("TLS handshake")

// logEnd tells the operator of the endings that a well-behaved client does not cause.
func (c *conn) logEnd(err error) {
	var message string
	var protocolErr resp.ProtocolError
	switch {
	case errors.Is(err, resp.ErrHTTP):
		message = "dropped an HTTP request: check what is pointed at this port"
	case errors.As(err, &protocolErr):
		message = "dropped a client that broke the protocol"
	case errors.Is(err, budget.ErrTooLarge):
		message = "dropped a client whose command was too large for the free memory: raise --maxmemory"
	case errors.Is(err, socket.ErrStalled):
		message = "dropped a client that stopped reading"
	case errors.Is(err, errHandshake) && !errors.Is(err, io.EOF):
		message = "a TLS handshake failed"
	case errors.Is(err, os.ErrDeadlineExceeded) && c.hasDeadline:
		message = "dropped a client that did not authenticate or finish a command in time"
	default:
		return
	}
	c.server.service.Warnings.Warn(message, "client", c.RemoteAddr(), "error", err)
}

// Space implements socket.Sink.
func (c *conn) Space() ([]byte, error) {
	held := c.in.Memory.Bytes()
	space, err := c.in.Space()
	if grown := c.in.Memory.Bytes(); err == nil && grown > max(held, budget.SmallBytes) {
		// It may have waited for the memory, and that time is not the client's.
		c.busy.Lock()
		defer c.busy.Unlock()
		err = c.updateDeadline()
	}
	return space, err
}

// Received implements socket.Sink. It runs the commands that are now complete.
func (c *conn) Received(n int) error {
	c.busy.Lock()
	defer c.busy.Unlock()
	svc := c.server.service
	start := svc.Now()
	c.account.SetServing(true)
	c.session.CountInput(n)
	err := c.run(n, start)
	c.account.SetServing(false)
	if err != nil {
		return err
	}
	c.batches++
	if c.batches%sampleEvery == 1 {
		svc.Sample(svc.Now().Sub(start))
	}
	return c.updateDeadline()
}

// updateDeadline bounds the next read if the client owes something: a password,
// or the rest of a command. One that owes nothing may stay idle for ever.
func (c *conn) updateDeadline() error {
	var deadline time.Time
	if c.session.Authenticated() {
		c.authBy = time.Time{}
		if c.in.Partial() {
			deadline = time.Now().Add(c.server.config.StallTimeout)
		}
	} else {
		if c.authBy.IsZero() { // else RESET would buy the client more time
			c.authBy = time.Now().Add(c.server.config.HandshakeTimeout)
		}
		deadline = c.authBy
	}
	if deadline.IsZero() && !c.hasDeadline {
		return nil
	}
	c.hasDeadline = !deadline.IsZero()
	return c.socket.SetReadDeadline(deadline)
}

var _ command.Client = (*conn)(nil)

// Send implements command.Client. It is the only way that replies leave. If too many
// are unread, it waits, and so the client's next commands are not read.
func (c *conn) Send(replies []byte) error {
	if _, err := c.stream.Write(replies); err != nil || !c.socket.Backlogged() {
		return err
	}
	c.account.SetServing(false) // now it is the client that is slow
	defer c.account.SetServing(true)
	if c.account.Pool().Tight() {
		return c.socket.WaitBelow(0)
	}
	return c.socket.WaitBelow(c.limits().unreadBytes)
}

// RemoteAddr implements command.Client.
func (c *conn) RemoteAddr() string { return fmt.Sprint(c.socket.RemoteAddr()) }

// LocalAddr implements command.Client.
func (c *conn) LocalAddr() string { return fmt.Sprint(c.socket.LocalAddr()) }

// TLS implements command.Client.
func (c *conn) TLS() bool {
	_, secure := c.stream.(*tls.Conn)
	return secure
}

// MessagesWaiting implements pubsub.Subscriber.
func (c *conn) MessagesWaiting() { go c.push() }

// FellBehind implements pubsub.Subscriber.
func (c *conn) FellBehind() {
	c.server.service.Warnings.Warn("dropped a subscriber that fell behind", "client", c.RemoteAddr())
	c.abort()
}

// push sends messages, between two batches of the connection's own commands.
func (c *conn) push() {
	c.busy.Lock()
	defer c.busy.Unlock()
	c.account.SetServing(true)
	defer c.account.SetServing(false)
	if !c.closed && c.session.Push() != nil {
		c.abort()
	}
}
