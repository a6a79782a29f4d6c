package forward

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"rlserver/cluster"
	"rlserver/internal/wire"
)

const (
	// A link has at most maxSmallRequests under way, and large ones of up to
	// maxLargeBytes in all, or one that is larger. More wait at the sending end.
	maxSmallRequests = 512
	maxLargeBytes    = 2 << 20

	// A node that is paused or cut off closes no connection. So a link with requests
	// under way is closed after it has been silent for deposedChecks, if the node
	// has lost a shard that they are for, or else for silentChecks. Checks are
	// counted, not time, in case it is this process that was paused.
	checkEvery    = 100 * time.Millisecond
	deposedChecks = 3
	silentChecks  = 100
)

// A link is this node's connection to another, for the shards which that one leads.
// Once it has failed it stays so, and another takes its place.
type link struct {
	keyspace *Keyspace
	peer     cluster.Member
	ctx      context.Context
	cancel   context.CancelFunc

	dialled      chan struct{} // closed once conn is set, or will never be
	conn         *frameConn
	small, large *semaphore.Weighted
	heard        atomic.Bool // a frame has arrived since the last check

	mu       sync.Mutex
	lastID   uint64
	pending  map[uint64]*request // nil once the link has failed
	watching bool                // a goroutine runs watch
}

// linkTo returns the link to a node, which may still be connecting.
func (k *Keyspace) linkTo(peer cluster.Member) *link {
	k.mu.RLock()
	l := k.links[peer.Node]
	k.mu.RUnlock()
	if l != nil {
		return l
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.links[peer.Node] == nil {
		l = &link{
			keyspace: k, peer: peer, dialled: make(chan struct{}), pending: make(map[uint64]*request),
			small: semaphore.NewWeighted(maxSmallRequests), large: semaphore.NewWeighted(maxLargeBytes),
		}
		l.ctx, l.cancel = context.WithCancel(k.node.Context())
		k.links[peer.Node] = l
		go l.run()
	}
	return k.links[peer.Node]
}

func (l *link) run() {
	conn, err := l.keyspace.node.DialForwarding(l.ctx, l.peer)
	if err == nil {
		l.conn = newFrameConn(conn)
		close(l.dialled)
		context.AfterFunc(l.ctx, func() { _ = conn.Close() }) // it may be closed already
		go l.conn.writeQueued(l.ctx.Done())
		err = l.read()
	} else {
		close(l.dialled)
		time.Sleep(4 * retryRest) // so that a node which is down is not dialled for every job
	}
	l.keyspace.node.Logger().Debug("lost the link for forwarding", "peer", l.peer.Addr, "error", err)
	l.fail()
}

// connected waits a moment for the dial. A longer wait would outlast the election
// that follows when a leader has gone silent.
func (l *link) connected() bool {
	select {
	case <-l.dialled:
		return l.conn != nil
	default:
	}
	select {
	case <-l.dialled:
		return l.conn != nil
	case <-time.After(checkEvery):
		return false
	}
}

// fail ends the link, and every request on it.
func (l *link) fail() {
	l.keyspace.mu.Lock()
	delete(l.keyspace.links, l.peer.Node)
	l.keyspace.mu.Unlock()
	l.cancel()
	l.mu.Lock()
	pending := l.pending
	l.pending = nil
	l.mu.Unlock()
	for _, r := range pending {
		r.finish(lost)
	}
}

// register gives a request its ID. It reports false if the link has failed.
func (l *link) register(r *request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		return false
	}
	l.lastID++
	r.id, l.pending[l.lastID] = l.lastID, r
	if !l.watching {
		l.watching = true
		go l.watch()
	}
	return true
}

// take returns the request with an ID, which is no longer under way if last is set.
func (l *link) take(id uint64, last bool) *request {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.pending[id]
	if last {
		delete(l.pending, id)
	}
	return r
}

// read hands each frame to its request, until the connection fails.
func (l *link) read() error {
	for {
		h, err := l.conn.readHeader()
		if err != nil {
			return err
		}
		l.heard.Store(true)
		if h.kind == pingFrame {
			continue
		}
		r := l.take(h.id, h.kind == responseFrame)
		switch {
		case r != nil && h.kind == responseFrame:
			if r.response, err = l.conn.readBody(h, r.response); err != nil {
				r.finish(lost)
				return err
			}
			r.finish(responded)
		case r != nil && h.kind == offerFrame && r.offer == 0 && h.length > 0:
			r.offer = h.length
			r.leaveWindow() // it may wait long for memory
			r.events <- offered
		default:
			return wire.ErrMalformed
		}
	}
}

// watch closes the link if its node has gone silent. It ends when the link is idle.
func (l *link) watch() {
	for silent := 0; ; {
		time.Sleep(checkEvery)
		if l.heard.Swap(false) {
			silent = 0
		} else {
			silent++
			l.conn.signal(header{kind: pingFrame})
		}
		l.mu.Lock()
		l.watching = len(l.pending) > 0
		idle, dead := !l.watching, silent >= silentChecks || silent >= deposedChecks && l.anyDeposed()
		l.mu.Unlock()
		if idle {
			return
		}
		if dead {
			l.cancel()
		}
	}
}

// anyDeposed reports whether a request is for a shard that the node no longer leads.
// It is called with l.mu held.
func (l *link) anyDeposed() bool {
	shards := l.keyspace.loadShards()
	for _, r := range l.pending {
		for _, task := range r.tasks {
			if leader, _ := shards[task.Shard].Leader(); leader.Node != l.peer.Node {
				return true
			}
		}
	}
	return false
}
