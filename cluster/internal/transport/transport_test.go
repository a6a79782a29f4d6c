package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/internal/logstore"
	"rlserver/internal/datadir"
)

const patience = 20 * time.Second

// A testNode has a disk that loses what was not synced, and whose syncs can be held up.
type testNode struct {
	*Transport
	id    raft.ServerID
	files *vfs.MemFS
	store *logstore.Store
	disk  sync.RWMutex // locked to hold up syncs
	dials atomic.Int32
}

func openStore(t *testing.T, files vfs.FS) *logstore.Store {
	t.Helper()
	dir, err := datadir.Claim(files, "node", datadir.Kind{Database: datadir.OfNode, Format: 2, MemTableBytes: 1 << 20}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	store, err := logstore.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func newNodes(t *testing.T, ids ...raft.ServerID) (nodes []*testNode) {
	t.Helper()
	t.Parallel()
	byID := make(map[string]*testNode)
	for _, id := range ids {
		n := &testNode{id: id, files: vfs.NewCrashableMem()}
		n.store = openStore(t, errorfs.Wrap(n.files, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
				n.disk.RLock()
				defer n.disk.RUnlock()
			}
			return nil
		})))
		nodes, byID[string(id)] = append(nodes, n), n
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	for _, n := range nodes {
		n.Transport = New(Config{
			Locate: func(id raft.ServerID) Peer { return Peer{ID: string(id)} },
			Dial: func(_ context.Context, to Peer) (net.Conn, error) {
				n.dials.Add(1)
				near, far := net.Pipe()
				serving.Go(func() { byID[to.ID].Serve(far) })
				return near, nil
			},
			Create:    func(byte, raft.ServerID) error { return errors.New("no such member") },
			StartSync: n.store.StartSync, Tick: 10 * time.Millisecond, Silence: time.Second, Timeout: patience,
		})
		t.Cleanup(n.Close)
	}
	return nodes
}

// A testReplica leads everyone for ever, unless it has a Raft.
type testReplica struct {
	*logstore.Log
	raft   atomic.Pointer[raft.Raft]
	commit uint64
}

func (r *testReplica) CommitIndex() uint64 {
	if running := r.raft.Load(); running != nil {
		return running.CommitIndex()
	}
	return r.commit
}

func (r *testReplica) ReplicatesTo(_ raft.ServerID, term uint64) bool {
	running := r.raft.Load()
	return running == nil || running.State() == raft.Leader && running.CurrentTerm() == term
}

func (*testReplica) Whole(entry *raft.Log) (*raft.Log, error) { return entry, nil }

func (*testReplica) RequestHeartbeat() {}

func (*testReplica) TransferStuck() bool { return false }

func (*testReplica) MayHoldSpare() bool { return true }

func (n *testNode) open(group byte) *Endpoint {
	return n.Open(group, n.id, &testReplica{Log: n.store.Log(group), commit: 100})
}

// startGroup returns the Raft of the first node, which it makes the leader.
func startGroup(t *testing.T, nodes []*testNode) (leader *raft.Raft) {
	t.Helper()
	var members raft.Configuration
	for _, n := range nodes {
		members.Servers = append(members.Servers, raft.Server{ID: n.id, Address: raft.ServerAddress(n.id)})
	}
	for _, n := range slices.Backward(nodes) {
		config := raft.DefaultConfig()
		config.LocalID, config.Logger, config.CommitTimeout = n.id, hclog.NewNullLogger(), time.Hour
		config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = time.Hour, time.Hour, time.Hour
		replica, snapshots := &testReplica{Log: n.store.Log(0)}, raft.NewInmemSnapshotStore()
		endpoint := n.Open(0, n.id, replica)
		require.NoError(t, raft.BootstrapCluster(config, replica.Log, replica.Log, snapshots, endpoint, members))
		r, err := raft.NewRaft(config, new(raft.MockFSM), replica.Log, replica.Log, snapshots, endpoint)
		require.NoError(t, err)
		replica.raft.Store(r)
		t.Cleanup(func() { assert.NoError(t, errors.Join(endpoint.Close(), r.Shutdown().Error())) })
		leader = r
	}
	require.NoError(t, nodes[1].endpoints[0].Load().TimeoutNow(nodes[0].id, "", nil, nil))
	require.Eventually(t, func() bool { return leader.Barrier(0).Error() == nil }, patience, time.Millisecond)
	return leader
}

