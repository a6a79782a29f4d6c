package envoy

import (
	"context"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"

	"rlserver/internal/budget"
)

const (
	// streamBytes is what a call takes while it is under way, with its goroutine.
	streamBytes = 12 << 10
	// uncountedBytes is the part of connectionBytes that is for calls. It holds one.
	uncountedBytes = 16 << 10
	// startBytes is about the least that starts a call: its headers, compressed.
	startBytes = 32
	// readBytes is the size of grpc-go's read buffer. It is small, so that one read starts few calls.
	readBytes = 4 << 10
	// shortReadBytes is the most that a connection with little under way reads without asking for memory.
	shortReadBytes = 512
)

// A conn bounds the memory of its calls, and the time that their messages take to arrive.
// grpc-go bounds neither: it starts a goroutine for every call that it reads, and buffers
// a part of a message on every stream for as long as the client likes.
//
// When memory is short, a conn stops reading until calls have finished. Failing them
// instead would have Envoy admit their requests.
type conn struct {
	net.Conn
	server  *Server
	client  string // its address
	account *budget.Account
	// loggedIn is set once a call has had a right token.
	loggedIn atomic.Bool
	leave    sync.Once

	mu sync.Mutex
	// claim is for buffered, the calls that are waiting or deciding, and reserved.
	claim budget.Claim
	// buffered is what has been read since no call was waiting for its message, less the
	// messages that have arrived. So it is at least what grpc-go holds.
	buffered int
	// reserved is for the calls in the last read, until their handlers have started.
	reserved int
	// deciding counts the calls that have their messages, and no answer yet.
	deciding int
	// waiting has the calls whose messages have not arrived.
	waiting []*arrival
	// sweeping is set while a sweep is scheduled.
	sweeping bool
	// loginTimer runs dropIfUnauthenticated. It is nil if no token is needed.
	loginTimer *time.Timer
}

// A connAddr lets a handler find its conn, since grpc-go tells it only the addresses.
type connAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) LocalAddr() net.Addr { return connAddr{c.Conn.LocalAddr(), c} }

func connOf(ctx context.Context) *conn {
	client, _ := peer.FromContext(ctx) // grpc-go gives every call one
	return client.LocalAddr.(connAddr).conn
}

// Read returns once there is memory for the calls in what it has read.
func (c *conn) Read(p []byte) (int, error) {
	if c.reserved > 0 { // only Read changes it
		if c.reserved > maxStreams/4*streamBytes || c.account.Pool().Tight() {
			runtime.Gosched() // so that the handlers start, and count themselves
		}
		c.change(func() { c.reserved = 0 })
	}
	n, err := c.Conn.Read(p)

	var needed int
	c.change(func() {
		if len(c.waiting) == 0 {
			c.buffered = 0
		}
		c.buffered += n
		needed = c.needed()
	})
	if n == 0 || n <= shortReadBytes && needed == 0 {
		return n, err
	}
	room := c.account.NewClaim()
	defer room.Set(0)
	if needed > room.Most() {
		c.drop("there is no memory for its messages: raise --maxmemory")
		return 0, budget.ErrTooLarge
	}
	if err := room.Await(min(1+n/startBytes, maxStreams) * streamBytes); err != nil {
		return 0, err
	}
	c.change(func() { c.reserved = room.Bytes() })
	return n, err
}

// needed returns the size of the claim. It is called with c.mu held.
func (c *conn) needed() int {
	return c.reserved + max(0, c.buffered+(len(c.waiting)+c.deciding)*streamBytes-uncountedBytes)
}

// change runs edit with c.mu held, and then resizes the claim.
func (c *conn) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	c.account.SetServing(c.deciding > 0)
	if c.account.Closed() { // there may be no further Read to clear what is reserved
		c.claim.Set(c.deciding * streamBytes)
	} else {
		c.claim.Set(c.needed())
	}
}

// Close also ends a Read that is waiting for memory.
func (c *conn) Close() error {
	c.change(func() {
		c.account.Close()
		if c.loginTimer != nil {
			c.loginTimer.Stop() // or it would keep c in memory, which nothing counts
		}
	})
	defer c.leave.Do(func() { c.server.service.shared.LeaveEvictable(c, connectionBytes) })
	return c.Conn.Close()
}

// drop closes the connection, which fails its calls.
func (c *conn) drop(reason string) {
	c.server.service.shared.Warnings.Warn("dropped a gRPC client: "+reason, "client", c.client)
	_ = c.Close() // it may be closed already
}
