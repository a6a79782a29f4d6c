package api

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"rlserver/internal/budget"
	"rlserver/internal/service"
)

// connBytes is what an admitted connection takes, with net/http's buffers and any TLS.
const connBytes = service.TLSConnectionBytes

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

	place    place
	hasRead  bool
	admitted bool        // it counts toward --maxclients, and has left the lobby
	evicted  atomic.Bool // the lobby has ended it, so it must run no more commands
	lingers  atomic.Bool // see Close

	inHeader     atomic.Bool // the server is reading the header of a request, or waiting for one
	headerCost   int
	headerMemory budget.Claim // takes over from the lobby once the request has logged in

	// session is nil until the first command, so a proxy's connection has none.
	session *session
}

func newConn(l *listener, socket tcpConn) *conn {
	c := &conn{tcpConn: socket, listener: l, service: l.service}
	c.account = l.service.Memory.NewAccount(c.dropHoarder)
	c.headerMemory = c.account.NewClaim()
	c.inHeader.Store(true)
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
		c.expectHeader(readTimeout)
	case http.StateIdle:
		c.expectHeader(idleTimeout)
	case http.StateActive:
		if c.headerCost == 0 { // the header was read along with the previous request
			c.readBy.Store(c.listener.after(readTimeout))
		}
		c.inHeader.Store(false)
		c.responseBy.Store(0)
	default:
		c.release()
	}
}

// release frees what a closed connection held.
func (c *conn) release() {
	c.listener.conns.Delete(c)
	c.listener.lobby.leave(c)
	c.headerMemory.Set(0)
	c.endSession()
	if c.admitted {
		c.service.Leave(connBytes)
	}
}

// admit is called when a request has logged in. It reports whether the connection
// may stay open afterwards.
func (c *conn) admit() bool {
	lobby := &c.listener.lobby
	if c.headerCost > freeHeaderBytes {
		lobby.releaseHeader(c)
		c.headerMemory.Set(c.headerCost - freeHeaderBytes)
	}
	if !c.admitted && c.service.Admit(connBytes) == nil {
		c.admitted = true
		lobby.leave(c)
	}
	return c.admitted && !c.evicted.Load()
}

// abort closes the socket without waiting. Any goroutine may call it.
func (c *conn) abort() {
	_ = c.tcpConn.Close() // fails only if it is closed already
}

// Write times a response from its first byte, so that the time which its commands take does not count.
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
	c.abort()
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
