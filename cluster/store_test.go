package cluster

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/internal/logstore"
	"rlserver/internal/datadir"
)

func TestEntriesThatNoReplyWillCoverAreSyncedAtOnce(t *testing.T) {
	open := func(files vfs.FS) *logstore.Log {
		dir, err := datadir.Claim(files, "node", kind, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		s, err := openStore(dir)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, s.Close()) })
		return s.Log(0)
	}
	files, alone := vfs.NewCrashableMem(), false
	log := replicaLog{open(files), func() bool { return alone }}
	durable := func() uint64 {
		last, err := open(files.CrashClone(vfs.CrashCloneCfg{})).LastIndex()
		require.NoError(t, err)
		return last
	}

	require.NoError(t, log.StoreLog(&raft.Log{Index: 1}))
	assert.Zero(t, durable(), "an ordinary entry")
	_, err := replicaSnapshots{raft.NewInmemSnapshotStore(), log.Log}.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 0, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 1, durable(), "an entry in a snapshot")
	require.NoError(t, log.StoreLog(&raft.Log{Index: 2, Type: raft.LogConfiguration}))
	assert.EqualValues(t, 2, durable(), "a configuration")
	alone = true
	require.NoError(t, log.StoreLog(&raft.Log{Index: 3}))
	assert.EqualValues(t, 3, durable(), "an entry of a group with one voter")
}
