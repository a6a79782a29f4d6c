// Package reload keeps what is read from files up to date while the process runs:
// rules, users, certificates and secrets. Files are read again once they have
// changed and then stood still. If they are bad, the last good version stays in force.
package reload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pollEvery = 250 * time.Millisecond
	// maxReads is how often one load reads files that change while it reads them.
	maxReads = 3
)

var errChanging = errors.New("the files kept changing while they were read")

// A Source says how to read a T from files, and how to put it in force.
type Source[T any] struct {
	// Kind names the files in logs and metrics, such as "rules" or "tls".
	Kind string
	// Paths lists the files. They are loaded together, when any of them changes.
	Paths Paths
	// Read parses the files that Paths listed. It must have no other effect,
	// because its result is dropped if they change meanwhile.
	Read func(paths []string) (T, error)
	// Apply puts a good version in force, and logs that it did. Calls never overlap.
	Apply func(value T, logger *slog.Logger)
}

// A Watcher reloads one Source. It is safe for concurrent use.
type Watcher struct {
	kind  string
	paths Paths
	read  func(paths []string) (apply func(*slog.Logger), err error)
	err   atomic.Pointer[error]

	mu             sync.Mutex // held for a whole poll or load
	loaded, polled snapshot   // the files as they were last read, and at the last poll
}

// Open reads the source, which has to be good, and applies it with nothing logged.
func Open[T any](source Source[T]) (*Watcher, error) {
	w := &Watcher{kind: source.Kind, paths: source.Paths}
	w.read = func(paths []string) (func(*slog.Logger), error) {
		value, err := source.Read(paths)
		return func(logger *slog.Logger) { source.Apply(value, logger) }, err
	}
	if err := w.load(slog.New(slog.DiscardHandler)); err != nil {
		return nil, err
	}
	return w, nil
}

// Err returns why the last load failed, or nil if it succeeded.
func (w *Watcher) Err() error { return *w.err.Load() }

// Reload reads the files now, changed or not. It logs and returns what is wrong with them.
func (w *Watcher) Reload(logger *slog.Logger) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.load(logger)
	w.logFailure(err, logger)
	return err
}

// Watch reloads the files when they have changed and then stood still for a
// moment, and at each signal, until ctx ends.
//
// It polls. Notifications come for a name or an inode, and so miss a symbolic link
// that is swapped further up, as Kubernetes does, and a change on a network disk.
func (w *Watcher) Watch(ctx context.Context, signals <-chan os.Signal, logger *slog.Logger) {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			_ = w.Reload(logger) // which has logged the error
		case <-tick.C:
			w.Poll(logger)
		}
	}
}

// Poll is one step of Watch. It reloads files that differ from those last read, and
// are as the previous poll found them.
func (w *Watcher) Poll(logger *slog.Logger) {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := w.polled
	w.polled = w.paths.snapshot()
	_, unreadable := errors.AsType[*fs.PathError](w.Err())
	switch {
	case !w.polled.equal(previous):
		// Somebody may still be writing.
	case !w.polled.equal(w.loaded):
		w.logFailure(w.load(logger), logger)
	case unreadable:
		// The cause may pass with no change to the file: too many open files, say.
		// It has been logged once, and is not again.
		_ = w.load(logger)
	}
}

// load puts the files in force, or notes and returns what is wrong with them.
func (w *Watcher) load(logger *slog.Logger) (err error) {
	defer func() { w.err.Store(&err) }()
	for range maxReads {
		before := w.paths.snapshot()
		if before.err != nil {
			w.loaded = before
			return before.err
		}
		apply, err := w.read(before.paths)
		if !before.equal(w.paths.snapshot()) {
			continue
		}
		w.loaded = before
		if err == nil {
			apply(logger)
		}
		return err
	}
	w.loaded = snapshot{err: errChanging} // so that Poll tries again
	return fmt.Errorf("%s: %w", w.kind, errChanging)
}

func (w *Watcher) logFailure(err error, logger *slog.Logger) {
	if err != nil {
		logger.Error("a file was not reloaded; the last good version stays in force", "kind", w.kind, "error", err)
	}
}
