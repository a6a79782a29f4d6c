package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"rlserver/cluster/slotmap"
)

// The control calls that nodes, and the operator's commands, make to a node.
var (
	reportCall = declareCall("report", func(n *Node, _ context.Context, _ struct{}) (*Report, error) { return n.report(), nil })
	viewCall   = declareCall("view", func(n *Node, _ context.Context, _ struct{}) (slotmap.View, error) { return n.View(), nil })

	// Any node takes membershipCall, and passes it on to the membership's leader as membershipLeaderCall.
	membershipCall = declareCall("membership", func(n *Node, ctx context.Context, change MembershipChange) (struct{}, error) {
		return struct{}{}, n.askMembership(ctx, change)
	})
	membershipLeaderCall = declareCall("membership-leader", func(n *Node, _ context.Context, change MembershipChange) (struct{}, error) {
		if r := n.membership.replica.Load(); r != nil && r.leads() {
			return struct{}{}, r.changeMembership(change)
		}
		return struct{}{}, errNoMembershipLeader
	})
)

// A Report is a node's state, as its peers poll it. It travels as JSON, and is sent whenever
// it changes, so a field that changes on an idle node costs every peer CPU.
type Report struct {
	ID, Addr, Announce string
	Cluster            string
	Shards             int
	Leaving            bool
	Pace               Pace
	// AnnounceTLS is empty if it has no port for TLS, and RulesDigest if it has no rules file.
	AnnounceTLS, RulesDigest string
	// Founders is who it would found a cluster with, while it is in none.
	Founders []string
	// Reaches is the IDs of the peers that answer it, in order.
	Reaches []string
	// Membership is the nodes as far as it knows, and Groups is those that it has a copy of.
	Membership []Member
	Groups     map[int]*GroupReport
}

// A GroupReport is one member's state in its group.
type GroupReport struct {
	Self Member
	// Applied is how far Raft has come. Loaded is the last change set that the engine
	// has, which is far behind that while a node catches up.
	Applied, Loaded uint64
	// Only a leader gives Members. They were committed as of At.
	Members []Member
	At      Stamp
	// Due is what the leader had loaded a second ago. It allows for the age of a
	// poll, however many entries a second there are.
	Due uint64
}

func (n *Node) report() *Report {
	self := n.self.Load()
	report := &Report{
		ID: self.ID, Addr: self.Addr, Announce: n.config.Announce, Cluster: self.Cluster,
		AnnounceTLS: n.config.AnnounceTLS, RulesDigest: n.rules.Own().Digest,
		Shards: cmp.Or(self.Shards, n.config.Shards, 1), Leaving: n.leaving.Load(), Pace: n.pace.load(), Groups: make(map[int]*GroupReport),
	}
	report.Reaches = slices.Sorted(maps.Keys(n.peers.up(self.Cluster)))
	if founders := n.founders.Load(); founders != nil && self.Cluster == "" {
		report.Founders = *founders
	}
	for _, g := range n.groups() {
		if r := g.replica.Load(); r != nil {
			if report.Groups[g.number] = r.report(); g == n.membership {
				report.Membership = r.members()
			}
		}
	}
	return report
}

// A MembershipChange adds a node, or removes the one at an address.
type MembershipChange struct {
	Add    Member
	Remove string
}

var errNoMembershipLeader = errors.New("most of the nodes have to be up, and have a leader, to add or remove one")

func (n *Node) askMembership(ctx context.Context, change MembershipChange) error {
	if r := n.membership.replica.Load(); r != nil && r.leads() {
		return r.changeMembership(change)
	}
	leader, known := n.membership.Leader()
	if !known {
		return errNoMembershipLeader
	}
	_, err := membershipLeaderCall.do(ctx, n.wire, leader.Addr, callTimeout, change)
	return err
}

func (r *replica) changeMembership(change MembershipChange) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.publish(); err != nil || r.published.Load() == nil {
		return errNoMembershipLeader
	}
	members, joining := r.members(), change.Add.Node != ""
	if joining && hasNode(members, change.Add.Node) {
		return nil
	}

	// A new node at the address of an old one replaces it.
	addr := cmp.Or(change.Add.Addr, change.Remove)
	i := slices.IndexFunc(members, func(m Member) bool { return m.Addr == addr })
	switch {
	case joining:
		if err := r.checkReach(change.Add); err != nil {
			return err
		}
	case i < 0:
		return fmt.Errorf("no node of the cluster is at %s: name one by its --cluster-addr", addr)
	case len(members) <= Copies:
		return fmt.Errorf("a cluster needs %d nodes: start another before you remove %s", Copies, addr)
	case !r.node.layout().mayRemove(members, members[i]):
		return fmt.Errorf("without %s, too few nodes with a vote would be up: first start or remove those that are down", addr)
	}
	if i >= 0 {
		r.node.config.Logger.Info("removing a node", "node", members[i].Node, "address", addr)
		if err := r.raft.RemoveServer(members[i].id(), 0, callTimeout).Error(); err != nil || !joining {
			return err
		}
	}
	r.node.config.Logger.Info("adding a node", "node", change.Add.Node, "address", addr)
	return r.admit(change.Add)
}

// checkReach keeps a node whose address leads elsewhere from getting a vote, or
// taking the place of the node that is really there.
func (r *replica) checkReach(node Member) error {
	report, err := reportCall.do(r.ctx, r.node.wire, node.Addr, silentAfter, struct{}{})
	if err != nil || report.ID != node.Node {
		return fmt.Errorf("the cluster cannot reach the new node at %s: check its --cluster-addr", node.Addr)
	}
	return nil
}
