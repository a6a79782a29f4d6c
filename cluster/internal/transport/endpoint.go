package transport

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	maxQueuedRPCs = 16
	// A request with more than largeBytes of entries goes on the connection for large ones.
	largeBytes = 256 << 10
	// A request takes no more entries once it has partBytes of them. The rest follow in others.
	partBytes = 1 << 20
	// slowestRate, in bytes a second, sets the extra time that large requests and snapshots get.
	slowestRate = 256 << 10
	// Small requests tell a follower of commits only in steps of commitStep entries, and the next
	// heartbeat tells it the rest. Applied together, the entries find the shard's tables in the
	// processor's cache. The "cluster" table of bench shows the gain.
	commitStep = 16
)

// A Replica is the Raft and the log behind an Endpoint.
type Replica interface {
	// SyncThrough returns once the log is durable through an index.
	SyncThrough(index uint64)
	// Whole returns an entry with its data, which the log may have left out when Raft read it.
	Whole(entry *raft.Log) (*raft.Log, error)
	// HasEntry reports whether the log has an entry of a term at an index.
	HasEntry(index, term uint64) bool
	// AppliedIndex, CommitIndex and ReplicatesTo must not wait for Raft's main loop.
	AppliedIndex() uint64
	CommitIndex() uint64
	// ReplicatesTo reports whether the replica leads in a term, with a member as a follower.
	ReplicatesTo(member raft.ServerID, term uint64) bool
	// RequestHeartbeat has Raft send each follower's next heartbeat without its usual pause.
	RequestHeartbeat()
	// TransferStuck reports whether a leadership transfer has timed out, and still blocks new entries.
	TransferStuck() bool
	// MayHoldSpare reports whether the node is busy, and any one follower makes a quorum with it. See spare.go.
	MayHoldSpare() bool
}

// An Endpoint is the raft.Transport of one member of one group.
type Endpoint struct {
	transport *Transport
	group     byte
	self      raft.ServerID
	replica   Replica
	rpcs      chan raft.RPC
	ctx       context.Context
	cancel    context.CancelFunc
	requested lastHeard // when Replica.RequestHeartbeat was last called

	mu           sync.Mutex
	targets      map[raft.ServerID]*target
	acknowledged logPosition // the furthest, by any follower
}

var _ interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
} = (*Endpoint)(nil)

// A target is another member, as an Endpoint sends to it.
type target struct {
	endpoint *Endpoint
	remote   *remote
	id       raft.ServerID
	route    route
	refused  lastHeard // when its node last said that it has no such member

	// Guarded by remote.mu.
	term, match uint64 // it has acknowledged the log of this term's leader through match
	nextBeat    chan struct{}
}

// Open returns the endpoint of a member, which replaces any other of its group.
func (t *Transport) Open(group byte, self raft.ServerID, replica Replica) *Endpoint {
	e := &Endpoint{
		transport: t, group: group, self: self, replica: replica,
		rpcs: make(chan raft.RPC, maxQueuedRPCs), targets: make(map[raft.ServerID]*target),
	}
	e.ctx, e.cancel = context.WithCancel(t.ctx)
	t.endpoints[group].Store(e)
	return e
}

// Close ends the endpoint's calls in both directions. Other groups are not affected.
func (e *Endpoint) Close() error {
	e.cancel()
	e.transport.endpoints[e.group].CompareAndSwap(e, nil)
	return nil
}

func (e *Endpoint) target(id raft.ServerID) *target {
	e.mu.Lock()
	defer e.mu.Unlock()
	to := e.targets[id]
	if to == nil {
		t := e.transport
		to = &target{endpoint: e, remote: t.remote(t.config.Locate(id)), id: id, route: route{e.group, []byte(e.self), []byte(id)}}
		e.targets[id] = to
	}
	return to
}

func (to *target) call(ctx context.Context, request message) (message, error) {
	r := to.remote
	if ctx.Err() != nil {
		return message{}, raft.ErrTransportShutdown
	}
	via, bytes := &r.small, request.entryBytes()
	if bytes > largeBytes {
		release, err := acquire(ctx, r.largeRequests)
		if err != nil {
			return message{}, err
		}
		defer release()
		via = &r.large
	}
	conn, err := via.connect(ctx)
	if err != nil {
		return message{}, err
	}
	request.route = &to.route
	return conn.call(ctx, request, r.transport.timeoutFor(int64(bytes)))
}

func (t *Transport) timeoutFor(bytes int64) time.Duration {
	return t.config.Timeout + time.Duration(bytes/slowestRate)*time.Second
}

