package datadir

import (
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const retryEvery = 100 * time.Millisecond

// A patientFS retries each failed write in dir until it succeeds, and reports the
// failure to health meanwhile.
//
// Pebble treats a failed write as fatal. Checking the free space first would not
// help when another process fills the disk, or the disk breaks. With a patientFS,
// Pebble sees only a slow disk. The engine goes on marking what changes, so one
// change set catches up.
type patientFS struct {
	vfs.FS
	dir    string
	health *Health
	// zeroLogs is Kind.SyncsOften.
	zeroLogs bool
}

// retry calls op until it succeeds, and counts the disk as failing meanwhile.
func (h *Health) retry(op func() error) {
	err := op()
	if err == nil {
		return
	}
	h.fail(err)
	defer h.recovered()
	for ; err != nil; err = op() {
		time.Sleep(retryEvery)
	}
}

// covers is false for the files of a backup, which may fail.
func (p patientFS) covers(name string) bool { return strings.HasPrefix(name, p.dir) }

func (p patientFS) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	if !p.covers(name) {
		return p.FS.Create(name, category)
	}
	// Pebble makes a manifest, makes a marker that names it, deletes the old marker,
	// and only then syncs the directory. A loss of power may keep any of those steps
	// without the one before, and leave a database that does not open.
	if strings.HasPrefix(p.PathBase(name), "marker.") {
		syncParent := func() error { return syncDir(p.FS, p.PathDir(name)) }
		p.health.retry(syncParent)
		defer p.health.retry(syncParent)
	}
	p.health.retry(func() error {
		file, err = p.FS.Create(name, category)
		return err
	})
	isLog, isTable := strings.HasSuffix(name, ".log"), strings.HasSuffix(name, ".sst")
	return &patientFile{File: file, health: p.health, zeroes: p.zeroLogs && isLog, paced: isTable}, nil
}

func (p patientFS) OpenDir(name string) (vfs.File, error) {
	dir, err := p.FS.OpenDir(name)
	if err != nil || !p.covers(name) {
		return dir, err
	}
	return patientDir{dir, p.health}, nil
}

func (p patientFS) Unwrap() vfs.FS { return p.FS }

// A patientDir may be synced by several goroutines at once.
type patientDir struct {
	vfs.File
	health *Health
}

func (d patientDir) Sync() error {
	d.health.retry(d.File.Sync)
	return nil
}

// A patientFile is written from its start to its end.
type patientFile struct {
	vfs.File
	health *Health

	// After an fsync fails, the system may drop the data and let the next one
	// succeed. So what is not yet synced is kept, to be written again.
	synced   int64
	unsynced []byte

	zeroes bool  // see zeroAhead
	zeroed int64 // the end of the zeros

	paced      bool // see pause
	sincePause int  // bytes
}

// spareBuffers holds *[]byte for patientFile.unsynced. Growing a new one for each
// table would cost as much as writing the table.
var spareBuffers sync.Pool

func (f *patientFile) Write(p []byte) (int, error) {
	if f.unsynced == nil {
		if spare, ok := spareBuffers.Get().(*[]byte); ok {
			f.unsynced = *spare
		}
	}
	from := len(f.unsynced)
	f.unsynced = append(f.unsynced, p...)
	f.health.retry(func() error { return f.writeFrom(from) })
	f.pause(len(p))
	return len(p), nil
}

// pause sleeps briefly after each stretch of a table. A flush or compaction would
// otherwise keep a core for 10 ms or more, and commits would queue behind it; see
// "Export and import" in bench.
func (f *patientFile) pause(written int) {
	const stretchBytes, rest = 256 << 10, 500 * time.Microsecond
	if f.sincePause += written; f.paced && f.sincePause >= stretchBytes {
		f.sincePause = 0
		time.Sleep(rest)
	}
}

func (f *patientFile) writeFrom(i int) (err error) {
	if i < len(f.unsynced) {
		_, err = f.WriteAt(f.unsynced[i:], f.synced+int64(i))
	}
	return err
}

func (f *patientFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *patientFile) SyncData() error { return f.sync(f.File.SyncData) }

// SyncTo does nothing. It is only a hint, and could consume the error that Sync has to see.
func (*patientFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }

// zeroAhead extends a write-ahead log with zeros, which Pebble reads as its end. The
// syncs that follow then overwrite blocks that the file already has. They need not
// write its size or its extents, and take under half as long. After a large write,
// the zeros would cost more than they save.
func (f *patientFile) zeroAhead() {
	const largeBytes, aheadBytes, pageBytes = 16 << 10, 256 << 10, 4 << 10
	end := f.synced + int64(len(f.unsynced))
	if !f.zeroes || end <= f.zeroed || len(f.unsynced) > largeBytes {
		return
	}
	zeros := make([]byte, pageBytes)
	// One page at a time, or the system may cache them as one large page, and write it all for each sync.
	for f.zeroed = end; f.zeroed < end+aheadBytes; {
		n, err := f.WriteAt(zeros[:pageBytes-f.zeroed%pageBytes], f.zeroed)
		if f.zeroed += int64(n); err != nil {
			return // the zeros are only for speed
		}
	}
}

func (f *patientFile) sync(syncFile func() error) error {
	const keptBytes, maxSpareBytes = 1 << 20, 4 << 20
	f.zeroAhead()
	from := len(f.unsynced)
	f.health.retry(func() error {
		if err := f.writeFrom(from); err != nil {
			return err
		}
		from = 0
		return syncFile()
	})
	f.synced += int64(len(f.unsynced))
	if f.unsynced = f.unsynced[:0]; cap(f.unsynced) > keptBytes {
		if cap(f.unsynced) <= maxSpareBytes {
			spareBuffers.Put(new(f.unsynced))
		}
		f.unsynced = nil
	}
	return nil
}
