package logstore

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/datadir"
)

func tryOpen(t *testing.T, files vfs.FS, format int) (*Store, error) {
	t.Helper()
	dir, err := datadir.Claim(files, "node", datadir.Kind{Database: datadir.OfNode, Format: format, MemTableBytes: 1 << 20, SyncsOften: true}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	s, err := Open(dir)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, s.Close()) })
	}
	return s, err
}

func open(t *testing.T, files vfs.FS) *Store {
	t.Helper()
	s, err := tryOpen(t, files, 2)
	require.NoError(t, err)
	return s
}

func afterPowerLoss(files *vfs.MemFS) *vfs.MemFS { return files.CrashClone(vfs.CrashCloneCfg{}) }

func contents(t *testing.T, l *Log) []raft.Log {
	t.Helper()
	entries := []raft.Log{}
	first, last := l.bounds()
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		require.NoError(t, l.GetLog(index, &entry))
		entries = append(entries, entry)
	}
	require.ErrorIs(t, l.GetLog(first-1, new(raft.Log)), raft.ErrLogNotFound)
	require.ErrorIs(t, l.GetLog(last+1, new(raft.Log)), raft.ErrLogNotFound)
	return entries
}

func TestLogsMatchAModelAndKeepWhatWasSynced(t *testing.T) {
	rng, files := rand.New(rand.NewPCG(1, 2)), vfs.NewCrashableMem()
	s, models := open(t, files), [][]raft.Log{{}, {}, {}}
	for step := range uint64(600) {
		group := rng.IntN(len(models))
		l, model := s.Log(byte(group)), models[group]
		switch action := rng.IntN(20); {
		case action < 14 || len(model) == 0:
			next := step + 1
			if len(model) > 0 {
				next = model[len(model)-1].Index + 1
			}
			for i := range rng.Uint64N(30) {
				entry := raft.Log{Index: next + i, Term: step, Data: fmt.Append(nil, step, i)}
				require.NoError(t, l.StoreLog(&entry))
				model = append(model, entry)
			}
		case action < 16:
			cut := rng.IntN(len(model))
			require.NoError(t, l.DeleteRange(model[0].Index, model[cut].Index))
			model = model[cut+1:]
		case action < 18:
			cut := rng.IntN(len(model))
			require.NoError(t, l.DeleteRange(model[cut].Index, model[len(model)-1].Index))
			model = model[:cut]
		case action < 19:
			l.Sync()
			require.Equal(t, model, contents(t, open(t, afterPowerLoss(files)).Log(byte(group))))
		default: // a term makes every group's entries durable
			require.NoError(t, l.SetUint64([]byte("term"), step))
			recovered := open(t, afterPowerLoss(files))
			for group, model := range models {
				require.Equal(t, model, contents(t, recovered.Log(byte(group))))
			}
		}
		models[group] = model
		require.Equal(t, model, contents(t, l), "step %d", step)
	}
}

func TestAppendingDoesNotSyncAndOneSyncServesAllGroups(t *testing.T) {
	files := vfs.NewCrashableMem()
	s := open(t, files)
	for group := range byte(64) {
		require.NoError(t, s.Log(group).StoreLog(&raft.Log{Index: 1, Term: 1}))
	}
	assert.Empty(t, contents(t, open(t, afterPowerLoss(files)).Log(0)))
	s.Log(0).SyncThrough(1)
	assert.Len(t, contents(t, open(t, afterPowerLoss(files)).Log(63)), 1)
}

func TestALogMaySkipIndexes(t *testing.T) {
	l := open(t, vfs.NewMem()).Log(0)
	require.NoError(t, l.StoreLog(&raft.Log{Index: 1, Term: 1}))
	require.NoError(t, l.StoreLog(&raft.Log{Index: 5, Term: 2}))
	var entry raft.Log
	require.ErrorIs(t, l.GetLog(4, &entry), raft.ErrLogNotFound)
	require.NoError(t, l.GetLog(1, &entry))
	assert.EqualValues(t, 1, entry.Term)
}

func TestTheCacheIsBoundedForTheNode(t *testing.T) {
	s, data := open(t, vfs.NewMem()), make([]byte, maxCachedBytes/8)
	for group := range byte(12) {
		require.NoError(t, s.Log(group).StoreLog(&raft.Log{Index: 1, Term: 1, Data: data}))
	}
	s.Put([]byte("a"), nil)
	s.Put([]byte("b"), nil) // the syncer evicts between syncs
	s.mu.Lock()
	assert.Equal(t, maxCachedBytes, s.cachedBytes)
	s.mu.Unlock()
	for group := range byte(12) {
		assert.Len(t, contents(t, s.Log(group))[0].Data, len(data))
	}
}

func TestAnOlderFormatIsMarkedAsItOpens(t *testing.T) {
	files := vfs.NewCrashableMem()
	_, err := tryOpen(t, files, 1)
	require.NoError(t, err)
	files = afterPowerLoss(files)
	open(t, files)
	_, err = tryOpen(t, afterPowerLoss(files), 1)
	assert.ErrorContains(t, err, "is in format 2")
}

// The write-ahead log is overwritten in place, so a power loss may keep any of a sync's blocks.
func TestATornSyncLosesNoEarlierEntry(t *testing.T) {
	type crash struct {
		files  *vfs.MemFS
		synced uint64
	}
	var (
		mu      sync.Mutex
		crashes []crash
		synced  uint64
	)
	rng, files := rand.New(rand.NewPCG(3, 4)), vfs.NewCrashableMem()
	l := open(t, errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") && synced%4 == 1 {
			crashes = append(crashes, crash{files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rng}), synced})
		}
		return nil
	}))).Log(0)
	var model []raft.Log
	for index := uint64(1); index <= 120; index++ {
		model = append(model, raft.Log{Index: index, Data: bytes.Repeat([]byte{byte(index)}, 1+int(index*7919%20000))})
		require.NoError(t, l.StoreLog(&model[index-1]))
		l.Sync()
		mu.Lock()
		synced = index
		mu.Unlock()
	}

	mu.Lock()
	defer mu.Unlock()
	require.NotEmpty(t, crashes)
	for _, c := range crashes {
		recovered := contents(t, open(t, c.files).Log(0))
		require.GreaterOrEqual(t, uint64(len(recovered)), c.synced)
		require.Equal(t, model[:len(recovered)], recovered)
	}
}
