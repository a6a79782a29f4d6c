package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"rlserver/cluster/internal/peer"
)

// silentAfter is how long a peer may take to answer before it counts as down.
const silentAfter = time.Second

// A peerSet is the nodes that this one polls, by address.
type peerSet struct {
	byAddr atomic.Pointer[map[string]*remote] // replaced, never changed
}

// A remote is a peer that this node polls.
type remote struct {
	addr     string
	report   atomic.Pointer[Report] // nil while it is down
	lastSeen atomic.Pointer[Report] // kept while it is down
	polled   atomic.Bool            // a poll has ended, so report says whether it is up
	outbox   chan []wireMessage
	stop     context.CancelFunc
}

func (s *peerSet) all() map[string]*remote {
	if peers := s.byAddr.Load(); peers != nil {
		return *peers
	}
	return nil
}

// keep has n poll these addresses, and no others.
func (s *peerSet) keep(n *Node, addrs []string) {
	const outboxCommits = 1024
	old, peers := s.all(), make(map[string]*remote)
	for _, addr := range addrs {
		if peers[addr] = old[addr]; peers[addr] == nil {
			p := &remote{addr: addr, outbox: make(chan []wireMessage, outboxCommits)}
			var ctx context.Context
			ctx, p.stop = context.WithCancel(n.ctx)
			peers[addr] = p
			n.running.Go(func() { p.poll(ctx, n) })
			n.running.Go(func() { p.send(ctx, n) })
		}
	}
	s.byAddr.Store(&peers)
	for addr, p := range old {
		if peers[addr] == nil {
			p.stop()
		}
	}
}

// allPolled reports whether it is known of every peer if it is up. That takes at most silentAfter.
func (s *peerSet) allPolled() bool {
	for _, p := range s.all() {
		if !p.polled.Load() {
			return false
		}
	}
	return true
}

func (s *peerSet) reportAt(addr string) *Report {
	if p := s.all()[addr]; p != nil {
		return p.report.Load()
	}
	return nil
}

// up returns the peers that answer and are in a cluster, by ID: one may have two names.
func (s *peerSet) up(cluster string) map[string]*remote {
	up := make(map[string]*remote)
	for _, p := range s.all() {
		if report := p.report.Load(); report != nil && report.Cluster == cluster {
			up[report.ID] = p
		}
	}
	return up
}

func (s *peerSet) reports(cluster string) []*Report {
	var reports []*Report
	for _, p := range s.all() {
		if report := p.report.Load(); report != nil && report.Cluster == cluster {
			reports = append(reports, report)
		}
	}
	return reports
}

// addresses returns those of all the other nodes that this one has heard of.
func (n *Node) addresses() []string {
	self, addrs := n.self.Load(), make(map[string]bool)
	add := func(members []Member) {
		for _, m := range members {
			addrs[m.Addr] = true
		}
	}
	for _, g := range n.groups() {
		if r := g.replica.Load(); r != nil {
			add(r.members())
		}
		if report := g.leaderReport(); report != nil {
			add(report.Members)
		}
	}
	if n.membership.leaderReport() == nil { // with no membership to go by, poll the seeds and every node that a peer names
		for _, addr := range n.seeds() {
			addrs[addr] = true
		}
		for _, report := range n.peers.reports(self.Cluster) {
			addrs[report.Addr] = true
			add(report.Membership)
		}
	}
	delete(addrs, self.Addr)
	return slices.Collect(maps.Keys(addrs))
}

// unreached returns an error if a peer that is up does not reach this node. Its DNS
// may still give the IP address that this node had before it restarted.
func (n *Node) unreached(l layout) error {
	self := n.self.Load()
	if self.Joined && l.membership != nil && !hasNode(l.membership, self.ID) {
		return nil // nobody polls a node that has been removed
	}
	for id, report := range l.nodes {
		if id != self.ID && !slices.Contains(report.Reaches, self.ID) {
			return fmt.Errorf("the peer at %s has not reached this node at %s yet", report.Addr, self.Addr)
		}
	}
	return nil
}

// poll keeps the peer's report up to date until ctx ends.
func (p *remote) poll(ctx context.Context, n *Node) {
	complaint := "" // the last error that was logged
	for range ticks(ctx) {
		err := p.follow(ctx, n)
		p.polled.Store(true)
		if p.report.Swap(nil) != nil {
			complaint = ""
			n.news.Store(true)
		}
		misconfigured := errors.Is(err, peer.ErrWrongSecret) || errors.Is(err, peer.ErrVersion)
		if err != nil && ctx.Err() == nil && (complaint == "" || misconfigured && complaint != err.Error()) {
			complaint = err.Error()
			n.config.Logger.Warn("cannot reach a peer", "peer", p.addr, "error", err)
		}
	}
}

// follow takes each new report until a poll fails. It returns nil if the peer is this node, by another name.
func (p *remote) follow(ctx context.Context, n *Node) error {
	var latest polled
	for {
		reply, err := pollCall.do(ctx, n.wire, p.addr, silentAfter, latest.Version)
		if err != nil {
			return err
		}
		if reply.Report != nil {
			latest = reply
		}
		report := latest.Report
		switch self := n.self.Load(); {
		case report == nil:
			return errors.New("it gave no report")
		case self.Cluster != "" && report.Cluster != "" && report.Cluster != self.Cluster:
			return errors.New("it is in another cluster")
		case self.Cluster != "" && report.ID == self.ID:
			return nil
		}
		n.introduce(ctx, p.addr, report)
		p.lastSeen.Store(report)
		last := p.report.Swap(report)
		p.polled.Store(true)
		if last == nil {
			n.peerReachedAt.Store(new(time.Now()))
			n.config.Logger.Info("reached a peer", "peer", p.addr)
		}
		if last != report {
			n.news.Store(true)
		}
	}
}

// peerIsNew reports whether a peer has come up in the last few seconds. Leaders then
// write their time even when idle. A node that has restarted learns the cluster's
// time only from fresh entries, and would otherwise go by its wall clock if it led.
func (n *Node) peerIsNew() bool {
	at := n.peerReachedAt.Load()
	return at != nil && time.Since(*at) < 4*idleEvery
}
