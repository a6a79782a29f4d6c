package cluster

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/datadir"
)

func newOutlinedLog(t *testing.T, appliedIndex func() uint64) outlinedLog {
	t.Helper()
	dir, err := datadir.Claim(vfs.NewMem(), "node", kind, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	s, err := openStore(dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return outlinedLog{replicaLog{s.Log(0), func() bool { return true }}, appliedIndex}
}

func TestRaftHoldsOnlyTheOutlineOfALargeEntry(t *testing.T) {
	log, large := newOutlinedLog(t, func() uint64 { return 0 }), make([]byte, maxInlineBytes+1)
	entries := []*raft.Log{
		{Index: 1, Term: 1, Data: large[:maxInlineBytes]},
		{Index: 2, Term: 1, Data: large, Type: raft.LogConfiguration},
		{Index: 3, Term: 1, Data: large},
	}
	require.NoError(t, log.StoreLogs(entries))

	var outline raft.Log
	for _, entry := range entries {
		require.NoError(t, log.GetLog(entry.Index, &outline))
		assert.Equal(t, entry.Index == 3, outline.Data == nil, "entry %d", entry.Index)
		whole, err := wholeEntry(log.Log, &outline)
		require.NoError(t, err)
		assert.Equal(t, entry, whole)
	}

	require.NoError(t, log.DeleteRange(3, 3))
	_, err := wholeEntry(log.Log, &outline)
	require.ErrorIs(t, err, raft.ErrLogNotFound)
	require.NoError(t, log.StoreLog(&raft.Log{Index: 3, Term: 2, Data: large}))
	_, err = wholeEntry(log.Log, &outline)
	require.ErrorContains(t, err, "replaced")
}

func TestAFollowerWhoseOldLogWentPastASnapshotTakesTheEntriesAfterIt(t *testing.T) {
	var follower *raft.Raft
	log := newOutlinedLog(t, func() uint64 { return follower.AppliedIndex() })
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "follower", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout = time.Hour, time.Hour
	addr, inbox := raft.NewInmemTransport("")
	_, leader := raft.NewInmemTransportWithTimeout("", time.Minute)
	leader.Connect(addr, inbox)
	follower, err := raft.NewRaft(config, new(raft.MockFSM), log, log, raft.NewInmemSnapshotStore(), inbox)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, follower.Shutdown().Error()) })

	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	// A previous entry of 0 is what the transport passes on for one that is applied.
	accepts := func(term, previous, first, last uint64) bool {
		request := raft.AppendEntriesRequest{RPCHeader: header, Term: term, PrevLogEntry: previous, PrevLogTerm: term}
		for index := first; index <= last; index++ {
			request.Entries = append(request.Entries, &raft.Log{Index: index, Term: term, Data: []byte("entry")})
		}
		var response raft.AppendEntriesResponse
		require.NoError(t, leader.AppendEntries("follower", addr, &request, &response))
		return response.Success
	}
	require.True(t, accepts(1, 0, 1, 20), "the old leader's entries, which are never committed")

	const noEntries = "\x90" // in MessagePack, for raft.MockFSM
	var installed raft.InstallSnapshotResponse
	require.NoError(t, leader.InstallSnapshot("follower", addr, &raft.InstallSnapshotRequest{
		RPCHeader: header, SnapshotVersion: raft.SnapshotVersionMax, Term: 2, LastLogIndex: 10, LastLogTerm: 2,
		Size: int64(len(noEntries)), Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}, &installed, strings.NewReader(noEntries)))
	require.True(t, installed.Success)

	for _, previous := range []uint64{11, 12, 20} {
		assert.False(t, accepts(2, previous, previous+1, previous+1), "a gap up to %d", previous)
	}
	require.True(t, accepts(2, 0, 11, 12))
	assert.EqualValues(t, 12, follower.LastIndex())
	assert.True(t, accepts(2, 12, 13, 13))
	var entry raft.Log
	require.NoError(t, log.GetLog(11, &entry))
	assert.Equal(t, raft.Log{Index: 11, Term: 2, Data: []byte("entry")}, entry)
}

func TestAMachineThatMissesAnEntryCannotLeadUntilItIsRestored(t *testing.T) {
	node := &Node{config: Config{Logger: slog.New(slog.DiscardHandler)}}
	r := &replica{
		group: &group{node: node, shard: &Shard{engine: engine.New(engine.Options{})}},
		logs:  raft.NewInmemStore(), snapshots: raft.NewInmemSnapshotStore(),
	}
	r.machine = newMachine(r)

	assert.NotNil(t, r.machine.Apply(&raft.Log{Index: 1, Term: 1}))
	assert.Nil(t, r.machine.becomeLeader(2))

	const emptySnapshotAtFive = "\x00\x05"
	require.NoError(t, r.machine.Restore(io.NopCloser(strings.NewReader(emptySnapshotAtFive))))
	assert.False(t, r.machine.stale)
	assert.EqualValues(t, 5, r.loaded())
}