func (n *testNode) lastIndexAfterPowerLoss(t *testing.T) uint64 {
	t.Helper()
	last, err := openStore(t, n.files.CrashClone(vfs.CrashCloneCfg{})).Log(0).LastIndex()
	require.NoError(t, err)
	return last
}

func TestACommitCountsOnlySyncedCopies(t *testing.T) {
	for name, slow := range map[string][]int{"the leader's disk is slow": {0, 1}, "the followers' disks are slow": {1, 2}} {
		t.Run(name, func(t *testing.T) {
			nodes := newNodes(t, "a", "b", "c")
			leader := startGroup(t, nodes)
			index := leader.LastIndex() + 1
			// With these two held up, the entry can be durable on one node only.
			first, second := nodes[slow[0]], nodes[slow[1]]
			first.disk.Lock()
			second.disk.Lock()
			defer second.disk.Unlock()
			proposal := leader.Apply([]byte("entry"), 0)

			third := nodes[3-slow[0]-slow[1]]
			assert.Eventually(t, func() bool { return third.lastIndexAfterPowerLoss(t) == index }, patience, 20*time.Millisecond,
				"one node's sync does not wait for another's")
			time.Sleep(100 * time.Millisecond)
			assert.Less(t, leader.CommitIndex(), index)
			assert.Less(t, first.lastIndexAfterPowerLoss(t), index)

			first.disk.Unlock()
			require.NoError(t, proposal.Error())
			assert.Equal(t, index, first.lastIndexAfterPowerLoss(t))
		})
	}
}

func receive(t *testing.T, e *Endpoint) raft.RPC {
	t.Helper()
	select {
	case rpc := <-e.Consumer():
		return rpc
	case <-time.After(patience):
		require.FailNow(t, "no request arrives")
		return raft.RPC{}
	}
}

// send sends member b an entry after index 4, and returns the outcome later.
func send(from *Endpoint, bytes int) <-chan error {
	done := make(chan error, 1)
	go func() {
		request := raft.AppendEntriesRequest{Term: 1, PrevLogEntry: 4, LeaderCommitIndex: 100, Entries: []*raft.Log{{Index: 5, Data: make([]byte, bytes)}}}
		done <- from.AppendEntries("b", "", &request, new(raft.AppendEntriesResponse))
	}()
	return done
}

func accept(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{Term: 1, Success: true}, nil) }

func TestAFollowerIsToldToCommitOnlyWhatItHasMatched(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	leader, follower := nodes[0].open(0), nodes[1].open(0)
	done := send(leader, 2*largeBytes)
	rpc := receive(t, follower)
	assert.EqualValues(t, 5, rpc.Command.(*raft.AppendEntriesRequest).LeaderCommitIndex)
	accept(rpc)
	require.NoError(t, <-done)

	heartbeat := receive(t, follower).Command.(*raft.AppendEntriesRequest)
	assert.Empty(t, heartbeat.Entries)
	assert.EqualValues(t, 5, heartbeat.LeaderCommitIndex)
}

func TestSmallRequestsTellOfCommitsInStepsAndAHeartbeatTellsTheRest(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	leader, follower := nodes[0].open(0), nodes[1].open(0)
	const index = 2*commitStep + 3
	done := make(chan error, 1)
	go func() {
		request := raft.AppendEntriesRequest{Term: 1, PrevLogEntry: index - 1, LeaderCommitIndex: index - 1, Entries: []*raft.Log{{Index: index}}}
		done <- leader.AppendEntries("b", "", &request, new(raft.AppendEntriesResponse))
	}()
	rpc := receive(t, follower)
	assert.EqualValues(t, 2*commitStep, rpc.Command.(*raft.AppendEntriesRequest).LeaderCommitIndex)
	accept(rpc)
	require.NoError(t, <-done)
	assert.EqualValues(t, index, receive(t, follower).Command.(*raft.AppendEntriesRequest).LeaderCommitIndex)
}

