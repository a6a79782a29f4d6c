package persist

import (
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/datadir"
)

func TestOpeningMarksADirectoryAsOfThisFormat(t *testing.T) {
	dir, clock := t.TempDir(), new(enginetest.Clock)
	open(t, vfs.Default, dir, clock).close()
	edit(t, dir, func(db *pebble.DB) error { return db.Set([]byte(datadir.FormatKey), []byte("rlserver 1"), nil) })
	open(t, vfs.Default, dir, clock).close()

	older := kind
	older.Format = 1
	claimed, err := datadir.Claim(vfs.Default, dir, older, quiet)
	require.NoError(t, err)
	defer claimed.Close()
	assert.ErrorContains(t, claimed.Read(func(*pebble.DB) error { return nil }), "is in format 2, and this rlserver knows up to 1")
}

func TestABackupCopiedIntoAnOlderOneIsNotPassedOver(t *testing.T) {
	live, safe, clock := t.TempDir(), t.TempDir(), new(enginetest.Clock)
	f := open(t, vfs.Default, live, clock)
	for _, to := range []string{safe, safe + "/backup"} { // where cp -r puts it the first time, and the second
		f.charge("saved", hourly, 5)
		done, err := f.Save()
		require.NoError(t, err)
		require.NoError(t, <-done)
		require.NoError(t, os.CopyFS(to, os.DirFS(live+"/backup")))
	}
	f.close()

	_, err := tryOpen(t, vfs.Default, safe, clock)
	require.ErrorContains(t, err, "holds a backup that is newer than its data: start on "+safe+"/backup")
	assert.Equal(t, int64(10), open(t, vfs.Default, safe+"/backup", clock).left("saved"))
	assert.Equal(t, int64(10), open(t, vfs.Default, live, clock).left("saved"), "a directory's own backup is never newer")
}

func TestABelievedClockOutlastsARestartWithNoOtherChange(t *testing.T) {
	disk, clock := vfs.NewMem(), new(enginetest.Clock)
	f := open(t, disk, "/dir", clock)
	f.charge("key", hourly, 5)
	clock.StepWall(-40 * 24 * time.Hour)
	clock.Advance(engine.DoubtFor)
	f.close()

	f = open(t, disk, "/dir", clock.Rebooted())
	assert.Zero(t, f.engine.ClockDoubt())
	assert.Equal(t, clock.Wall().Add(time.Hour-engine.DoubtFor).UnixMilli(), f.charge("key", hourly, 0).ResetAtMs)
}
