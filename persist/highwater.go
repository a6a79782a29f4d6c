package persist

import (
	"fmt"
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// highWaterFile holds the high-water mark: how many rows were once on disk.
//
// Pebble cannot tell a deleted or truncated write-ahead log from one that a crash
// ended, and would open with rows missing. The mark reveals that. It is written only
// after the rows are durable, and is never synced: it may be behind or missing, but
// cannot be ahead.
const highWaterFile = "ROWS"

type highWater struct {
	file vfs.File
	rows uint64
	at   time.Time
}

// readHighWater reads the mark of a subdirectory, such as the backup. With "" it reads the Store's own.
func (s *Store) readHighWater(inside string) (rows uint64) {
	if file, err := s.FS.Open(s.dir.Path(inside, kind.Database, highWaterFile)); err == nil {
		_, _ = fmt.Fscan(io.LimitReader(file, 32), &rows) // one that cannot be read proves nothing
		_ = file.Close()
	}
	return rows
}

// raiseHighWater updates the mark, a few times a second at most. It ignores errors:
// on a failing disk, the next change set reports them.
func (s *Store) raiseHighWater() {
	w := &s.highWater
	if w.rows == s.nextRow || time.Since(w.at) < idleWriteInterval/2 {
		return
	}
	if w.file == nil {
		file, err := s.FS.OpenReadWrite(s.dir.Path(kind.Database, highWaterFile), vfs.WriteCategoryUnspecified)
		if err != nil {
			return
		}
		w.file = file
	}
	_ = writeHighWater(w.file, s.nextRow)
	w.rows, w.at = s.nextRow, time.Now()
}

func writeHighWater(file vfs.File, rows uint64) error {
	_, err := file.WriteAt(fmt.Appendf(nil, "%20d\n", rows), 0)
	return err
}

func (w *highWater) close() {
	if w.file != nil {
		_ = w.file.Close()
	}
}
