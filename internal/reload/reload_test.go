package reload

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A fixture watches files whose texts, joined, are the value. The text "bad" is bad.
type fixture struct {
	*Watcher
	t          *testing.T
	dir        string
	value      atomic.Value
	log        strings.Builder
	afterReads func() error
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	return &fixture{t: t, dir: t.TempDir(), afterReads: func() error { return nil }}
}

func (f *fixture) in(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) write(name, text string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.in(name)), 0o700))
	require.NoError(f.t, os.WriteFile(f.in(name), []byte(text), 0o600))
}

func (f *fixture) open(kind string, paths Paths) {
	var err error
	f.Watcher, err = Open(Source[string]{Kind: kind, Paths: paths, Read: f.readAll, Apply: func(value string, logger *slog.Logger) {
		f.value.Store(value)
		logger.Info("applied")
	}})
	require.NoError(f.t, err)
}

func (f *fixture) readAll(paths []string) (string, error) {
	var texts []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		if texts = append(texts, string(text)); string(text) == "bad" {
			return "", errors.New("it is bad")
		}
	}
	return strings.Join(texts, " "), f.afterReads()
}

func (f *fixture) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&f.log, nil)) }

// after returns the value in force after some polls.
func (f *fixture) after(polls int) any {
	for range polls {
		f.Poll(f.logger())
	}
	return f.value.Load()
}

func TestFilesAreLoadedTogetherOnceAllStandStill(t *testing.T) {
	f := newFixture(t)
	f.write("cert", "a")
	f.write("key", "b")
	f.open("tls", Files(f.in("cert"), f.in("key")))
	assert.Equal(t, "a b", f.after(3))
	f.write("cert", "aa")
	assert.Equal(t, "a b", f.after(1))
	f.write("key", "bb")
	assert.Equal(t, "a b", f.after(1))
	assert.Equal(t, "aa bb", f.after(5))
	assert.Equal(t, 1, strings.Count(f.log.String(), "\n"), f.log.String())
}

func TestADirectoryIsReloadedWhenItsOwnFilesComeGoOrChange(t *testing.T) {
	f := newFixture(t)
	f.write("config/b.yaml", "b")
	f.open("envoy", Dir(f.in("config"), ".yaml", ".yml"))
	f.write("config/.b.yaml", "bad")
	f.write("config/b.yaml~", "bad")
	assert.Equal(t, "b", f.after(2))
	assert.Empty(t, f.log.String())

	f.write("config/A.YML", "a")
	assert.Equal(t, "a b", f.after(2))
	require.NoError(t, os.Remove(f.in("config/b.yaml")))
	assert.Equal(t, "a", f.after(2))
	require.NoError(t, os.RemoveAll(f.in("config")))
	assert.Equal(t, "a", f.after(4))
	assert.ErrorIs(t, f.Err(), fs.ErrNotExist)
	assert.Equal(t, 1, strings.Count(f.log.String(), "level=ERROR"), f.log.String())
	f.write("config/c.yaml", "c")
	assert.Equal(t, "c", f.after(2))
	assert.NoError(t, f.Err())
}

func TestAKubernetesVolumeIsReloadedWhenItsLinkMoves(t *testing.T) {
	f := newFixture(t)
	swap := func(version string) {
		f.write(".."+version+"/a.yaml", version)
		require.NoError(t, os.Chtimes(f.in(".."+version+"/a.yaml"), time.Time{}, time.Unix(1, 0)))
		require.NoError(t, os.Symlink(".."+version, f.in("..data_tmp")))
		require.NoError(t, os.Rename(f.in("..data_tmp"), f.in("..data")))
	}
	swap("1")
	require.NoError(t, os.Symlink("..data/a.yaml", f.in("a.yaml")))
	f.open("envoy", Dir(f.dir, ".yaml"))
	swap("2")
	assert.Equal(t, "2", f.after(2))
}

func TestReloadReturnsWhatIsWrongAndKeepsTheLastGoodVersion(t *testing.T) {
	f := newFixture(t)
	f.write("users", "a")
	f.open("acl", Files(f.in("users")))
	f.write("users", "bad")
	assert.EqualError(t, f.Reload(f.logger()), "it is bad")
	assert.Equal(t, "a", f.after(3))
	assert.Equal(t, 1, strings.Count(f.log.String(), `kind=acl error="it is bad"`), f.log.String())
	f.write("users", "b")
	assert.NoError(t, f.Reload(f.logger()))
	assert.Equal(t, "b", f.after(0))
}

func TestWhatWasReadWhileAFileChangedIsDropped(t *testing.T) {
	f := newFixture(t)
	f.write("users", "a")
	f.open("acl", Files(f.in("users")))
	text, writes := "b", 0
	f.afterReads = func() error {
		if writes++; writes <= maxReads {
			text += "b"
			f.write("users", text)
		}
		return nil
	}
	assert.ErrorIs(t, f.Reload(f.logger()), errChanging)
	assert.Equal(t, "a", f.after(0))
	assert.Equal(t, text, f.after(2))
}

func TestAFileThatCouldNotBeOpenedIsTriedAgain(t *testing.T) {
	f := newFixture(t)
	f.write("rules", "a")
	f.open("rules", Files(f.in("rules")))
	f.write("rules", "bb")
	f.afterReads = func() error { return &fs.PathError{Op: "open", Err: syscall.EMFILE} }
	assert.Equal(t, "a", f.after(4))
	f.afterReads = func() error { return nil }
	assert.Equal(t, "bb", f.after(1))
	assert.Equal(t, 1, strings.Count(f.log.String(), "level=ERROR"), f.log.String())
}

func TestEachWatcherOfAGroupGetsSIGHUP(t *testing.T) {
	group := NewGroup(t.Context(), slog.New(slog.DiscardHandler))
	var broken atomic.Bool // with no change to a file, so that polls notice nothing
	for _, kind := range []string{"acl", "tls"} {
		f := newFixture(t)
		f.write("file", "a")
		f.afterReads = func() error {
			if broken.Load() {
				return errors.New(kind)
			}
			return nil
		}
		f.open(kind, Files(f.in("file")))
		group.Watch(f.Watcher)
	}
	assert.Equal(t, map[string]error{"acl": nil, "tls": nil}, group.Errs())
	broken.Store(true)
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.EqualError(t, group.Errs()["acl"], "acl")
		assert.EqualError(t, group.Errs()["tls"], "tls")
	}, time.Minute, time.Millisecond)
}
