package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/hashicorp/raft"

	"rlserver/cluster/internal/peer"
	"rlserver/cluster/internal/transport"
)

// raftStream carries the Raft traffic of every group. Its hello is the ID of the node that the dialler expects.
const raftStream peer.Stream[string] = "raft"

func (n *Node) newTransport() *transport.Transport {
	return transport.New(transport.Config{
		Locate: func(id raft.ServerID) transport.Peer {
			m := parseMember(string(id))
			return transport.Peer{ID: m.Node, Addr: m.Addr}
		},
		Dial: func(ctx context.Context, to transport.Peer) (net.Conn, error) {
			return raftStream.Dial(ctx, n.wire.Network, to.Addr, to.ID)
		},
		Create: n.createMember, StartSync: n.store.StartSync,
		Tick: tick, Silence: electionTimeout, Timeout: callTimeout,
	})
}

var errAnotherNode = errors.New("that node is gone, and another is at its address")

func (n *Node) admitRaft(node string) (serve func(net.Conn), err error) {
	if node != n.self.Load().ID {
		return nil, errAnotherNode
	}
	return n.transport.Serve, nil
}

// createMember is called when a peer addresses a member that is not running here.
func (n *Node) createMember(number byte, id raft.ServerID) error {
	for _, g := range n.groups() {
		if g.number == int(number) && n.Shards() != nil {
			return g.answerAs(parseMember(string(id)))
		}
	}
	return fmt.Errorf("there is no group %d here", number)
}

// A transportReplica is a replica as its transport.Endpoint sees it. Raft's
// goroutines may call it before raft.NewRaft has returned.
type transportReplica struct{ *replica }

func (r transportReplica) SyncThrough(index uint64) { r.log().SyncThrough(index) }

func (r transportReplica) Whole(entry *raft.Log) (*raft.Log, error) {
	return wholeEntry(r.logs, entry)
}

func (r transportReplica) HasEntry(index, term uint64) bool {
	var entry raft.Log
	return r.logs.GetLog(index, &entry) == nil && entry.Term == term
}

func (r transportReplica) AppliedIndex() uint64 {
	<-r.started
	return r.raft.AppliedIndex()
}

func (r transportReplica) CommitIndex() uint64 {
	<-r.started
	return r.raft.CommitIndex()
}

func (r transportReplica) ReplicatesTo(member raft.ServerID, term uint64) bool {
	return slices.ContainsFunc(r.servers(), func(s raft.Server) bool { return s.ID == member }) && r.leadsIn(term)
}

func (r transportReplica) RequestHeartbeat() {
	<-r.started
	r.raft.VerifyLeader() // only for that effect: the transport's heartbeats verify nothing
}

func (r transportReplica) TransferStuck() bool { return r.transferStuck.Load() }

func (r transportReplica) MayHoldSpare() bool {
	servers := r.servers()
	return r.node.rounds.busy.Load() && len(servers) == Copies && countVoters(servers) == Copies
}
