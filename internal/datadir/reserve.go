package datadir

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// reserveFile is in the database's directory. It has no contents, only space.
const reserveFile = "RESERVE"

// Reserve sets aside the space that Pebble needs to open, in which it turns its
// write-ahead logs into tables. Open gives the space back, so a process can start
// on a full disk and delete what it no longer needs.
//
// Reserve does nothing if the space is set aside already, or the disk is nearly
// full. So call it again after freeing space.
func (d *Dir) Reserve() {
	d.reserving.Lock()
	defer d.reserving.Unlock()
	if d.reserved {
		return
	}
	const memTables = 4 // two that may be unflushed, a new write-ahead log, and a compaction
	bytes := memTables * d.MemTableBytes
	if usage, err := d.FS.GetDiskUsage(d.path); err != nil || usage.AvailBytes < 2*bytes {
		return
	}
	file, err := d.FS.Create(d.Path(d.Database, reserveFile), vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(file.Preallocate(0, int64(bytes)), file.Close())
	}
	if err != nil {
		d.Logger.Debug("cannot set disk space aside", "error", err)
	}
	d.reserved = err == nil
}

func (d *Dir) releaseReserve() {
	_ = d.FS.Remove(d.Path(d.Database, reserveFile)) // there may be none, and any other fault stops Pebble too
}
