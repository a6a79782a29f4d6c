package envoy

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"rlserver/internal/budget"
)

const (
	// streamBytes is what a call takes while it waits, with its goroutine.
	streamBytes = 8 << 10
	// uncountedBytes is the part of connectionBytes that is for messages on their way in.
	uncountedBytes = 64 << 10
)

var errShortOfMemory = errors.New("the server has no memory for the messages of this connection")

type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, server: l.server, client: accepted.RemoteAddr().String()}
	c.account = l.server.service.shared.Memory.NewAccount(func() { go c.drop("it holds memory that others need") })
	c.claim = c.account.NewClaim()
	return c, nil
}

// A conn bounds the memory and the time that messages take to arrive. grpc-go bounds
// neither: it buffers a part of a message on every stream, for as long as the client likes.
type conn struct {
	net.Conn
	server  *Server
	client  string // its address
	account *budget.Account

	mu sync.Mutex
	// buffered is what has been read since no call was waiting for its message, less the
	// messages that have arrived. So it is at least what grpc-go holds.
	buffered int
	claim    budget.Claim
	// waiting counts the calls whose messages have not arrived, by the period in which they
	// began: this one or the last. So they need one timer, and not one each.
	waiting [2]int
	period  int
	timing  bool
}

// A connAddr lets a handler find its conn, since addresses are all that it is told of one.
type connAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) LocalAddr() net.Addr { return connAddr{c.Conn.LocalAddr(), c} }

func connOf(ctx context.Context) *conn {
	client, _ := peer.FromContext(ctx) // grpc-go gives every call one
	return client.LocalAddr.(connAddr).conn
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.noteRead(n) {
		c.drop("there is no memory for its messages: raise --maxmemory")
		return 0, errShortOfMemory
	}
	return n, err
}

// noteRead reports whether there is room for n more bytes.
func (c *conn) noteRead(n int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == [2]int{} {
		c.buffered = n
		return true
	}
	c.buffered += n
	return c.claim.TrySet(c.held())
}

func (c *conn) held() int {
	return max(0, c.buffered+(c.waiting[0]+c.waiting[1])*streamBytes-uncountedBytes)
}

// receive reads the message of a stream into a call.
func (c *conn) receive(stream grpc.ServerStream, into *call) error {
	c.mu.Lock()
	period := c.period
	if c.waiting[period]++; !c.timing {
		c.startPeriod()
	}
	c.mu.Unlock()

	into.encoded = into.encoded[:0]
	err := stream.RecvMsg(into)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffered = max(0, c.buffered-len(into.encoded))
	if c.waiting[period]--; c.waiting == [2]int{} {
		c.buffered = 0
	}
	c.claim.Set(min(c.claim.Bytes(), c.held()))
	return err
}

func (c *conn) startPeriod() {
	c.timing = true
	time.AfterFunc(c.server.arrivalTimeout/2, c.endPeriod)
}

func (c *conn) endPeriod() {
	c.mu.Lock()
	c.timing, c.period = false, 1-c.period
	stalled := c.waiting[c.period] > 0
	if !stalled && c.waiting != [2]int{} {
		c.startPeriod()
	}
	c.mu.Unlock()
	if stalled {
		c.drop("the message of a call did not arrive in time")
	}
}

// drop closes the connection. Its calls then fail, and give their memory back.
func (c *conn) drop(reason string) {
	c.server.service.shared.Warnings.Warn("dropped a gRPC client: "+reason, "client", c.client)
	_ = c.Close() // it may be closed already
}
