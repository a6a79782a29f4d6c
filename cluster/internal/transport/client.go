package transport

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/cluster/internal/wake"
)

// roundDelay is the longest that requests are held for the reply to the round before.
// Holding them makes rounds larger as load grows, and costs a lone request nothing.
const roundDelay = 2 * time.Millisecond

var (
	errTimeout = errors.New("the peer did not answer")
	errLost    = errors.New("lost the connection to the peer")
)

// A link is one of the connections to a peer. It is dialled when it is needed.
type link struct {
	remote *remote
	conn   atomic.Pointer[clientConn]

	dialling chan struct{} // a lock, which guards the rest
	failure  error
	failedAt time.Time
}

func newLink(r *remote) link { return link{remote: r, dialling: make(chan struct{}, 1)} }

func (l *link) current() *clientConn {
	if c := l.conn.Load(); c != nil && c.ctx.Err() == nil {
		return c
	}
	return nil
}

// connect returns the connection. All the groups that want it at once share one dial, and its failure.
func (l *link) connect(ctx context.Context) (*clientConn, error) {
	if c := l.current(); c != nil {
		return c, nil
	}
	release, err := acquire(ctx, l.dialling)
	if err != nil {
		return nil, err
	}
	defer release()
	t := l.remote.transport
	if c := l.current(); c != nil {
		return c, nil
	}
	if l.failure != nil && time.Since(l.failedAt) < t.config.Tick/2 {
		return nil, l.failure
	}
	conn, err := t.config.Dial(ctx, l.remote.peer)
	if err != nil {
		l.failure, l.failedAt = err, time.Now()
		return nil, err
	}
	c := newClientConn(l.remote, conn)
	l.conn.Store(c)
	return c, nil
}

// acquire takes a place in a semaphore.
func acquire(ctx context.Context, semaphore chan struct{}) (release func(), err error) {
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A clientConn is a connection on which this node sends requests.
type clientConn struct {
	remote *remote
	conn   net.Conn
	ctx    context.Context // ends when the connection does
	close  context.CancelFunc
	heard  lastHeard

	queued   wake.Signal // signalled when queue gains a request
	answered wake.Signal // signalled when awaited becomes zero

	mu      sync.Mutex
	queue   []message
	lastID  uint64
	calls   map[uint64]chan message // by ID
	awaited uint64                  // the first ID of the last round, until the peer replies to that round
}

func newClientConn(r *remote, conn net.Conn) *clientConn {
	c := &clientConn{
		remote: r, conn: conn, calls: make(map[uint64]chan message),
		queued: wake.New(), answered: wake.New(),
	}
	c.ctx, c.close = context.WithCancel(r.transport.ctx)
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	c.heard.set(new(time.Now()))
	r.transport.running.Go(c.writeRounds)
	r.transport.running.Go(c.readReplies)
	return c
}

// call sends a request with the next round, and waits for the reply. A timeout
// closes the connection only if no other group has had a reply on it either.
func (c *clientConn) call(ctx context.Context, request message, timeout time.Duration) (message, error) {
	replies := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	request.id = c.lastID
	c.calls[request.id] = replies
	c.queue = append(c.queue, request)
	c.mu.Unlock()
	c.queued.Send()

	timer := time.NewTimer(timeout)
	defer timer.Stop()
	var err error
	select {
	case reply := <-replies:
		return reply, reply.err()
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.ctx.Done():
		err = errLost
	case <-timer.C:
		err = errTimeout
		c.closeIfSilent(timeout)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, request.id)
	return message{}, err
}

func (c *clientConn) closeIfSilent(d time.Duration) {
	if !c.heard.within(d) {
		c.close()
	}
}

func (m *message) err() error {
	if m.kind == kindError {
		return errors.New(string(m.data))
	}
	return nil
}

func (c *clientConn) writeRounds() {
	defer c.close()
	var out *encoder // the heartbeats' connection never needs one here
	var round []message
	delay := time.NewTimer(roundDelay)
	for {
		select {
		case <-c.queued:
		case <-c.ctx.Done():
			return
		}
		c.awaitLastRound(delay)
		runtime.Gosched() // groups that are about to send join this round
		if round = c.takeRound(round[:0]); len(round) == 0 {
			continue
		}
		if out == nil {
			out = newEncoder(c.conn)
		}
		hasEntries := false
		for i := range round {
			round[i].flags |= flagIf(i < len(round)-1, flagMore)
			hasEntries = hasEntries || len(round[i].entries) > 0
			out.encode(&round[i])
		}
		clear(round)
		if out.flush() != nil {
			return
		}
		if hasEntries { // the leader's sync overlaps the follower's
			c.remote.transport.config.StartSync()
		}
	}
}

func (c *clientConn) awaitLastRound(delay *time.Timer) {
	c.mu.Lock()
	inFlight := c.awaited != 0 && len(c.queue) > 0
	select {
	case <-c.answered: // left over from an earlier round
	default:
	}
	c.mu.Unlock()
	if inFlight {
		delay.Reset(roundDelay)
		defer delay.Stop()
		select {
		case <-c.answered:
		case <-delay.C:
		}
	}
}

// takeRound returns the queue, and leaves spare in its place.
func (c *clientConn) takeRound(spare []message) []message {
	c.mu.Lock()
	defer c.mu.Unlock()
	round := c.queue
	if c.queue = spare; len(round) > 0 {
		c.awaited = round[0].id
	}
	return round
}

func (c *clientConn) readReplies() {
	defer c.close()
	in := newDecoder(c.conn)
	for {
		reply, err := in.decode()
		if err != nil || reply.kind.isRequest() {
			return
		}
		if reply.kind == kindHeartbeatReply {
			c.remote.noteRefusal(&reply)
		} else {
			c.deliver(reply)
		}
		if in.in.Buffered() == 0 {
			now := time.Now()
			c.heard.set(&now)
			c.remote.heard.set(&now)
		}
	}
}

func (c *clientConn) deliver(reply message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if replies := c.calls[reply.id]; replies != nil {
		delete(c.calls, reply.id)
		replies <- reply
	}
	if c.awaited != 0 && reply.id >= c.awaited {
		c.awaited = 0
		c.answered.Send()
	}
}
