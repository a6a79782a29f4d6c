package persist

import (
	"fmt"
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// witnessFile holds a number of rows that were once on disk.
//
// To Pebble, a write-ahead log that was deleted or cut down looks like one that a
// crash ended, and it would open with less, or nothing. The file is written only
// after the rows are safe, and is never synced: it may be behind or missing, but
// cannot be ahead.
const witnessFile = "ROWS"

type witness struct {
	file vfs.File
	rows uint64
	at   time.Time
}

// readWitness reads the file of a directory inside the Store's, or with "", of the Store's own.
func (s *Store) readWitness(inside string) (rows uint64) {
	if file, err := s.FS.Open(s.dir.Path(inside, kind.Database, witnessFile)); err == nil {
		_, _ = fmt.Fscan(io.LimitReader(file, 32), &rows) // one that cannot be read proves nothing
		_ = file.Close()
	}
	return rows
}

// bearWitness brings the file up to date, unless it did so a moment ago. A disk
// that fails this fails the next pass too, which reports it.
func (s *Store) bearWitness() {
	w := &s.witness
	if w.rows == s.nextRow || time.Since(w.at) < longestRest/2 {
		return
	}
	if w.file == nil {
		file, err := s.FS.OpenReadWrite(s.dir.Path(kind.Database, witnessFile), vfs.WriteCategoryUnspecified)
		if err != nil {
			return
		}
		w.file = file
	}
	_ = writeWitness(w.file, s.nextRow)
	w.rows, w.at = s.nextRow, time.Now()
}

func writeWitness(file vfs.File, rows uint64) error {
	_, err := file.WriteAt(fmt.Appendf(nil, "%20d\n", rows), 0)
	return err
}

func (w *witness) close() {
	if w.file != nil {
		_ = w.file.Close()
	}
}
