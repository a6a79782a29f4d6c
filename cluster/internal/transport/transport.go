// Package transport carries all the Raft groups of a node over a few connections.
//
// A node dials three connections to each peer, so that nothing urgent waits behind
// something large: one for heartbeats, one for votes and small entries, and one for
// large entries. A snapshot gets a connection of its own, two at a time. The
// requests of many groups leave in one write, a round; the peer appends them all,
// syncs once, and replies in one write.
//
// # Durability
//
// hashicorp/raft takes an entry for durable when StoreLogs returns, and a leader
// replicates it only then, so a commit would take two syncs in a row. Here StoreLogs
// returns before the sync, and the transport holds back every message by which Raft
// could learn of a copy that is not durable:
//
//  1. A follower's successful reply leaves only when its log is durable through the
//     request's last entry.
//  2. A leader's Raft sees a successful reply only when the leader's own log is
//     durable through the request's last entry.
//
// Raft counts the leader's copy early. But any quorum of two or more includes a
// follower, whose match index is durable on that follower by 1 and on the leader by
// 2. So the commit index counts only durable copies. The log store's owner ensures the rest:
//
//  3. While a group has one voter, and for a configuration entry, which may leave it
//     with one, StoreLogs waits for the sync.
//  4. Terms, votes and truncations are durable when they return, and so is every
//     entry appended before them. A node therefore never stands or votes on the
//     strength of entries that it could lose. A leader that crashes may lose entries
//     that its followers have, but it can never lead that term again and reuse their indexes.
//  5. A snapshot is stored only when the log that it covers is durable.
//
// # Heartbeats
//
// See heartbeat.go. A heartbeat's reply does not prove that the follower is still in
// the leader's term, so raft.VerifyLeader must not be used. Commit an entry instead.
package transport

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// A Peer is a node. Another node at the same address is another Peer.
type Peer struct{ ID, Addr string }

// Config configures a Transport.
type Config struct {
	// Locate returns the node of a member. A member's ID is also its address, to Raft.
	Locate func(member raft.ServerID) Peer
	// Dial connects to Transport.Serve on a peer.
	Dial func(context.Context, Peer) (net.Conn, error)
	// Create is called for a request to a member that has no Endpoint. It opens one, or says why not.
	Create func(group byte, member raft.ServerID) error
	// StartSync starts to make all the node's logs durable.
	StartSync func()

	// Tick is the time between heartbeats, and between tries to reach a peer.
	Tick time.Duration
	// Silence is how long a peer counts as alive after it was last heard from.
	Silence time.Duration
	// Timeout is how long a small request may take.
	Timeout time.Duration
}

// A Transport is a node's end of all its Raft traffic. It is safe for concurrent use.
type Transport struct {
	config    Config
	ctx       context.Context
	cancel    context.CancelFunc
	endpoints [256]atomic.Pointer[Endpoint] // by group
	running   sync.WaitGroup

	mu      sync.Mutex
	remotes map[Peer]*remote
}

// New returns a Transport with no endpoints.
func New(config Config) *Transport {
	t := &Transport{config: config, remotes: make(map[Peer]*remote)}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Close closes the connections that the Transport dialled. Shut down every Raft first.
func (t *Transport) Close() {
	t.cancel()
	t.running.Wait()
}

// endpoint returns the open endpoint of a route's receiver, or nil.
func (t *Transport) endpoint(r *route) *Endpoint {
	if e := t.endpoints[r.group].Load(); e != nil && string(e.self) == string(r.to) && e.ctx.Err() == nil {
		return e
	}
	return nil
}

// A remote is a peer that this node sends requests to.
type remote struct {
	transport *Transport
	peer      Peer
	heard     lastHeard // on any connection

	heartbeats, small, large link
	// These semaphores bound what a peer that is catching up is sent at once.
	largeRequests, snapshots chan struct{}

	mu       sync.Mutex
	beating  map[*target]struct{} // those that get heartbeats; nil while sendHeartbeats is not running
	nextBeat chan struct{}        // closed when the next heartbeats have been sent
}

func (t *Transport) remote(peer Peer) *remote {
	const inFlight = 2
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.remotes[peer]
	if r == nil {
		r = &remote{
			transport: t, peer: peer, nextBeat: make(chan struct{}),
			largeRequests: make(chan struct{}, inFlight), snapshots: make(chan struct{}, inFlight),
		}
		r.heartbeats, r.small, r.large = newLink(r), newLink(r), newLink(r)
		t.remotes[peer] = r
	}
	return r
}

// lastHeard is a time on the monotonic clock.
type lastHeard struct{ at atomic.Pointer[time.Time] }

func (h *lastHeard) set(now *time.Time) { h.at.Store(now) }

func (h *lastHeard) within(d time.Duration) bool {
	at := h.at.Load()
	return at != nil && time.Since(*at) < d
}
