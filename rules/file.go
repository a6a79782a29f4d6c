package rules

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Read parses the file at path.
func Read(path string) (*Rules, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	rules, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

// A File is the rules that are in force: those of the last good version of a
// file, or in a cluster, of another node's file. It is safe for concurrent use.
type File struct {
	path  string
	state atomic.Pointer[fileState]
	// The file as it was last read, and at the last poll. They are Watch's, once it runs.
	loaded, polled fs.FileInfo

	changing  sync.Mutex // held to replace state
	following bool       // the rules in force are another node's; see Follow
}

type fileState struct {
	rules *Rules
	own   Version
	err   error
}

// Open reads the file at path, which has to be good.
func Open(path string) (*File, error) {
	f := &File{path: path}
	f.loaded = f.stat()
	rules, err := Read(path)
	if err != nil {
		return nil, err
	}
	f.state.Store(&fileState{rules: rules, own: rules.version})
	return f, nil
}

// Rules returns the rules in force. Only those of NoFile can be nil.
func (f *File) Rules() *Rules { return f.state.Load().rules }

// Err returns what is wrong with the file as it is now, or nil if it is good.
func (f *File) Err() error { return f.state.Load().err }

const pollEvery = 250 * time.Millisecond

// Watch reloads the file when it has changed and then stood still for a moment,
// and at each signal, until ctx ends.
//
// It polls. Notifications come for a name or an inode, and so miss a symbolic link
// that is swapped further up, as Kubernetes does, and a change on a network disk.
func (f *File) Watch(ctx context.Context, signals <-chan os.Signal, logger *slog.Logger) {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			f.reload(logger)
		case <-tick.C:
			f.poll(logger)
		}
	}
}

func (f *File) poll(logger *slog.Logger) {
	last := f.polled
	f.polled = f.stat()
	switch _, unread := errors.AsType[*fs.PathError](f.Err()); {
	case !same(f.polled, last):
	case !same(f.polled, f.loaded):
		f.reload(logger)
	case unread:
		// The cause may pass with no change to the file: too many open files, say.
		// It has been logged once, and is not again.
		_ = f.load(logger)
	}
}

// stat returns nil for a file that is not there.
func (f *File) stat() fs.FileInfo {
	info, _ := os.Stat(f.path) // Read reports the cause
	return info
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// reload logs what has changed, or what is wrong.
func (f *File) reload(logger *slog.Logger) {
	if err := f.load(logger); err != nil {
		logger.Error("the rules were not reloaded; the old ones stay in force", "error", err)
	}
}

// load puts the file in force, or notes and returns what is wrong with it. It passes
// over a file that is being written, which will be read when that is over.
func (f *File) load(logger *slog.Logger) error {
	before := f.stat()
	rules, err := Read(f.path)
	if !same(before, f.stat()) {
		return nil
	}
	f.changing.Lock()
	defer f.changing.Unlock()
	f.loaded = before
	old := f.state.Load()
	if err != nil {
		f.state.Store(&fileState{old.rules, old.own, err})
		return err
	}
	logger = logger.With("file", f.path, "rules", len(rules.list), "digest", rules.version.Digest)
	if f.following {
		f.state.Store(&fileState{rules: old.rules, own: rules.version})
		logger.Info("reloaded the rules file; another node's is in force")
		return nil
	}
	rules.inherit(old.rules)
	f.state.Store(&fileState{rules: rules, own: rules.version})
	logger.Info("reloaded the rules", rules.changesSince(old.rules)...)
	return nil
}
