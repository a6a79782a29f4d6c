package persist

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"rlserver/internal/datadir"
)

// ErrSaving is returned while another backup is being made.
var ErrSaving = errors.New("a backup is being made already")

// ErrUnconfirmed is wrapped by a Source whose backup is sound and worth keeping, but
// may lack acknowledged changes. The backup replaces the last, and Save still fails.
var ErrUnconfirmed = errors.New("the backup may be incomplete")

// Backups makes the backups of a directory, one at a time. Each takes the place of
// the last, and can be opened as a directory in its own right.
type Backups struct {
	dir  *datadir.Dir
	fill func(path string) error
	busy sync.Mutex

	mu     sync.Mutex
	status BackupStatus
}

// BackupStatus is how the backups of a directory are doing.
type BackupStatus struct {
	// SavedAt is when the last backup was finished, or else when the directory
	// was opened. SaveErr is why the last attempt failed.
	SavedAt time.Time
	SaveErr error
	Saving  bool
}

func newBackups(dir *datadir.Dir, fill func(path string) error) *Backups {
	return &Backups{dir: dir, fill: fill, status: BackupStatus{SavedAt: time.Now()}}
}

// A Source hands emit the change sets of a backup, in order. It may add files of its
// own to dir, where the backup is being made.
type Source func(dir string, emit func(changeSet []byte) error) error

// BackupsOf is for a cluster node's directory, whose change sets are in a Raft log.
// Its backups are in a single server's format.
func BackupsOf(dir *datadir.Dir, source Source) *Backups {
	return newBackups(dir, func(path string) error {
		made, err := datadir.Claim(dir.FS, path, kind, dir.Logger)
		if err != nil {
			return err
		}
		defer made.Close()
		db, err := made.Open()
		if err != nil {
			return err
		}
		// If the disk fills up, UnlessFailing abandons the write, so that source can return and free its locks.
		var row uint64
		err = source(path, func(changeSet []byte) error {
			batch := db.NewBatch()
			for ; len(changeSet) > rowBytes; changeSet, row = changeSet[rowBytes:], row+1 {
				_ = batch.Set(rowKey(row, endsNothing), changeSet[:rowBytes], nil) // only an indexed batch can fail
			}
			_ = batch.Set(rowKey(row, endsChangeSet), changeSet, nil)
			row++
			return made.Health.UnlessFailing(func() error { return errors.Join(batch.Commit(pebble.NoSync), batch.Close()) })
		})
		if failure := made.Health.Err(); failure != nil {
			return fmt.Errorf("cannot write to the disk: %w", failure)
		}
		return cmp.Or(made.Health.UnlessFailing(func() error { return errors.Join(db.Flush(), db.Close()) }), err)
	})
}

// checkpoint makes a backup of hard links to the database's files. So it takes little
// time or space, and protects nothing until it is copied elsewhere.
func (s *Store) checkpoint(path string) error {
	if err := s.WaitDurable(); err != nil {
		return fmt.Errorf("the disk is failing: %w", err)
	}
	s.mu.Lock()
	rows := s.durableRows
	s.mu.Unlock()
	// Flushed tables and a high-water mark let Open detect an incomplete copy of the backup.
	if err := s.dir.Health.UnlessFailing(s.db.Flush); err != nil {
		return err
	}
	if err := s.db.Checkpoint(s.FS.PathJoin(path, kind.Database), pebble.WithFlushedWAL()); err != nil {
		return err
	}
	file, err := s.FS.Create(s.FS.PathJoin(path, kind.Database, highWaterFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(writeHighWater(file, rows), file.Sync(), file.Close())
}

// Save starts a backup of all that has changed so far, and sends the outcome when it is done.
func (b *Backups) Save() (<-chan error, error) {
	if !b.busy.TryLock() {
		return nil, ErrSaving
	}
	b.mu.Lock()
	b.status.Saving = true
	b.mu.Unlock()

	done := make(chan error, 1)
	go func() {
		err := b.replace()
		b.mu.Lock()
		if b.status.Saving, b.status.SaveErr = false, err; err == nil {
			b.status.SavedAt = time.Now()
			b.dir.Logger.Info("made a backup", "dir", b.dir.Path(datadir.Backup))
		} else {
			b.dir.Logger.Error("cannot make a complete backup", "error", err)
		}
		b.mu.Unlock()
		b.busy.Unlock()
		done <- err
	}()
	return done, nil
}

// BackupStatus never waits for a backup.
func (b *Backups) BackupStatus() BackupStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

// End waits for a backup that is under way, and refuses any more.
func (b *Backups) End() { b.busy.Lock() }

func (b *Backups) replace() error {
	files, current := b.dir.FS, b.dir.Path(datadir.Backup)
	made, old := current+datadir.NewSuffix, current+".old"
	if err := errors.Join(files.RemoveAll(made), files.MkdirAll(made, 0o700)); err != nil {
		return err
	}
	errFill := b.fill(made)
	if errFill != nil && !errors.Is(errFill, ErrUnconfirmed) {
		return errors.Join(errFill, files.RemoveAll(made))
	}
	if _, err := files.Stat(current); !errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(files.RemoveAll(old), files.Rename(current, old)); err != nil {
			return err
		}
	}
	if err := files.Rename(made, current); err != nil {
		return err
	}
	return cmp.Or(errors.Join(b.dir.Sync(), files.RemoveAll(old)), errFill)
}
