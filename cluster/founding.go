package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"rlserver/engine"
)

// resume starts the node's copies, if its directory belongs to a cluster.
func (n *Node) resume() error {
	self := identity{ID: newID(), Addr: n.config.Addr}
	if _, err := n.store.get(identityKey, &self); err != nil {
		return err
	}
	if self.Cluster == "" {
		self.Addr = n.config.Addr
		n.become(self)
		return nil
	}
	if self.Addr != n.config.Addr {
		return fmt.Errorf("%s is the directory of the node at %s: give that as --cluster-addr, or join from %s with an empty directory",
			n.config.Dir, self.Addr, n.config.Addr)
	}
	if err := n.enter(self); err != nil {
		return err
	}
	for _, g := range n.groups() {
		if err := g.resume(); err != nil {
			return err
		}
	}
	return nil
}

// become stores the node's identity, and starts to use it.
func (n *Node) become(self identity) {
	n.store.set(identityKey, self)
	n.self.Store(&self)
}

// enter makes the node one of a cluster, with no copies yet.
func (n *Node) enter(self identity) error {
	if n.config.Shards != 0 && n.config.Shards != self.Shards {
		return fmt.Errorf("the cluster was founded with --cluster-shards %d, and that cannot change: give that, or leave it out", self.Shards)
	}
	shards := make([]*Shard, self.Shards)
	for i := range shards {
		shards[i] = &Shard{engine: engine.New(n.config.Engine)}
		shards[i].group = group{node: n, number: i, shard: shards[i]}
		shards[i].engine.Follow()
	}
	n.become(self)
	n.shards.Store(&shards)
	n.dir.Reserve()
	return nil
}

// belong takes the next step towards membership: founding or finding a cluster, and then asking to join it.
func (n *Node) belong() error {
	self := *n.self.Load()
	switch leader := n.membership.leaderReport(); {
	case self.Cluster == "":
		return n.found(self)
	case self.Joined || leader == nil:
	case hasNode(leader.Members, self.ID):
		self.Joined = true
		n.become(self)
		n.config.Logger.Info("in the cluster", "node", self.ID, "nodes", len(leader.Members), "shards", self.Shards)
	case !n.leaving.Load():
		if err := n.askMembership(n.ctx, MembershipChange{Add: Member{Node: self.ID, Addr: self.Addr}}); err != nil {
			n.config.Logger.Debug("cannot join yet", "error", err)
		}
	}
	return nil
}

// introduceCall gives a node that is in no cluster the address of one that is.
var introduceCall = declareCall("introduce", func(n *Node, _ context.Context, addr string) (struct{}, error) {
	n.polledBy.Store(&addr)
	return struct{}{}, nil
})

// introduce is given each report from the peer at addr. An emptied node may list only
// peers that were emptied with it, and they must not found a second cluster.
func (n *Node) introduce(ctx context.Context, addr string, report *Report) {
	if self := n.self.Load(); self.Cluster != "" && report.Cluster == "" {
		_, _ = introduceCall.do(ctx, n.wire, addr, silentAfter, self.Addr) // the next poll tries again
	}
}

// seeds returns the addresses at which the node looks for its cluster.
func (n *Node) seeds() []string {
	if addr := n.polledBy.Load(); addr != nil {
		return append(slices.Clip(n.config.Peers), *addr)
	}
	return n.config.Peers
}

// found enters the cluster that any peer is in. Otherwise, it founds one only if
// every peer answers, none is in one, and all list the same nodes; and then only
// on the node with the lowest ID. So a node that was emptied while the others
// are up joins them, and while they are down, it waits.
func (n *Node) found(self identity) error {
	ids, members, agreed := []string{self.ID}, []Member{{Node: self.ID, Addr: self.Addr, Voter: true}}, true
	var others []*Report
	for _, addr := range n.seeds() {
		switch report := n.peers.reportAt(addr); {
		case addr == self.Addr:
		case report == nil:
			agreed = false
		case report.Cluster != "":
			self.Cluster, self.Shards = report.Cluster, report.Shards
			return n.enter(self)
		case !slices.Contains(ids, report.ID):
			ids, others = append(ids, report.ID), append(others, report)
			members = append(members, Member{Node: report.ID, Addr: report.Addr, Voter: true})
		}
	}
	if slices.Sort(ids); !agreed || len(ids) < Copies {
		ids = nil
	}
	n.founders.Store(&ids)

	self.Cluster, self.Shards = newID(), cmp.Or(n.config.Shards, 1)
	for _, report := range others {
		if !slices.Equal(report.Founders, ids) {
			return nil
		}
		if ids != nil && report.Shards != self.Shards {
			return fmt.Errorf("%s would found a cluster of %d shards, and this node one of %d: give all the same --cluster-shards", report.Addr, report.Shards, self.Shards)
		}
	}
	if ids == nil || ids[0] != self.ID {
		return nil
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Node, b.Node) })
	return n.bootstrap(self, members)
}

// bootstrap puts every shard on the first three founders. Shards are moved to any
// others as they are to a node that joins.
func (n *Node) bootstrap(self identity, founders []Member) error {
	// Nothing counts until the identity is written, so a crash here starts afresh.
	if err := n.membership.bootstrap(founders); err != nil {
		return err
	}
	for i := range self.Shards {
		if err := (&group{node: n, number: i}).bootstrap(founders[:Copies]); err != nil {
			return err
		}
	}
	n.config.Logger.Info("founding a cluster", "nodes", len(founders), "shards", self.Shards)
	n.become(self)
	return n.resume()
}
