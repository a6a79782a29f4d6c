package cluster

import (
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/datadir"
)

func TestRaftHoldsOnlyTheOutlineOfALargeEntry(t *testing.T) {
	dir, err := datadir.Claim(vfs.NewMem(), "node", kind, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	s, err := openStore(dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	log, large := outlinedLog{replicaLog{s.Log(0), func() bool { return true }}}, make([]byte, maxInlineBytes+1)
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
	_, err = wholeEntry(log.Log, &outline)
	require.ErrorIs(t, err, raft.ErrLogNotFound)
	require.NoError(t, log.StoreLog(&raft.Log{Index: 3, Term: 2, Data: large}))
	_, err = wholeEntry(log.Log, &outline)
	require.ErrorContains(t, err, "replaced")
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
