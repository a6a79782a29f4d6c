package rules

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

// A fixture is a file of rules that is polled only when the test says so. It is
// laid out as Kubernetes mounts a ConfigMap: a link through a link to a directory.
type fixture struct {
	*File
	t      *testing.T
	dir    string
	engine *engine.Engine
	log    strings.Builder
}

func allowing(n int) string { return fmt.Sprintf("[rules]\n'*' = 'sliding %d 1m'\n", n) }

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: t.TempDir(), engine: engine.New(engine.Options{Clock: new(enginetest.Clock)})}
	t.Cleanup(f.engine.Close)
	f.swapConfigMap("first", allowing(2))
	require.NoError(t, os.Symlink("..data/rules.toml", f.in("rules.toml")))
	var err error
	f.File, err = Open(f.in("rules.toml"))
	require.NoError(t, err)
	return f
}

func (f *fixture) in(name string) string { return filepath.Join(f.dir, name) }

// write gives every file one time of change, so that nothing is noticed thanks to that alone.
func (f *fixture) write(name, text string) {
	require.NoError(f.t, os.WriteFile(f.in(name), []byte(text), 0o600))
	require.NoError(f.t, os.Chtimes(f.in(name), enginetest.Start, enginetest.Start))
}

func (f *fixture) swapConfigMap(version, text string) {
	require.NoError(f.t, os.Mkdir(f.in(version), 0o700))
	f.write(version+"/rules.toml", text)
	require.NoError(f.t, os.Symlink(version, f.in("..data_tmp")))
	require.NoError(f.t, os.Rename(f.in("..data_tmp"), f.in("..data")))
}

func (f *fixture) polls(n int) {
	for range n {
		f.Poll(slog.New(slog.NewTextHandler(&f.log, nil)))
	}
}

func (f *fixture) check() (d limit.Decision) {
	require.NoError(f.t, f.engine.Use("key", func(tx *engine.Tx, k engine.Key) error {
		rule := f.Rules().Match(k.Name())
		defer rule.Count(tx, &d)
		return tx.Decide(k, &limit.Request{Limit: rule.Limits[0], Cost: 1}, &d)
	}))
	return d
}

func TestAChangedFileIsReloadedWithItsCountsKept(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"rewritten": func(f *fixture) {
			f.write("rules.toml", allowing(5))
			require.NoError(f.t, os.Chtimes(f.path, time.Time{}, enginetest.Start.Add(time.Second)))
		},
		"renamed over": func(f *fixture) {
			f.write("new", allowing(5))
			require.NoError(f.t, os.Rename(f.in("new"), f.path))
		},
		"moved away and written anew": func(f *fixture) {
			require.NoError(f.t, os.Rename(f.path, f.in("rules.toml~")))
			f.polls(1)
			f.write("rules.toml", allowing(5))
		},
		"swapped as a ConfigMap": func(f *fixture) { f.swapConfigMap("second", allowing(5)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.polls(3)
			assert.Equal(t, []bool{true, true, false}, []bool{f.check().Allowed, f.check().Allowed, f.check().Allowed})
			change(f)
			f.polls(5)
			d := f.check()
			assert.Equal(t, []int64{5, 2}, []int64{d.Limit, d.Remaining})
			assert.Equal(t, engine.Outcomes{Admitted: 3, Refused: 1}, f.Rules().All()[0].Outcomes())
			assert.Equal(t, 1, strings.Count(f.log.String(), "\n"), f.log.String())
		})
	}
}

func TestABadFileLeavesTheOldRulesInForce(t *testing.T) {
	const gone = "no file at all"
	for text, want := range map[string]string{
		"":                            "line 1: there are no rules",
		"[rules]\n":                   "line 1: there are no rules",
		"[rules]\n'*' = 'sliding 9 1": "line 2: ",
		"[rules]\n'*' = 'sliding 9'":  "a limit and a window are required",
		gone:                          "no such file",
	} {
		f := newFixture(t)
		if f.write("rules.toml", text); text == gone {
			require.NoError(t, os.Remove(f.path))
		}
		f.polls(5)
		assert.Equal(t, int64(2), f.check().Limit, text)
		assert.ErrorContains(t, f.Err(), want)
		assert.Equal(t, 1, strings.Count(f.log.String(), want), "it is logged once: %s", &f.log)

		f.write("rules.toml", allowing(50))
		f.polls(2)
		assert.Equal(t, int64(48), f.check().Remaining, text)
		assert.NoError(t, f.Err())
	}
}

func TestAFileThatIsStillGrowingIsNotRead(t *testing.T) {
	f, text := newFixture(t), allowing(5)
	for i := range 5 {
		text += fmt.Sprintf("k%d = 'unlimited'\n", i)
		f.write("rules.toml", text)
		f.polls(1)
		assert.Len(t, f.Rules().All(), 1)
	}
	f.polls(1)
	assert.Len(t, f.Rules().All(), 6)
}

func TestAFailedAttemptIsNotCountedForItsRule(t *testing.T) {
	f := newFixture(t)
	tx := f.engine.NewTx()
	require.NoError(t, tx.Attempt(engine.AllLocks, func() bool {
		for range 3 {
			f.Rules().All()[0].Count(tx, new(limit.Decision))
		}
		return false
	}))
	assert.Zero(t, f.Rules().All()[0].Outcomes())
}