func TestOnlyAFollowerThatNoCommitWaitsForIsSpare(t *testing.T) {
	var e Endpoint
	for _, c := range []struct {
		what  string
		at    logPosition
		spare bool
	}{
		{"the first to acknowledge an entry", logPosition{1, 100}, false},
		{"the second", logPosition{1, 100}, true},
		{"one that is a little behind", logPosition{1, 100 - maxSpareLag}, true},
		{"one that is catching up", logPosition{1, 99 - maxSpareLag}, false},
		{"the first in a new term, whose log is shorter", logPosition{2, 98}, false},
		{"a late reply from the old term", logPosition{1, 98}, false},
		{"the first with the next entry", logPosition{2, 99}, false},
	} {
		assert.Equal(t, c.spare, e.acknowledge(c.at), c.what)
	}
}

func TestHeartbeatsWaitForNoRaftAndFailForAMemberThatIsGone(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	leader, follower := nodes[0].open(0), nodes[1].open(0) // nothing reads the follower's queue
	heartbeat := func() error {
		return leader.AppendEntries("b", "", &raft.AppendEntriesRequest{Term: 1}, new(raft.AppendEntriesResponse))
	}
	require.Eventually(t, func() bool { return heartbeat() == nil }, patience, time.Millisecond)
	for range 2 * maxQueuedRPCs {
		_ = heartbeat() // one tick each
	}
	assert.Less(t, len(follower.rpcs), maxQueuedRPCs/2, "there is room for entries")

	require.NoError(t, follower.Close())
	nodes[1].open(1)
	require.Eventually(t, func() bool { return heartbeat() != nil }, patience, time.Millisecond)
}

func TestGroupsShareConnectionsAndDoNotWaitForEachOther(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	stuck, large, snapshot := nodes[1].open(100), nodes[1].open(101), nodes[1].open(102)
	send(nodes[0].open(100), 1)
	receive(t, stuck)
	send(nodes[0].open(101), 2*largeBytes)
	receive(t, large)
	contents, installed := bytes.Repeat([]byte("snapshot"), 100_000), make(chan error, 1)
	go func() {
		request := raft.InstallSnapshotRequest{Term: 1, LastLogIndex: 1, Size: int64(len(contents))}
		installed <- nodes[0].open(102).InstallSnapshot("b", "", &request, new(raft.InstallSnapshotResponse), bytes.NewReader(contents))
	}()
	install := receive(t, snapshot)

	for group := range byte(64) {
		follower := nodes[1].open(group)
		done := send(nodes[0].open(group), 1)
		accept(receive(t, follower))
		require.NoError(t, <-done)
	}
	assert.LessOrEqual(t, nodes[0].dials.Load(), int32(4))

	got, err := io.ReadAll(install.Reader)
	require.NoError(t, err)
	assert.Equal(t, contents, got)
	install.Respond(&raft.InstallSnapshotResponse{Success: true}, nil)
	require.NoError(t, <-installed)
}

func TestEntriesReachAMemberAsSoonAsItIsBack(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	leader := nodes[0].open(0)
	require.ErrorContains(t, leader.RequestVote("b", "", new(raft.RequestVoteRequest), new(raft.RequestVoteResponse)), "no such member")
	done := send(leader, 1)
	time.Sleep(50 * time.Millisecond)
	accept(receive(t, nodes[1].open(0)))
	require.NoError(t, <-done)
}

func TestTimeoutNowGivesUpOnASilentTargetAsSoonAsAnElectionWould(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	nodes[1].open(0) // nothing takes its requests
	err := nodes[0].open(0).TimeoutNow("b", "b", new(raft.TimeoutNowRequest), new(raft.TimeoutNowResponse))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
