package cluster

import (
	"slices"
	"strings"

	"rlserver/cluster/slotmap"
)

func (n *Node) layout() layout {
	self := n.report()
	l := layout{nodes: map[string]*Report{self.ID: self}}
	for _, report := range n.peers.reports(self.Cluster) {
		l.nodes[report.ID] = report
	}
	if report := n.membership.leaderReport(); report != nil {
		l.membership = report.Members
	}
	for _, shard := range n.Shards() {
		l.shards = append(l.shards, shard.leaderReport())
	}
	return l
}

// View returns the nodes and shards as this node last heard of them. It asks no peer.
func (n *Node) View() slotmap.View {
	l, self := n.layout(), n.self.Load()
	view := slotmap.View{Self: self.ID, Moving: l.membership == nil || l.moving()}
	if err := n.problem(); err != nil {
		view.Problem = err.Error()
	}
	view.RulesDigest = n.rules.Rules().Version().Digest
	membership := l.membership
	if membership == nil {
		membership = l.nodes[self.ID].Membership
	}
	describe := func(m Member) slotmap.NodeView {
		node := slotmap.NodeView{ID: m.Node, Addr: m.Addr, Removed: membership != nil && !hasNode(membership, m.Node)}
		report := l.nodes[m.Node]
		node.Up = report != nil
		if p := n.peers.all()[m.Addr]; p != nil && !node.Up {
			report = p.lastSeen.Load()
		}
		if report != nil {
			node.Announce, node.AnnounceTLS, node.RulesDigest = report.Announce, report.AnnounceTLS, report.RulesDigest
		}
		if !slices.Contains(view.Nodes, node) {
			view.Nodes = append(view.Nodes, node)
		}
		return node
	}
	describe(Member{Node: self.ID, Addr: self.Addr})
	for _, m := range membership {
		describe(m)
	}
	// The node may have entered a cluster since the layout was made, which then has no shards.
	for i, shard := range n.Shards()[:len(l.shards)] {
		view.Shards = append(view.Shards, shard.view(l, describe))
		view.Shards[i].FirstSlot, view.Shards[i].LastSlot = slotmap.FirstSlot(i, self.Shards), slotmap.FirstSlot(i+1, self.Shards)-1
	}
	slices.SortFunc(view.Nodes, func(a, b slotmap.NodeView) int { return strings.Compare(a.Addr, b.Addr) })
	return view
}

// moving reports whether a copy is being moved, or is about to be. Unlike settled, it
// ignores nodes that are down, as those keep their copies.
func (l layout) moving() bool {
	return l.nextToEvenOut() >= 0 || slices.ContainsFunc(l.shards, func(report *GroupReport) bool {
		return report == nil || len(report.Members) != Copies ||
			slices.ContainsFunc(report.Members, func(m Member) bool { return !m.Voter || !hasNode(l.membership, m.Node) })
	})
}

func (s *Shard) view(l layout, describe func(Member) slotmap.NodeView) (view slotmap.ShardView) {
	var members []Member
	var head uint64
	if report := l.shards[s.number]; report != nil {
		members, head, view.Term = report.Members, report.Applied, report.At.Term
	} else if r := s.replica.Load(); r != nil {
		members, view.Term = r.members(), r.raft.CurrentTerm()
	}
	leader, _ := s.Leader()
	for _, m := range members {
		c := slotmap.CopyView{NodeView: describe(m), Leader: m.is(leader), Voter: m.Voter}
		if node := l.nodes[m.Node]; node != nil && node.Groups[s.number] != nil {
			c.Applied = node.Groups[s.number].Applied
		}
		if c.Leader {
			view.Copies = slices.Insert(view.Copies, 0, c)
		} else {
			c.Lag = head - min(head, c.Applied)
			view.Copies = append(view.Copies, c)
		}
	}
	return view
}
