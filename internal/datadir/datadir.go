// Package datadir owns the directory of --dir: its lock, and the Pebble database in
// it. That database has a format version, and waits for a full or failing disk to
// recover. A single server and a cluster node both use it, for different rows.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	lockFile = "LOCK"
	// NewSuffix marks a database or backup that is being created. It is renamed once
	// it is complete, so a crash never leaves half of one.
	NewSuffix = ".new"
	// Backup is the subdirectory that SAVE writes. A server can be started on a copy of it.
	Backup = "backup"
)

// The names of the database of a single server, and of a node of a cluster.
const (
	OfSingle = "data"
	OfNode   = "raft"
)

// A Kind says whether a directory is a single server's or a cluster node's, and tunes Pebble for that.
type Kind struct {
	// Database is the name of the database in it, OfSingle or OfNode, and Format the version of its rows.
	Database string
	Format   int
	// MemTableBytes is how much Pebble gathers before it writes a table.
	MemTableBytes uint64
	// SyncsOften makes small syncs faster, at the price of more bytes written.
	SyncsOften bool
}

// A Dir is a directory that this process has to itself.
type Dir struct {
	Kind
	FS     vfs.FS
	Logger *slog.Logger
	Health *Health

	path string
	lock io.Closer

	reserving sync.Mutex
	reserved  bool
}

// Claim locks a directory, unless it is someone else's. If it is missing or empty,
// it gets an empty database.
func Claim(files vfs.FS, path string, kind Kind, logger *slog.Logger) (*Dir, error) {
	d := &Dir{Kind: kind, FS: files, Logger: logger, Health: newHealth(logger), path: path}
	if err := files.MkdirAll(path, 0o700); err != nil { // keys identify people
		return nil, fmt.Errorf("cannot create %s: %w", path, err)
	}
	err := d.checkNames()
	if err != nil {
		return nil, err
	}
	switch d.lock, err = files.Lock(d.Path(lockFile)); {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOSPC):
		return nil, fmt.Errorf("cannot write to %s: %w", path, err)
	case err != nil:
		return nil, fmt.Errorf("%s is in use: stop the rlserver that has it, or choose another directory (%w)", path, err)
	}
	if err := d.Health.UnlessFailing(d.createIfMissing); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close releases the directory's lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Path returns the path of something in the directory.
func (d *Dir) Path(names ...string) string {
	return d.FS.PathJoin(append([]string{d.path}, names...)...)
}

func (d *Dir) checkNames() error {
	names, err := d.FS.List(d.path)
	if err != nil {
		return err
	}
	if slices.Contains(names, d.Database) {
		return d.peek()
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == lockFile || name == d.Database+NewSuffix || name == "lost+found" || strings.HasPrefix(name, ".")
	})
	switch slices.Sort(names); {
	case len(names) == 0:
		return nil
	case len(names) == 1 && names[0] == Backup:
		return fmt.Errorf("%s has lost its %s, and has only a backup: restore that, or move it away", d.path, d.Database)
	case slices.Contains(names, OfNode):
		return fmt.Errorf("%s holds %q, as a node of a cluster does: start it with --cluster-addr, or choose an empty directory", d.path, OfNode)
	case slices.Contains(names, OfSingle):
		return fmt.Errorf("%s holds %q, as a single rlserver does: start it without --cluster-addr, or choose an empty directory", d.path, OfSingle)
	}
	return fmt.Errorf("%s holds %q, and no data of rlserver's: choose an empty directory", d.path, names[len(names)-1])
}

// Sync fsyncs the directory, so that the files created or renamed in it survive a crash.
func (d *Dir) Sync() error { return syncDir(d.FS, d.path) }

func syncDir(files vfs.FS, path string) error {
	dir, err := files.OpenDir(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil // a parent that may not be read was not written to either
	} else if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Damaged returns the error with which a server refuses to start on a faulty database.
func (d *Dir) Damaged(cause error) error {
	if errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("cannot read %s: %w", d.path, cause)
	}
	return fmt.Errorf("%s is damaged, or is not from this version of rlserver: %w. Restore a backup, or move it away to start with nothing",
		d.Path(d.Database), cause)
}
