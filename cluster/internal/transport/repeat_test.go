package transport

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (r *testReplica) AppliedIndex() uint64 {
	if running := r.raft.Load(); running != nil {
		return running.AppliedIndex()
	}
	return 0
}

func (r *testReplica) HasEntry(index, term uint64) bool {
	var entry raft.Log
	return r.GetLog(index, &entry) == nil && entry.Term == term
}

// A scriptedLeader sends a real Raft whatever a test says, all in term 1.
type scriptedLeader struct {
	t        *testing.T
	endpoint *Endpoint
	follower *testReplica
}

func newScriptedLeader(t *testing.T) scriptedLeader {
	t.Helper()
	nodes := newNodes(t, "a", "b")
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "b", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout = time.Hour, time.Hour
	follower := &testReplica{Log: nodes[1].store.Log(0)}
	endpoint := nodes[1].Open(0, "b", follower)
	r, err := raft.NewRaft(config, new(raft.MockFSM), follower.Log, follower.Log, raft.NewInmemSnapshotStore(), endpoint)
	require.NoError(t, err)
	follower.raft.Store(r)
	t.Cleanup(func() { assert.NoError(t, r.Shutdown().Error()) })
	leader := nodes[0].Open(0, "a", &testReplica{Log: nodes[0].store.Log(0)}) // its heartbeats commit nothing
	return scriptedLeader{t, leader, follower}
}

// append sends the entries from first to last, and reports whether they are accepted.
func (l scriptedLeader) append(first, last, commit uint64) bool {
	request := raft.AppendEntriesRequest{Term: 1, PrevLogEntry: first - 1, PrevLogTerm: 1, LeaderCommitIndex: commit}
	for index := first; index <= last; index++ {
		request.Entries = append(request.Entries, &raft.Log{Index: index, Term: 1, Data: []byte("entry")})
	}
	var response raft.AppendEntriesResponse
	require.NoError(l.t, l.endpoint.AppendEntries("b", "", &request, &response))
	return response.Success
}

func (l scriptedLeader) sendSnapshot(index uint64) {
	const noEntries = "\x90" // in MessagePack, for raft.MockFSM
	request := raft.InstallSnapshotRequest{
		Term: 1, LastLogIndex: index, LastLogTerm: 1, Size: int64(len(noEntries)), Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}
	var response raft.InstallSnapshotResponse
	require.NoError(l.t, l.endpoint.InstallSnapshot("b", "", &request, &response, strings.NewReader(noEntries)))
	require.True(l.t, response.Success)
}

func TestTheFirstEntriesAfterASnapshotMayBeRepeated(t *testing.T) {
	leader := newScriptedLeader(t)
	leader.sendSnapshot(10)
	require.True(t, leader.append(11, 12, 0))
	assert.True(t, leader.append(11, 13, 0))
	assert.True(t, leader.follower.HasEntry(13, 1))
	assert.False(t, leader.append(15, 15, 0), "a gap is still refused")
}

func TestEntriesThatTheFollowerHasDeletedMayBeRepeated(t *testing.T) {
	leader := newScriptedLeader(t)
	require.True(t, leader.append(1, commitStep, commitStep))
	require.NoError(t, leader.follower.DeleteRange(1, commitStep-1))
	assert.True(t, leader.append(3, 5, 0))
	assert.True(t, leader.append(3, commitStep+2, 0))
	assert.True(t, leader.follower.HasEntry(commitStep+2, 1))
}

func TestASnapshotLeavesTheEntriesThatFollowIt(t *testing.T) {
	leader := newScriptedLeader(t)
	leader.sendSnapshot(10)
	require.True(t, leader.append(11, 14, 0))
	for _, index := range []uint64{10, 12} { // one that it has applied, and one that it has only stored
		leader.sendSnapshot(index)
		assert.True(t, leader.follower.HasEntry(14, 1), "after a snapshot at %d", index)
		assert.True(t, leader.append(index+1, 15, 0), "after a snapshot at %d", index)
	}
	leader.sendSnapshot(20)
	assert.EqualValues(t, 20, leader.follower.AppliedIndex(), "a later one is installed")
}
