package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// The first row of a database says what it is: "rlserver 2".
const (
	FormatKey  = "format"
	formatName = "rlserver "
)

func (d *Dir) createIfMissing() error {
	if _, err := d.FS.Stat(d.Path(d.Database)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	made := d.Path(d.Database + NewSuffix)
	if err := errors.Join(d.FS.RemoveAll(made), d.FS.MkdirAll(made, 0o700)); err != nil {
		return fmt.Errorf("cannot write to %s: %w", d.path, err)
	}
	db, err := d.open(made, false)
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", d.path, err)
	}
	if err := errors.Join(d.markFormat(db), db.Flush(), db.Close()); err != nil {
		return err
	}
	if err := d.FS.Rename(made, d.Path(d.Database)); err != nil {
		return err
	}
	return errors.Join(d.Sync(), syncDir(d.FS, d.FS.PathDir(d.Path())))
}

func (d *Dir) markFormat(db *pebble.DB) error {
	return db.Set([]byte(FormatKey), []byte(formatName+strconv.Itoa(d.Format)), pebble.Sync)
}

// peek fails unless there is a Pebble database, of whatever program. It needs no lock.
func (d *Dir) peek() error {
	found, err := pebble.Peek(d.Path(d.Database), d.FS)
	if err == nil && !found.Exists {
		err = errors.New("it has no list of its files")
	}
	if err != nil {
		return d.Damaged(err)
	}
	return nil
}

// Read calls read with the database, if it is whole and of a known format. It
// writes nothing, so a directory that is refused stays as it was.
func (d *Dir) Read(read func(*pebble.DB) error) error {
	db, err := d.open(d.Path(d.Database), true)
	if err != nil {
		return d.Damaged(err)
	}
	defer db.Close()
	if err := d.checkFormat(db); err != nil {
		return err
	}
	return read(db)
}

func (d *Dir) checkFormat(db *pebble.DB) error {
	value, closer, err := db.Get([]byte(FormatKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return fmt.Errorf("%s is a database of another program: choose an empty directory", d.Path(d.Database))
	} else if err != nil {
		return d.Damaged(err)
	}
	defer closer.Close()
	switch version, err := strconv.Atoi(strings.TrimPrefix(string(value), formatName)); {
	case err != nil || version < 1:
		return d.Damaged(fmt.Errorf("its format is %q", value))
	case version > d.Format:
		return fmt.Errorf("%s is in format %d, and this rlserver knows up to %d: run the newer one that wrote it", d.path, version, d.Format)
	}
	return nil
}

// Open opens the database for writing, after Read has accepted it, and marks it as
// of this format, so that an older build refuses what is written next. From then on
// a write to it never fails; it waits, and Health says why.
func (d *Dir) Open() (*pebble.DB, error) {
	d.releaseReserve()
	opened := make(chan *pebble.DB, 1)
	err := d.Health.UnlessFailing(func() error {
		db, err := d.open(d.Path(d.Database), false)
		if opened <- db; err != nil {
			return fmt.Errorf("cannot write to %s: %w", d.path, err)
		}
		return d.markFormat(db)
	})
	if err != nil {
		return nil, err
	}
	return <-opened, nil
}

// Commit writes a batch and closes it. It returns only when it has succeeded.
func (d *Dir) Commit(batch *pebble.Batch, sync bool) {
	defer d.Health.failAfter(stuckAfter, errStuck)()
	if err := errors.Join(batch.Commit(&pebble.WriteOptions{Sync: sync}), batch.Close()); err != nil {
		panic(fmt.Errorf("datadir: Pebble refused a batch: %w", err))
	}
}

// stuckAfter is how long a write may take before the disk counts as failing.
const stuckAfter = 5 * time.Second

var errStuck = fmt.Errorf("a write has taken over %v", stuckAfter)

func (d *Dir) open(path string, readOnly bool) (*pebble.DB, error) {
	opts := &pebble.Options{
		FS:       patientFS{FS: d.FS, dir: path, health: d.Health, zeroLogs: d.SyncsOften},
		Logger:   pebbleLogger{d.Logger},
		ReadOnly: readOnly,
		Cleaner:  thoroughCleaner{},
		// The oldest format in which Pebble can tell a damaged log from one that a crash cut short.
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		// Rows are read once, in order, so a cache would only take memory.
		CacheSize:    1 << 20,
		MemTableSize: d.MemTableBytes,
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { // by default this is fatal
				d.Logger.Error("a file is damaged", "path", info.Path, "error", info.Details)
			},
			BackgroundError: func(err error) {
				d.Logger.Error("cannot tidy the files", "error", err)
				time.Sleep(retryEvery) // Pebble tries again as soon as this returns
			},
		},
	}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return pebble.Open(path, opts)
}

// A thoroughCleaner deletes old write-ahead logs too. Pebble would recycle a few, with
// users' keys still in them, unless its cleaner has ArchiveCleaner's marker method.
// This one embeds that a level deeper, so that DeleteCleaner's Clean is the one called.
type thoroughCleaner struct {
	pebble.DeleteCleaner
	archiving
}

type archiving struct{ pebble.ArchiveCleaner }

type pebbleLogger struct{ *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.Error("pebble", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return, or a write that failed would be reported as done. A
// failing disk does not get this far; see patientFS.
func (pebbleLogger) Fatalf(format string, args ...any) {
	panic(fmt.Sprintf("pebble: "+format, args...))
}
