package cluster_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/persist"
)

// keysInBackup counts the keys of a single server that starts from a copy of the node's backup.
func (n *node) keysInBackup() int {
	t, e := n.f.t, engine.New(engine.Options{Clock: n.clock})
	defer e.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(n.dir, "backup"))))
	disk, err := persist.Open(t.Context(), e, persist.Options{Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, disk.Close(t.Context()))
	return e.NewTx().Stats().Keys()
}

func (f *fixture) setKeys(on *node, from, to, valueBytes int) {
	c, value := on.dial(), strings.Repeat("x", valueBytes)
	for i := from; i < to; i++ {
		f.write(c, "SET", fmt.Sprint("key", i), value)
	}
}

func TestSaveOnAFollowerThatIsBehindHasEveryAcknowledgedKey(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	leader, behind := f.leader(), f.follower()
	c := behind.dial()
	f.isolate(behind)
	f.setKeys(leader, 0, 20, 1<<20)
	f.eventually(func() bool { return behind.Ready() != nil }, "it does not notice")
	f.rejoin(behind)
	require.Equal(t, "+OK", c.Do("SAVE"))
	assert.Equal(t, 20, behind.keysInBackup())

	f.isolate(behind)
	f.setKeys(f.leader(), 20, 21, 1)
	assert.Regexp(t, "^-ERR the backup may be incomplete", c.Do("SAVE"), "a node that is cut off cannot say OK")
}

func TestTheLastSurvivorSavesItsWholeLogButNeverAWorseBackup(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	leader, survivor := f.leader(), f.follower()
	f.setKeys(leader, 0, 100, 1)
	require.Equal(t, "+OK", survivor.dial().Do("SAVE"))
	f.setKeys(leader, 100, 200, 1)
	f.eventually(func() bool { return survivor.service.Status().Keys.Keys() == 200 }, "it does not get the keys")
	for _, n := range f.nodes {
		n.kill()
	}
	survivor.start()
	c := survivor.dial()
	assert.Regexp(t, "^-ERR the backup may be incomplete: no leader answers", c.Do("SAVE"))
	assert.Equal(t, 200, survivor.keysInBackup())

	// As if the backup had been made from a log that went further than this one.
	position := filepath.Join(survivor.dir, "backup", "POSITION")
	text, err := os.ReadFile(position)
	require.NoError(t, err)
	later := strings.Replace(string(text), `"Index":`, `"Index":9`, 1)
	require.NoError(t, os.WriteFile(position, []byte(later), 0o600))
	assert.Regexp(t, "^-ERR .* nothing was saved", c.Do("SAVE"))
	text, err = os.ReadFile(position)
	require.NoError(t, err)
	assert.Equal(t, later, string(text))
}
