// Package persist keeps an engine's keys in a directory, so that they outlast
// the process. docs/storage.md describes the format.
//
// Pebble holds the engine's change sets as a log, in rows of up to a few hundred KiB.
// A row for each key would be simpler, but costs more than a decision does, to
// write and to load. So Pebble provides the checksums, the atomic commits, the
// recovery and the checkpoints, and the engine says what changed.
package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"rlserver/engine"
	"rlserver/internal/datadir"
	"rlserver/internal/rewrite"
)

// Options configure a Store.
type Options struct {
	// Dir is created if it is missing.
	Dir string
	// Interval is the most that a crash can lose. With zero, WaitDurable makes every
	// reply wait for the disk.
	Interval time.Duration
	// Logger defaults to slog.Default, and FS to the system's.
	Logger *slog.Logger
	FS     vfs.FS
}

// A Store writes an engine's changes to disk. It is safe for concurrent use.
type Store struct {
	Options
	*Backups
	dir *datadir.Dir
	db  *pebble.DB

	// Only the goroutine that runs write uses these.
	feed          *engine.Feed
	schedule      *rewrite.Schedule
	nextRow       uint64
	rewrittenFrom uint64
	uncompacted   uint64 // the rows before this one are deleted, and still take space
	highWater     highWater

	wake, stop chan struct{}
	stopped    chan error
	compacting sync.Mutex

	mu          sync.Mutex
	synced      chan struct{} // closed once the next change set to start is on disk
	written     int64
	durableRows uint64
	durableAt   time.Time
}

// Open loads a directory into an empty engine that nothing is using yet, and from
// then on writes the engine's changes there. It refuses a directory that it
// cannot load in whole, and leaves that as it is.
func Open(ctx context.Context, e *engine.Engine, opts Options) (*Store, error) {
	opts.Logger, opts.FS = cmp.Or(opts.Logger, slog.Default()), cmp.Or(opts.FS, vfs.Default)
	s := &Store{
		Options: opts,
		wake:    make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan error, 1), synced: make(chan struct{}),
	}
	var err error
	if s.dir, err = datadir.Claim(opts.FS, opts.Dir, kind, opts.Logger); err != nil {
		return nil, err
	}
	if err := s.open(ctx, e); err != nil {
		return nil, errors.Join(err, s.dir.Close())
	}
	s.durableAt, s.Backups = time.Now(), newBackups(s.dir, s.checkpoint)
	go func() { s.stopped <- s.write() }()
	return s, nil
}

func (s *Store) open(ctx context.Context, e *engine.Engine) error {
	e.Follow()
	var log logExtent
	err := s.dir.Read(func(db *pebble.DB) (err error) {
		if log, err = s.load(ctx, db, e); err != nil && ctx.Err() == nil {
			return s.dir.Damaged(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	// "cp -r" of a backup onto an older copy puts the new backup inside the old one.
	if s.readHighWater(datadir.Backup) > log.end {
		return fmt.Errorf("%s holds a backup that is newer than its data: start on %s, or move that away to keep the older data",
			s.Dir, s.dir.Path(datadir.Backup))
	}
	s.feed, s.nextRow = e.Lead(), log.end
	s.schedule = rewrite.New(e, s.feed, log.bytes)
	if s.db, err = s.dir.Open(); err != nil {
		return err
	}
	// A crash may have left the first rows of a change set that was never finished.
	return s.dir.Health.UnlessFailing(func() error { return s.db.DeleteRange(firstKey(log.end), afterRows, pebble.Sync) })
}

// Status is how a Store is doing.
type Status struct {
	// Always is set if replies wait for the disk.
	Always bool
	// Lag is the age of the oldest change that may not be on disk.
	Lag time.Duration
	// Err is why nothing is being written, or nil.
	Err error
	// WrittenBytes is the size of all the change sets written.
	WrittenBytes int64

	BackupStatus
}

// Status never waits for a write.
func (s *Store) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Status{s.Interval == 0, time.Since(s.durableAt), s.Err(), s.written, s.BackupStatus()}
}

// Err returns why the disk is failing, or nil. It is cheap enough for every command.
func (s *Store) Err() error { return s.dir.Health.Err() }

// Close writes what is left, and releases the directory. Nothing may change the
// engine meanwhile. If ctx ends first, the last changes are lost, and the Store
// must be left to end with the process.
func (s *Store) Close(ctx context.Context) error {
	go func() {
		s.End() // a backup needs the writer
		close(s.stop)
	}()
	select {
	case err := <-s.stopped:
		return errors.Join(err, s.dir.Close())
	case <-ctx.Done():
		return fmt.Errorf("the changes of the last %v are not on disk: %w",
			s.Status().Lag.Round(time.Second), cmp.Or(s.Err(), ctx.Err()))
	}
}
