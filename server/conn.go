package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"rlserver/engine"
	"rlserver/internal/resp"
	"rlserver/server/internal/socket"
)

// errQuit ends a connection at its client's wish.
var errQuit = errors.New("quit")

// A conn is one client.
type conn struct {
	server *Server
	id     int64
	opened time.Time
	socket *socket.Socket
	stream io.ReadWriter // the socket, or TLS over it

	inbox inbox

	mu   sync.Mutex
	seen clientState

	// busy guards all that follows. The connection's goroutine holds it for
	// each batch; between batches, another may take it to push messages.
	busy sync.Mutex

	in     resp.Reader
	wire   resp.Writer
	out    resp.Replier // the wire, or a script that is waiting for a reply
	limits *connLimits
	// authBy is when a client that has not authenticated is dropped. It is
	// zero for one that has, or need not.
	authBy      time.Time
	hasDeadline bool
	quitting    bool

	calls      []call
	callKeys   []engine.Key // those of all the calls
	recent     *command     // most pipelines repeat one command
	recentName []byte
	unposted   int64 // commands run since the last call of post
	batches    uint

	gate    gate // nil if replies wait for nothing
	replies []reply
	anyHeld bool

	// In a cluster, a client's conn has a router, and the conn that runs its commands a session.
	router  *router
	session *session

	engine  *engine.Engine
	tx      *engine.Tx
	now     engine.Instant
	cmd     *command     // the command that is running, or ran last
	keys    []engine.Key // its keys
	replied int          // the length of wire before its reply

	multi    transaction
	script   scriptHost
	channels map[string]struct{}

	parts       []engine.Part
	intBuffer   [5]int64
	digitBuffer [40]byte
}

func newConn(s *Server, sock *socket.Socket, tlsConfig *tls.Config) *conn {
	c := &conn{
		server: s,
		id:     s.counters.accepted.Add(1),
		gate:   s.gate,
		opened: time.Now(),
		socket: sock,
		stream: sock,
		tx:     s.engine.NewTx(),
		engine: s.engine,
		now:    s.engine.Now(),
	}
	c.out = &c.wire
	if s.config.Cluster != nil {
		c.router = &router{conn: c}
	}
	if tlsConfig != nil {
		c.stream = tls.Server(sock, tlsConfig)
	}
	c.setAuthenticated(s.config.Password == "")
	c.post()
	return c
}

// serve runs the connection until it ends.
func (c *conn) serve() {
	err := c.handshake()
	if err == nil {
		err = socket.Pump(c.stream, c)
	}
	c.busy.Lock()
	defer c.busy.Unlock()
	c.endTransaction()
	c.leaveAll()
	c.wire.Reset() // nothing follows the last reply
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite() // the client may be gone
	}
	c.logEnd(errors.Join(err, c.socket.Finish()))
}

func (c *conn) handshake() error {
	if err := c.socket.SetReadDeadline(c.opened.Add(c.server.config.HandshakeTimeout)); err != nil {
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
	case errors.Is(err, socket.ErrStalled):
		message = "dropped a client that stopped reading"
	case errors.Is(err, errHandshake) && !errors.Is(err, io.EOF):
		message = "a TLS handshake failed"
	case errors.Is(err, os.ErrDeadlineExceeded) && c.hasDeadline:
		message = "dropped a client that did not authenticate or finish a command in time"
	default:
		return
	}
	c.server.warnings.warn(message, "client", c.socket.RemoteAddr(), "error", err)
}

// Space implements socket.Sink.
func (c *conn) Space() []byte { return c.in.Space() }

// Received implements socket.Sink. It runs the commands that are now complete.
func (c *conn) Received(n int) error {
	c.busy.Lock()
	defer c.busy.Unlock()
	c.in.Fill(n)
	start := c.engine.Now()
	batchErr := c.runBatch(start)
	if c.in.Oversized() {
		c.calls, c.callKeys, c.keys = nil, nil, nil
	}
	if err := c.flush(); err != nil {
		return err
	}
	if c.batches++; c.batches%sampleEvery == 1 {
		c.server.counters.sample(c.engine.Now().Sub(start))
	}
	if batchErr != nil {
		return batchErr
	}
	return c.updateDeadline()
}

// runBatch runs the commands in the buffer. An error ends the connection, after
// the replies so far.
func (c *conn) runBatch(now engine.Instant) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.server.config.Logger.Error("a command panicked; closing its connection",
				"command", c.cmd.String(), "panic", cause, "stack", string(debug.Stack()))
			c.wire.Truncate(c.replied)
			c.fail(errors.New("internal error; see the server's log"))
			err = errQuit
		}
	}()

	c.now = now
	for c.in.Partial() {
		readErr := c.readCalls()
		if err := c.runCalls(); err != nil {
			return err
		}
		if readErr != nil {
			c.fail(readErr)
			return readErr
		}
		if len(c.calls) == 0 {
			break
		}
	}
	return nil
}

func (c *conn) runCalls() error {
	if len(c.calls) > 1 && c.router == nil {
		c.tx.Prefetch(c.callKeys[:min(len(c.callKeys), 2*lookahead)])
	}
	for i := range c.calls {
		c.dispatch(&c.calls[i])
		if c.quitting {
			return errQuit
		}
		if c.wire.Len() >= flushBytes && c.session == nil {
			if err := c.flush(); err != nil {
				return err
			}
			c.now = c.engine.Now()
		}
		c.replied = c.wire.Len()
	}
	return nil
}

// flush is the only way that replies leave. No lock is held here.
func (c *conn) flush() error {
	if c.router != nil {
		c.router.settle()
	}
	if c.wire.Len() == 0 {
		return nil
	}
	defer c.wire.Reset()
	c.hold()
	c.replied, c.replies = 0, c.replies[:0]
	c.post()
	if _, err := c.stream.Write(c.wire.Bytes()); err != nil {
		return err
	}
	if c.server.unread.Load() > c.server.maxUnread {
		return c.socket.WaitBelow(flushBytes)
	}
	return c.socket.WaitBelow(c.limits.unreadBytes)
}

// updateDeadline bounds the next read if the client owes something: a password,
// or the rest of a command. One that owes nothing may stay idle for ever.
func (c *conn) updateDeadline() error {
	deadline := c.authBy
	if c.authenticated() && c.in.Partial() {
		deadline = time.Now().Add(c.server.config.StallTimeout)
	}
	if deadline.IsZero() && !c.hasDeadline {
		return nil
	}
	c.hasDeadline = !deadline.IsZero()
	return c.socket.SetReadDeadline(deadline)
}

func (c *conn) authenticated() bool { return c.limits == &authenticatedLimits }

func (c *conn) setAuthenticated(ok bool) {
	switch {
	case ok:
		c.limits, c.authBy = &authenticatedLimits, time.Time{}
	case c.authBy.IsZero(): // so that RESET buys a stranger no more time
		c.limits, c.authBy = &strangerLimits, time.Now().Add(c.server.config.HandshakeTimeout)
	}
}
