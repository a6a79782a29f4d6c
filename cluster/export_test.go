package cluster

import (
	"slices"

	"github.com/hashicorp/raft"
)

// TryToTransfer tries to transfer a shard's leadership to the node at addr, however lately that has failed.
func (s *Shard) TryToTransfer(addr string) {
	r := s.replica.Load()
	members := r.members()
	r.transfer(members[slices.IndexFunc(members, func(m Member) bool { return m.Addr == addr })])
}

// LogStats describes the entries in a shard's log on one node.
type LogStats struct {
	First, Last    uint64
	Bytes, Largest int
}

func (s *Shard) LogStats() (stats LogStats) {
	r := s.replica.Load()
	if r == nil {
		return stats
	}
	stats.First, _ = r.logs.FirstIndex()
	stats.Last = r.raft.LastIndex()
	for index := stats.First; index <= stats.Last; index++ {
		var log raft.Log
		if r.logs.GetLog(index, &log) == nil {
			stats.Bytes, stats.Largest = stats.Bytes+len(log.Data), max(stats.Largest, len(log.Data))
		}
	}
	return stats
}

// HasVote reports whether this node's copy knows itself to be a voter.
func (s *Shard) HasVote() bool {
	r := s.replica.Load()
	return r != nil && slices.ContainsFunc(votersOf(r.members()), r.self.is)
}

// InMembership reports whether the node has its own copy of the membership, with itself in it.
func (n *Node) InMembership() bool { return hasNode(n.report().Membership, n.self.Load().ID) }

// Balancing reports whether the node expects a shard to change leader, to even out the nodes.
func (n *Node) Balancing() bool { return len(n.layout().balancingTransfers()) > 0 }

func (n *Node) ClusterID() string { return n.self.Load().Cluster }

// Loaded returns the index of the last change set that this node's copy has applied.
func (s *Shard) Loaded() uint64 { return s.replica.Load().loaded() }
