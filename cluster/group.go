package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"rlserver/cluster/internal/logstore"
)

const membershipGroup = 255

// A group is one node's handle on a Raft group, whether or not the node holds a copy.
type group struct {
	node   *Node
	number int
	shard  *Shard // nil for the membership

	mu      sync.Mutex // held to start or stop the replica
	replica atomic.Pointer[replica]
}

// A memberRecord is stored for each group. It says as which member this node last took part, and
// whether that member has been removed.
type memberRecord struct {
	Member  Member
	Retired bool
}

func (g *group) String() string {
	if g.number == membershipGroup {
		return "membership"
	}
	return fmt.Sprint("shard", g.number)
}

func (g *group) log() *logstore.Log { return g.node.store.Log(byte(g.number)) }

func (g *group) snapshotDir() string {
	if g.number == membershipGroup {
		return g.node.dir.Path("roster") // its name since format 1
	}
	return g.node.dir.Path(g.String())
}

func (g *group) loadMemberRecord() (p memberRecord, found bool, err error) {
	found, err = g.node.store.get(g.log().MemberKey(), &p)
	return p, found, err
}

// resetMember deletes the node's copy and, unless retired is set, records it as the new member m.
// The old member is marked as retired first, so a crash cannot leave it running with part of its state.
func (g *group) resetMember(m Member, retired bool) error {
	old, _, err := g.loadMemberRecord()
	if err != nil {
		return err
	}
	g.node.store.set(g.log().MemberKey(), memberRecord{old.Member, true})
	g.log().Clear()
	if err := os.RemoveAll(g.snapshotDir()); err != nil || retired {
		return err
	}
	g.node.store.set(g.log().MemberKey(), memberRecord{Member: m})
	return nil
}

func (g *group) bootstrap(founders []Member) error {
	var configuration raft.Configuration
	for _, m := range founders {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: m.id(), Address: m.address()})
	}
	if err := g.resetMember(founders[0], false); err != nil {
		return err
	}
	return raft.BootstrapCluster(g.raftConfig(founders[0]), g.log(), g.log(), raft.NewInmemSnapshotStore(), nil, configuration)
}

// resume starts the replica, if the node has a copy.
func (g *group) resume() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	p, found, err := g.loadMemberRecord()
	if err != nil || !found || p.Retired || g.replica.Load() != nil {
		return err
	}
	return g.start(p.Member)
}

// answerAs starts the replica of a member that a peer has addressed. If the member
// was added after the one that this node last was, the node's old copy is deleted first.
func (g *group) answerAs(m Member) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.replica.Load(); r != nil && r.self.is(m) {
		return nil
	}
	p, found, err := g.loadMemberRecord()
	switch {
	case err != nil || g.node.ctx.Err() != nil:
		return errors.Join(err, g.node.ctx.Err())
	case found && (m.Since.compare(p.Member.Since) < 0 || m.is(p.Member) && p.Retired):
		return errors.New("that member has been removed")
	case !found || !m.is(p.Member):
		g.stop()
		err = g.resetMember(m, false)
	}
	if err == nil {
		err = g.start(m)
	}
	if err != nil {
		g.node.fail(err)
	}
	return err
}

// retire deletes the copy of a member that has been removed.
func (g *group) retire(r *replica) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.replica.Load() != r {
		return
	}
	g.stop()
	if err := errors.Join(g.resetMember(r.self, true), g.log().Compact(context.Background())); err != nil {
		g.node.fail(err)
	}
	if g.shard == nil {
		g.node.config.Logger.Warn("this node was removed from the cluster; stop it once it holds no shard")
	} else {
		g.node.config.Logger.Info("handed over a shard", "shard", g.number)
	}
}

// leaderReport returns the latest report from the leader of the highest term, or nil.
func (g *group) leaderReport() (latest *GroupReport) {
	if r := g.replica.Load(); r != nil && r.leads() {
		latest = r.published.Load()
	}
	for _, report := range g.node.peers.reports(g.node.self.Load().Cluster) {
		if theirs := report.Groups[g.number]; theirs != nil && theirs.Members != nil && (latest == nil || theirs.At.Term > latest.At.Term) {
			latest = theirs
		}
	}
	return latest
}

// Leader returns the group's leader, as far as this node can tell.
func (g *group) Leader() (leader Member, known bool) {
	if r := g.replica.Load(); r != nil {
		if _, id := r.raft.LeaderWithID(); id != "" {
			return r.member(id), true
		}
	}
	if report := g.leaderReport(); report != nil && report.Self.Node != g.node.self.Load().ID {
		return report.Self, true
	}
	return Member{}, false
}
