package persist

import (
	"fmt"
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// highWaterFile holds a number of rows that were once on disk.
//
// To Pebble, a write-ahead log that was deleted or cut down looks like one that a
// crash ended, and it would open with less, or nothing. The file is written only
// after the rows are safe, and is never synced: it may be behind or missing, but
// cannot be ahead.
const highWaterFile = "ROWS"

type highWater struct {
	file vfs.File
	rows uint64
	at   time.Time
}

// readHighWater reads the file of a directory inside the Store's, or with "", of the Store's own.
func (s *Store) readHighWater(inside string) (rows uint64) {
	if file, err := s.FS.Open(s.dir.Path(inside, kind.Database, highWaterFile)); err == nil {
		_, _ = fmt.Fscan(io.LimitReader(file, 32), &rows) // one that cannot be read proves nothing
		_ = file.Close()
	}
	return rows
}

// raiseHighWater brings the file up to date, unless it did so a moment ago. A disk
// that fails this fails the next change set too, which reports it.
func (s *Store) raiseHighWater() {
	w := &s.highWater
	if w.rows == s.nextRow || time.Since(w.at) < longestRest/2 {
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
