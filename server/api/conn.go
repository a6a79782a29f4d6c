package api

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"rlserver/internal/budget"
	"rlserver/internal/service"
)

const (
	// While net/http reads a header, it takes about this much for each byte and each line.
	headerByteCost, headerLineCost = 3, 128
	// freeHeaderBytes of that are among what the connection was admitted with.
	freeHeaderBytes = 16 << 10
)

// A tcpConn can end its own side first. net/http does that after refusing a body,
// so that the client gets the response and not a reset.
type tcpConn interface {
	net.Conn
	CloseWrite() error
}

// A conn is a client's socket, below any TLS, and the memory and the session that go with it.
type conn struct {
	tcpConn
	listener *listener
	service  *service.Service
	account  *budget.Account
	secure   bool

	// The deadlines that the listener enforces, or zero. writeBy is set only during a Write.
	readBy, writeBy atomic.Int64
	responseBy      atomic.Int64 // zero until the response begins

	inHeader     bool // the server is reading the header of a request, or waiting for one
	skipProbe    bool // see Read
	headerCost   int
	headerMemory budget.Claim

	// session is nil until a request has logged in, so a proxy's connection has none.
	session *session
}

func newConn(l *listener, socket tcpConn) *conn {
	c := &conn{tcpConn: socket, listener: l, service: l.service}
	c.account = l.service.Memory.NewAccount(c.dropHoarder)
	c.headerMemory = c.account.NewClaim()
	return c
}

func connOf(nc net.Conn) *conn {
	if secure, ok := nc.(*tls.Conn); ok {
		nc = secure.NetConn()
	}
	return nc.(*conn)
}

// enter is called between the stages of a request, when no Read or Write is under way.
func (c *conn) enter(state http.ConnState) {
	switch state {
	case http.StateNew:
		c.listener.conns.Store(c, nil)
		c.expectHeader(readTimeout)
	case http.StateIdle:
		c.expectHeader(idleTimeout)
	case http.StateActive:
		if c.headerCost == 0 { // it came with the request before
			c.readBy.Store(c.listener.after(readTimeout))
		}
		c.inHeader, c.skipProbe = false, true
		c.responseBy.Store(0)
	default:
		c.listener.conns.Delete(c)
		c.headerMemory.Set(0)
		c.endSession()
	}
}

func (c *conn) expectHeader(timeout time.Duration) {
	c.inHeader, c.skipProbe, c.headerCost = true, false, 0
	c.headerMemory.Set(0)
	c.readBy.Store(c.listener.after(timeout))
}

// Read counts a large header toward the memory of clients. It arrives before any token is checked.
func (c *conn) Read(p []byte) (int, error) {
	// During each request net/http waits for one more byte, to learn whether the client has
	// gone. No handler here asks, so that read is spared. Any other caller would try again.
	if len(p) == 1 && c.skipProbe {
		c.skipProbe = false
		return 0, nil
	}
	n, err := c.tcpConn.Read(p)
	if !c.inHeader || n == 0 {
		return n, err
	}
	if c.headerCost == 0 {
		c.readBy.Store(c.listener.after(readTimeout))
	}
	c.headerCost += headerByteCost*n + headerLineCost*bytes.Count(p[:n], []byte("\n"))
	if c.headerCost > freeHeaderBytes && !c.await(&c.headerMemory, c.headerCost-freeHeaderBytes) {
		return 0, budget.ErrTooLarge
	}
	return n, err
}

// Write times a response from its first byte, so that slow commands do not lose theirs.
func (c *conn) Write(p []byte) (int, error) {
	c.responseBy.CompareAndSwap(0, c.listener.after(writeTimeout))
	c.writeBy.Store(c.responseBy.Load())
	defer c.writeBy.Store(0)
	return c.tcpConn.Write(p)
}

// await grows a claim, and waits a while if there is no room. After false, the connection must end.
func (c *conn) await(claim *budget.Claim, bytes int) bool {
	if claim.TrySet(bytes) {
		return true
	}
	giveUp := time.AfterFunc(memoryTimeout, c.account.Close)
	err := claim.Await(bytes)
	if giveUp.Stop() && err == nil {
		return true
	}
	c.service.Warnings.Warn("refused an HTTP request that was too large for the free memory: raise --maxmemory", "client", c.RemoteAddr())
	return false
}

func (c *conn) dropHoarder() {
	c.service.Warnings.Warn("dropped a client that held memory which others needed: raise --maxmemory", "client", c.RemoteAddr())
	_ = c.Close() // fails only if it is closed already
}

// finishRequest leaves the connection small, and ready for another caller's request.
func (c *conn) finishRequest() {
	if s := c.session; s.ended || s.request.labels {
		c.endSession()
	} else if s.request.shrink() {
		s.commands.Forget()
	}
}

func (c *conn) endSession() {
	if c.session != nil {
		c.session.close()
		c.session = nil
	}
}
