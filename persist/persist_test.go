package persist

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/datadir"
)

func TestARestartKeepsCountsAndTimePassesMeanwhile(t *testing.T) {
	disk, clock := vfs.NewMem(), new(enginetest.Clock)
	f := open(t, disk, "/a/b", clock)
	before := f.charge("hourly", hourly, 15)
	f.charge("brief", limit.Limit{Algorithm: limit.Fixed, Max: 1, Window: time.Minute}, 1)
	f.close()

	clock.Advance(time.Minute)
	f = open(t, disk, "/a/b", clock)
	assert.Equal(t, 1, f.keys())
	assert.Equal(t, before, f.charge("hourly", hourly, 0))
}

func TestAClockThatStepsBackAcrossARestart(t *testing.T) {
	disk, clock := vfs.NewMem(), new(enginetest.Clock)
	lim := limit.Limit{Algorithm: limit.Sliding, Max: 5, Window: 10 * time.Second}
	f := open(t, disk, "/dir", clock)
	f.charge("key", lim, 5)
	f.close()

	clock.StepWall(-time.Hour)
	f = open(t, disk, "/dir", clock)
	assert.Equal(t, int64(10_000), f.charge("key", lim, 1).RetryAfterMs)
	clock.Advance(10 * time.Second)
	assert.True(t, f.charge("key", lim, 1).Allowed)
}

// contents returns all that is in the files under dir.
func contents(t *testing.T, dir string) (all []byte) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // it may be a directory, or gone by now
		all = append(all, data...)
		return nil
	}))
	return all
}

func TestExpiredKeysLeaveTheDisk(t *testing.T) {
	dir, clock := t.TempDir(), new(enginetest.Clock)
	f := open(t, vfs.Default, dir, clock)
	day := limit.Limit{Algorithm: limit.Fixed, Max: 1, Window: 24 * time.Hour}
	gone := func(text string) func() bool {
		return func() bool {
			clock.Advance(100 * time.Millisecond)
			return f.WaitDurable() == nil && !bytes.Contains(contents(t, dir), []byte(text))
		}
	}
	for i := range 20_000 {
		f.charge(fmt.Sprint("brief:", i), limit.Limit{Algorithm: limit.Fixed, Max: 1, Window: time.Second}, 1)
		f.charge(fmt.Sprint("lasting:", i%1000), day, 1)
	}
	f.charge("straggler", hourly, 1)
	require.NoError(t, f.WaitDurable())
	require.False(t, gone("brief:")())

	clock.Advance(10 * time.Second)
	require.Eventually(t, gone("brief:"), patience, 10*time.Millisecond, "soon, when they are most of the log")
	clock.Advance(2 * time.Hour)
	require.Eventually(t, gone("straggler"), patience, 10*time.Millisecond, "and in the end, when they are not")
	assert.Less(t, len(contents(t, dir)), 100<<10)
	f.close()
	assert.Equal(t, 1000, open(t, vfs.Default, dir, clock).keys())
}

func TestAFailingDiskIsWaitedFor(t *testing.T) {
	for name, fails := range map[string]func(errorfs.Op) bool{
		"full":   func(op errorfs.Op) bool { return op.Kind.ReadOrWrite() == errorfs.OpIsWrite },
		"broken": func(op errorfs.Op) bool { return op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSync },
	} {
		t.Run(name, func(t *testing.T) {
			var failing atomic.Bool
			disk, clock := vfs.NewCrashableMem(), new(enginetest.Clock)
			f := open(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if failing.Load() && fails(op) {
					return syscall.ENOSPC
				}
				return nil
			})), "/dir", clock)

			failing.Store(true)
			f.charge("key", hourly, 1)
			require.ErrorIs(t, f.WaitDurable(), syscall.ENOSPC)
			require.ErrorIs(t, f.Status().Err, syscall.ENOSPC)
			f.charge("key", hourly, 2)
			saved, err := f.Save()
			require.NoError(t, err)
			require.ErrorIs(t, <-saved, syscall.ENOSPC)

			failing.Store(false)
			require.Eventually(t, func() bool { return f.WaitDurable() == nil }, patience, time.Millisecond)
			assert.Equal(t, int64(17), open(t, disk.CrashClone(vfs.CrashCloneCfg{}), "/dir", clock).left("key"))

			failing.Store(true)
			require.Eventually(t, func() bool { return f.charge("key", hourly, 1).Limit > 0 && f.WaitDurable() != nil }, patience, time.Millisecond)
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			assert.ErrorContains(t, f.Close(ended), "are not on disk")
			f.closed = true
			failing.Store(false)
		})
	}
}

func TestABackupIsADirectoryOfItsOwn(t *testing.T) {
	dir, restored, clock := t.TempDir(), t.TempDir(), new(enginetest.Clock)
	f := open(t, vfs.Default, dir, clock)
	for range 2 {
		f.charge("key", hourly, 1)
		saved, err := f.Save()
		require.NoError(t, err)
		require.NoError(t, <-saved)
	}
	f.charge("key", hourly, 5)
	require.NoError(t, f.WaitDurable())
	require.NoError(t, os.CopyFS(restored, os.DirFS(filepath.Join(dir, datadir.Backup))))
	assert.Equal(t, int64(18), open(t, vfs.Default, restored, clock).left("key"))

	files, err := filepath.Glob(filepath.Join(dir, datadir.Backup, kind.Database, "*"))
	require.NoError(t, err)
	for _, file := range files {
		partial := t.TempDir()
		require.NoError(t, os.CopyFS(partial, os.DirFS(filepath.Join(dir, datadir.Backup))))
		require.NoError(t, os.Truncate(filepath.Join(partial, kind.Database, filepath.Base(file)), 5))
		if opened, err := tryOpen(t, vfs.Default, partial, clock); err == nil {
			assert.Equal(t, int64(18), opened.left("key"), "with %s cut short, it is whole or refused", file)
		}
	}
}

