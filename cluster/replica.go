package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"rlserver/cluster/internal/transport"
	"rlserver/cluster/internal/wake"
)

// electionTimeout is the least silence after which a follower starts an election. It
// starts one within three times as long, and a leader with no quorum steps down within about two.
const electionTimeout = 350 * time.Millisecond

// A replica is a node's running copy of a group.
type replica struct {
	*group
	self      Member
	raft      *raft.Raft
	started   chan struct{} // closed once raft is set
	endpoint  *transport.Endpoint
	ticked    wake.Signal // signalled by the node's loop; see Node.run
	logs      raft.LogStore
	snapshots raft.SnapshotStore
	machine   *machine // nil for the membership

	// published is a leader's report of its group. The members in it are committed.
	published      atomic.Pointer[GroupReport]
	lastMembers    atomic.Pointer[parsedConfiguration]
	lastLeader     atomic.Pointer[parsedMember]
	changing       sync.Mutex // held to change the members
	recentLoaded   []uint64   // what loaded returned at its last few ticks as leader; guarded by changing
	transferFailed atomic.Pointer[time.Time]
	transferStuck  atomic.Bool // Raft takes no entries, as it is still trying to transfer leadership
	transferTo     chan Member // to the goroutine that leads

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (g *group) raftConfig(self Member) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger, config.NoLegacyTelemetry = self.id(), g.raftLogger(), true
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	// Heartbeats carry the commit index, so this timer only retries replication that has failed.
	config.CommitTimeout, config.ShutdownOnRemove = callTimeout, false
	config.MaxAppendEntries = 32 // an entry is the work of a whole batch
	// Raft takes no snapshot and deletes no entry by itself: see truncate.go.
	config.SnapshotThreshold, config.SnapshotInterval, config.TrailingLogs = math.MaxUint64, 24*time.Hour, math.MaxUint64
	return config
}

// raftLogger passes on Raft's log only for debugging: it has an error for each
// heartbeat that a peer misses. What an operator needs is logged by the node.
func (g *group) raftLogger() hclog.Logger {
	logger := g.node.config.Logger
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	output := slog.NewLogLogger(logger.With("group", g.String()).Handler(), slog.LevelDebug).Writer()
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Output: output, DisableTime: true})
}

// start and stop are called with g.mu held.
func (g *group) start(self Member) (err error) {
	r := &replica{group: g, self: self, started: make(chan struct{}), ticked: wake.New(), transferTo: make(chan Member)}
	r.ctx, r.cancel = context.WithCancel(g.node.ctx)
	logs := replicaLog{g.log(), r.soleVoter}
	r.logs = logs
	if r.snapshots, err = g.openSnapshots(); err != nil {
		return err
	}
	var fsm raft.FSM = noMachine{}
	if g.shard != nil {
		r.machine = newMachine(r)
		fsm = r.machine
	}
	r.endpoint = g.node.transport.Open(byte(g.number), self.id(), transportReplica{r})
	if err = r.checkSnapshot(); err == nil {
		r.raft, err = raft.NewRaft(g.raftConfig(self), fsm, outlinedLog{logs, transportReplica{r}.AppliedIndex}, g.log(), replicaSnapshots{r.snapshots, g.log()}, r.endpoint)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s is damaged: %w. Empty the directory, and the node will copy all it needs from its peers", g.node.config.Dir, err), r.endpoint.Close())
	}
	close(r.started)
	g.replica.Store(r)
	r.running.Go(r.run)
	if g.shard != nil {
		r.running.Go(r.leadWhenElected)
		r.running.Go(r.truncateLog)
	}
	return nil
}

func (g *group) stop() {
	r := g.replica.Swap(nil)
	if r == nil {
		return
	}
	// Stop Raft last: a goroutine that waits for one of its futures could wait forever after that.
	r.cancel()
	_ = r.endpoint.Close() // always nil
	r.running.Wait()
	_ = r.raft.Shutdown().Error() // always nil
	if g.shard != nil {
		g.shard.engine.Clear()
	}
}

func (r *replica) leads() bool { return r.raft.State() == raft.Leader }

func (r *replica) leadsIn(term uint64) bool { return r.leads() && r.raft.CurrentTerm() == term }

// barrier returns once all that is in the leader's log has been applied.
func (r *replica) barrier() error {
	err := r.raft.Barrier(callTimeout).Error()
	r.transferStuck.Store(errors.Is(err, raft.ErrLeadershipTransferInProgress))
	return err
}

// servers returns the latest configuration, which may not be committed. Raft never changes the slice.
func (r *replica) servers() []raft.Server {
	<-r.started
	return r.raft.GetConfiguration().Configuration().Servers
}

func (r *replica) soleVoter() bool { return countVoters(r.servers()) == 1 }

func countVoters(servers []raft.Server) (voters int) {
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			voters++
		}
	}
	return voters
}

type parsedConfiguration struct {
	servers []raft.Server
	members []Member
}

// members is servers, parsed.
func (r *replica) members() []Member {
	servers, last := r.servers(), r.lastMembers.Load()
	if last == nil || !slices.Equal(last.servers, servers) {
		last = &parsedConfiguration{servers, membersOf(raft.Configuration{Servers: servers})}
		r.lastMembers.Store(last)
	}
	return slices.Clone(last.members)
}

type parsedMember struct {
	id raft.ServerID
	Member
}

// member is parseMember with a cache of one, because every batch looks up its shard's leader.
func (r *replica) member(id raft.ServerID) Member {
	last := r.lastLeader.Load()
	if last == nil || last.id != id {
		last = &parsedMember{id, parseMember(string(id))}
		r.lastLeader.Store(last)
	}
	return last.Member
}

// report returns the replica's part of the node's Report.
func (r *replica) report() *GroupReport {
	report := GroupReport{Self: r.self}
	if published := r.published.Load(); published != nil && r.leadsIn(published.At.Term) {
		report = *published
	}
	report.Applied, report.Loaded = r.raft.AppliedIndex(), r.loaded()
	return &report
}

func (r *replica) loaded() uint64 {
	if r.machine == nil {
		return 0
	}
	return r.machine.applied.Load()
}

// run logs changes of leader, has a leader reconcile its group, and retires a member that was removed.
func (r *replica) run() {
	var leader Member
	for {
		select {
		case <-r.ticked:
		case <-r.ctx.Done():
			return
		}
		if now, _ := r.Leader(); now != leader && r.shard != nil {
			if leader = now; leader.Node == "" {
				r.node.config.Logger.Warn("a shard has no leader", "shard", r.number)
			} else {
				r.node.config.Logger.Info("a shard has a leader", "shard", r.number, "leader", leader.Addr)
			}
		}
		if r.leads() {
			if err := r.reconcile(); err != nil {
				r.node.config.Logger.Debug("cannot change a group", "group", r.String(), "error", err)
			}
			continue
		}
		r.published.Store(nil)
		if report := r.leaderReport(); report != nil && report.At.compare(r.self.Since) >= 0 && !slices.ContainsFunc(report.Members, r.self.is) {
			r.node.running.Go(func() { r.retire(r) })
			return
		}
	}
}
