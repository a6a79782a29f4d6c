package transport

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"rlserver/cluster/internal/wake"
)

// replyDelay is the longest that replies are held for the rest of their round. So a
// group whose Raft is busy delays the others once, and by no more than this.
const replyDelay = 2 * time.Millisecond

// A serverConn is a connection on which this node receives requests.
type serverConn struct {
	transport *Transport
	conn      net.Conn
	in        *decoder
	handlers  sync.WaitGroup

	writing sync.Mutex
	out     *encoder

	wake wake.Signal // signalled for the first reply of a round, and when the round is complete

	mu         sync.Mutex
	replies    []pendingReply
	round      uint64 // counts the writer's flushes
	unanswered int    // the requests received in this round that Raft still has
	more       bool   // the peer is sending more requests of this round
}

// A pendingReply may be sent once a replica's log is durable through an index.
type pendingReply struct {
	message
	replica Replica // nil if there is nothing to wait for
	through uint64
}

// Serve answers the requests on a connection that a peer dialled, until it ends.
func (t *Transport) Serve(conn net.Conn) {
	c := &serverConn{transport: t, conn: conn, in: newDecoder(conn), out: newEncoder(conn), wake: wake.New()}
	done := make(chan struct{})
	c.handlers.Go(func() { c.writeReplies(done) })
	for err := error(nil); err == nil; {
		err = c.receive() // the peer dials again after any error
	}
	_ = conn.Close()
	close(done)
	c.handlers.Wait()
}

var errSnapshotDone = errors.New("a snapshot's connection is used once")

func (c *serverConn) receive() error {
	request, err := c.in.decode()
	switch {
	case err != nil:
		return err
	case !request.kind.isRequest():
		return errMalformed
	case request.kind == kindHeartbeat:
		return c.receiveHeartbeat(&request)
	case request.kind == kindSnapshot:
		c.receiveSnapshot(&request)
		return errSnapshotDone
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unanswered++
	c.more = request.flags&flagMore != 0
	round, kept := c.round, request
	c.handlers.Go(func() { c.answer(&kept, round) })
	return nil
}

// receiver returns the endpoint that a request is for, which may take creating the member.
func (t *Transport) receiver(r *route) (*Endpoint, error) {
	if e := t.endpoint(r); e != nil {
		return e, nil
	}
	if err := t.config.Create(r.group, raft.ServerID(r.to)); err != nil {
		return nil, err
	}
	if e := t.endpoint(r); e != nil {
		return e, nil
	}
	return nil, raft.ErrTransportShutdown
}

func (c *serverConn) answer(request *message, round uint64) {
	var reply pendingReply
	e, err := c.transport.receiver(request.route)
	if err != nil {
		reply.message = errorReply(err)
	} else if reply.message = e.handle(request, nil); request.kind == kindAppend && reply.succeeded() {
		reply.replica, reply.through = e.replica, request.lastIndex()
	}
	reply.id = request.id

	c.mu.Lock()
	defer c.mu.Unlock()
	if round == c.round {
		c.unanswered--
	}
	if c.replies = append(c.replies, reply); len(c.replies) == 1 || c.roundComplete() {
		c.wake.Send()
	}
}

// roundComplete is called with c.mu held.
func (c *serverConn) roundComplete() bool { return c.unanswered == 0 && !c.more }

func (c *serverConn) writeReplies(done <-chan struct{}) {
	var replies []pendingReply
	delay := time.NewTimer(replyDelay)
	for {
		select {
		case <-c.wake:
		case <-done:
			return
		}
		replies = c.takeReplies(replies[:0], delay)
		for i := range replies {
			if reply := &replies[i]; reply.replica != nil {
				reply.replica.SyncThrough(reply.through) // invariant 1; the first call syncs for them all
			}
		}
		if c.write(replies) != nil {
			_ = c.conn.Close()
			return
		}
		clear(replies)
	}
}

// takeReplies waits for the rest of the round, returns its replies, and leaves spare in their place.
func (c *serverConn) takeReplies(spare []pendingReply, delay *time.Timer) []pendingReply {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.replies) == 0 {
		return spare
	}
	if !c.roundComplete() {
		c.mu.Unlock()
		delay.Reset(replyDelay)
		select {
		case <-c.wake:
		case <-delay.C:
		}
		delay.Stop()
		c.mu.Lock()
	}
	replies := c.replies
	c.replies, c.unanswered = spare, 0
	c.round++
	return replies
}

func (c *serverConn) write(replies []pendingReply) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for i := range replies {
		c.out.encode(&replies[i].message)
	}
	return c.out.flush()
}
