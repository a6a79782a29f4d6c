package cluster

import (
	"context"
	"errors"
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
	announce atomic.Pointer[string] // the last that it gave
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
	if n.roster.leaderReport() == nil { // so look wherever anyone points
		for _, addr := range n.seeds() {
			addrs[addr] = true
		}
		for _, report := range n.peers.reports(self.Cluster) {
			addrs[report.Addr] = true
			add(report.Roster)
		}
	}
	delete(addrs, self.Addr)
	return slices.Collect(maps.Keys(addrs))
}

func (p *remote) poll(ctx context.Context, n *Node) {
	complaint := "" // the last that was logged
	for range ticks(ctx) {
		report, err := reportCall.do(ctx, n.wire, p.addr, silentAfter, struct{}{})
		switch self := n.self.Load(); {
		case err == nil && self.Cluster != "" && report.Cluster != "" && report.Cluster != self.Cluster:
			err = errors.New("it is in another cluster")
		case err == nil && self.Cluster != "" && report.ID == self.ID:
			p.report.Store(nil) // this node, by another name
			continue
		}
		if err != nil {
			p.report.Store(nil)
			misconfigured := errors.Is(err, peer.ErrWrongSecret) || errors.Is(err, peer.ErrVersion)
			if ctx.Err() == nil && (complaint == "" || misconfigured && complaint != err.Error()) {
				complaint = err.Error()
				n.config.Logger.Warn("cannot reach a peer", "peer", p.addr, "error", err)
			}
			continue
		}
		n.introduce(ctx, p.addr, report)
		p.announce.Store(&report.Announce)
		if p.report.Swap(report) == nil {
			complaint = ""
			n.config.Logger.Info("reached a peer", "peer", p.addr)
		}
	}
}
