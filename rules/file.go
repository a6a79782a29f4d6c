package rules

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"rlserver/internal/reload"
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
	*reload.Watcher // nil for NoFile
	path            string
	state           atomic.Pointer[fileState]

	changing  sync.Mutex // held to replace state
	following bool       // the rules in force are another node's; see Follow
}

type fileState struct {
	rules *Rules
	own   Version
}

// Open reads the file at path, which has to be good.
func Open(path string) (f *File, err error) {
	f = NoFile()
	f.path = path
	f.Watcher, err = reload.Open(reload.Source[*Rules]{
		Kind:  "rules",
		Paths: reload.Files(path),
		Read:  func([]string) (*Rules, error) { return Read(path) },
		Apply: f.apply,
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Rules returns the rules in force. Only those of NoFile can be nil.
func (f *File) Rules() *Rules { return f.state.Load().rules }

// Err returns what is wrong with the file as it is now, or nil if it is good or there is none.
func (f *File) Err() error {
	if f.Watcher == nil {
		return nil
	}
	return f.Watcher.Err()
}

// apply takes in a good version of this node's file.
func (f *File) apply(rules *Rules, logger *slog.Logger) {
	f.changing.Lock()
	defer f.changing.Unlock()
	old := f.Rules()
	logger = logger.With("file", f.path, "rules", len(rules.list), "digest", rules.version.Digest)
	switch {
	case old == nil:
		f.state.Store(&fileState{rules: rules, own: rules.version})
	case f.following:
		f.state.Store(&fileState{rules: old, own: rules.version})
		logger.Info("reloaded the rules file; another node's is in force")
	default:
		rules.inherit(old)
		f.state.Store(&fileState{rules: rules, own: rules.version})
		logger.Info("reloaded the rules", rules.changesSince(old)...)
	}
}