// AppendEntries implements raft.Transport.
func (e *Endpoint) AppendEntries(id raft.ServerID, _ raft.ServerAddress, args *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	to := e.target(id)
	if args.PrevLogEntry == 0 && len(args.Entries) == 0 {
		*response = raft.AppendEntriesResponse{Term: args.Term, Success: true}
		return to.heartbeat(args.Term)
	}
	for sent := 0; ; {
		request, err := e.nextPart(args, sent)
		if err != nil {
			return err
		}
		reply, err := to.callUntilDelivered(request)
		if err != nil {
			return err
		}
		if reply.succeeded() {
			e.replica.SyncThrough(request.lastIndex()) // invariant 2
			to.remote.mu.Lock()
			to.enrol(args.Term, request.lastIndex())
			to.remote.mu.Unlock()
			if sent += len(request.entries); sent < len(args.Entries) {
				continue
			}
			e.holdIfSpare(&request)
		}
		*response = raft.AppendEntriesResponse{Term: reply.term, LastLog: reply.index, Success: reply.succeeded(), NoRetryBackoff: reply.flags&flagNoBackoff != 0}
		return nil
	}
}

// nextPart returns the request for the entries that follow those already sent. Parts bound
// the memory that both nodes need while a follower catches up.
func (e *Endpoint) nextPart(args *raft.AppendEntriesRequest, sent int) (message, error) {
	request := message{kind: kindAppend, term: args.Term, index: args.PrevLogEntry, logTerm: args.PrevLogTerm}
	if sent > 0 {
		request.index, request.logTerm = args.Entries[sent-1].Index, args.Entries[sent-1].Term
	}
	request.entries = make([]*raft.Log, 0, len(args.Entries)-sent)
	bytes := 0
	for i := sent; i < len(args.Entries) && bytes < partBytes; i++ {
		entry, err := e.replica.Whole(args.Entries[i])
		if err != nil {
			return message{}, err
		}
		request.entries, bytes = append(request.entries, entry), bytes+len(entry.Data)
	}
	// Raft's follower would commit as far as its own log goes, which past this request may be another leader's.
	request.commit = min(args.LeaderCommitIndex, request.lastIndex())
	if bytes <= largeBytes {
		request.commit -= request.commit % commitStep
	}
	return request, nil
}

// callUntilDelivered tries every tick. Raft itself would back off for up to ten seconds,
// and a node that had come back would be of no use for as long. It gives up while a
// leadership transfer is stuck, because the transfer may be waiting for it to return.
func (to *target) callUntilDelivered(request message) (message, error) {
	e := to.endpoint
	for {
		reply, err := to.call(e.ctx, request)
		if err == nil || !e.replica.ReplicatesTo(to.id, request.term) || e.replica.TransferStuck() {
			return reply, err
		}
		select {
		case <-time.After(e.transport.config.Tick):
		case <-e.ctx.Done():
			return reply, err
		}
	}
}

// RequestPreVote implements raft.WithPreVote.
func (e *Endpoint) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, args *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	reply, err := e.target(id).call(e.ctx, message{kind: kindPreVote, term: args.Term, index: args.LastLogIndex, logTerm: args.LastLogTerm})
	*response = raft.RequestPreVoteResponse{Term: reply.term, Granted: reply.succeeded()}
	return err
}

// RequestVote implements raft.Transport.
func (e *Endpoint) RequestVote(id raft.ServerID, _ raft.ServerAddress, args *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	reply, err := e.target(id).call(e.ctx, message{
		kind: kindVote, flags: flagIf(args.LeadershipTransfer, flagTransfer), term: args.Term, index: args.LastLogIndex, logTerm: args.LastLogTerm,
	})
	*response = raft.RequestVoteResponse{Term: reply.term, Granted: reply.succeeded()}
	return err
}

// TimeoutNow implements raft.Transport. The group takes no entries until it returns,
// so it waits no longer for a target that has died than an election would.
func (e *Endpoint) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	ctx, cancel := context.WithTimeout(e.ctx, e.transport.config.Silence)
	defer cancel()
	_, err := e.target(id).call(ctx, message{kind: kindTimeoutNow})
	return err
}

// AppendEntriesPipeline is not supported: a leader has one entry in flight, and
// Raft's pipeline can deadlock when a follower refuses one.
func (*Endpoint) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// SetHeartbeatHandler leaves heartbeats to Raft's main loop. Handled beside it, one
// from a new leader changes the term while the old leader may still be appending.
func (*Endpoint) SetHeartbeatHandler(func(raft.RPC)) {}

// Consumer implements raft.Transport.
func (e *Endpoint) Consumer() <-chan raft.RPC { return e.rpcs }

// LocalAddr implements raft.Transport.
func (e *Endpoint) LocalAddr() raft.ServerAddress { return raft.ServerAddress(e.self) }

// EncodePeer implements raft.Transport.
func (*Endpoint) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }

// DecodePeer implements raft.Transport.
func (*Endpoint) DecodePeer(addr []byte) raft.ServerAddress { return raft.ServerAddress(addr) }