func TestAValueOfManyRows(t *testing.T) {
	disk, clock, keys := vfs.NewMem(), new(enginetest.Clock), []engine.Key{numbered(1), numbered(2)}
	f := open(t, disk, "/dir", clock)
	f.setAll(keys, 7, 999_999)
	f.close()
	assert.Equal(t, []int{7, 7}, open(t, disk, "/dir", clock).getAll(keys))
}

func TestRefusesWhatItCannotLoadInWhole(t *testing.T) {
	each := func(t *testing.T, dir, pattern string, spoil func(string) error) {
		t.Helper()
		paths, err := filepath.Glob(filepath.Join(dir, kind.Database, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			require.NoError(t, spoil(path))
		}
	}
	flip := func(path string) error {
		data, _ := os.ReadFile(path)
		data[len(data)/4] ^= 0xff
		return os.WriteFile(path, data, 0o600)
	}
	halve := func(path string) error {
		data, _ := os.ReadFile(path)
		return os.Truncate(path, int64(len(data)/2))
	}

	// What is damaged is the copy of a running server, with rows in tables and in its write-ahead log.
	source, clock := t.TempDir(), new(enginetest.Clock)
	for run := range 2 {
		f := open(t, vfs.Default, source, clock)
		for i := range 2000 {
			if f.charge(fmt.Sprint(run, i), hourly, 1); i%500 == 499 {
				require.NoError(t, f.WaitDurable())
			}
		}
		if run == 0 {
			f.close()
		} else {
			require.Eventually(t, func() bool { return f.WaitDurable() == nil && f.readHighWater("") == 9 }, patience, 10*time.Millisecond)
		}
	}

	for name, c := range map[string]struct {
		spoil func(t *testing.T, dir string)
		want  string
	}{
		"a damaged table":  {func(t *testing.T, dir string) { each(t, dir, "*.sst", flip) }, "is damaged"},
		"a short table":    {func(t *testing.T, dir string) { each(t, dir, "*.sst", halve) }, "is damaged"},
		"a missing table":  {func(t *testing.T, dir string) { each(t, dir, "*.sst", os.Remove) }, "is damaged"},
		"a damaged log":    {func(t *testing.T, dir string) { each(t, dir, "*.log", flip) }, "is damaged"},
		"a short log":      {func(t *testing.T, dir string) { each(t, dir, "*.log", halve) }, "is damaged"},
		"a missing log":    {func(t *testing.T, dir string) { each(t, dir, "*.log", os.Remove) }, "is damaged"},
		"no manifest":      {func(t *testing.T, dir string) { each(t, dir, "MANIFEST*", os.Remove) }, "is damaged"},
		"a short manifest": {func(t *testing.T, dir string) { each(t, dir, "MANIFEST*", halve) }, "is damaged"},
		"no markers":       {func(t *testing.T, dir string) { each(t, dir, "marker*", os.Remove) }, "is damaged"},
		"nothing in data":  {func(t *testing.T, dir string) { each(t, dir, "*", os.Remove) }, "is damaged"},
		"a missing row": {func(t *testing.T, dir string) {
			edit(t, dir, func(db *pebble.DB) error { return db.Delete(rowKey(2, endsChangeSet), nil) })
		}, "row 2 is missing"},
		"a malformed row": {func(t *testing.T, dir string) {
			edit(t, dir, func(db *pebble.DB) error { return db.Set(rowKey(2, endsChangeSet), []byte{99}, nil) })
		}, "in row 2"},
		"a newer format": {func(t *testing.T, dir string) {
			edit(t, dir, func(db *pebble.DB) error { return db.Set([]byte(datadir.FormatKey), []byte("rlserver 3"), nil) })
		}, "is in format 3"},
		"another's Pebble": {func(t *testing.T, dir string) {
			edit(t, dir, func(db *pebble.DB) error { return db.Delete([]byte(datadir.FormatKey), nil) })
		}, "another program"},
		"another's files": {func(t *testing.T, dir string) { require.NoError(t, os.Rename(dir+"/data", dir+"/dump.rdb")) }, `holds "dump.rdb"`},
		"a node's":        {func(t *testing.T, dir string) { require.NoError(t, os.Rename(dir+"/data", dir+"/raft")) }, "with --cluster-addr"},
		"only a backup":   {func(t *testing.T, dir string) { require.NoError(t, os.Rename(dir+"/data", dir+"/backup")) }, "has lost its data"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
			c.spoil(t, dir)
			before := contents(t, dir)
			_, err := tryOpen(t, vfs.Default, dir, clock)
			assert.ErrorContains(t, err, c.want)
			assert.True(t, bytes.Equal(before, contents(t, dir)), "it is left as it was")
		})
	}

	t.Run("one that's in use", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
		first := open(t, vfs.Default, dir, clock)
		_, err := tryOpen(t, vfs.Default, dir, clock)
		assert.ErrorContains(t, err, "is in use")
		first.close()
		assert.Equal(t, 4000, open(t, vfs.Default, dir, clock).keys())
	})
}
