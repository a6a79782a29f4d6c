package cluster

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"
)

// A snapshot is a copy of the entries from the start of the last complete log rewrite
// on. So it takes nothing from the engine, delays no decision, and on a leader holds
// nothing uncommitted. It may end in the middle of a change set, as the log may.
//
// It is stored as a zero and the index of its last entry, and then for each entry
// its index, its flags, and its changes after their length. Format 1 has no zero,
// and of each entry only the changes. All numbers are varints.
type snapshot struct {
	replica     *replica
	first, last uint64
}

// Persist implements raft.FSMSnapshot.
func (s snapshot) Persist(sink raft.SnapshotSink) error {
	header := binary.AppendUvarint([]byte{0}, s.last)
	if _, err := sink.Write(header); err != nil {
		return err
	}
	return s.replica.readEntries(s.first, s.last, func(e entry) error {
		if len(e.changes) == 0 && e.flags == 0 {
			return nil
		}
		header = binary.AppendUvarint(header[:0], e.index)
		header = binary.AppendUvarint(header, uint64(e.flags))
		header = binary.AppendUvarint(header, uint64(len(e.changes)))
		_, errHeader := sink.Write(header)
		_, errChanges := sink.Write(e.changes)
		return errors.Join(errHeader, errChanges)
	})
}

// Release implements raft.FSMSnapshot.
func (snapshot) Release() {}

const anyIndex = math.MaxUint64

// errOvertaken is returned when a leader has sent a snapshot that is later than what was asked for.
var errOvertaken = errors.New("a later snapshot has arrived")

// readSnapshot hands a snapshot's entries to use, and returns the index of the last.
// If that is past upTo, it fails at once. An entry's changes are good only until use
// returns, unless its change set continues.
func readSnapshot(from io.Reader, upTo uint64, use func(entry) error) (last uint64, err error) {
	in := bufio.NewReader(from)
	number := func() (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(in)
		}
		return n
	}
	last = number()
	format1 := last != 0
	if !format1 {
		last = number()
	}
	if err == nil && last > upTo {
		return 0, errOvertaken
	}
	var buffer []byte
	for err == nil {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return last, nil
		}
		e := entry{index: last}
		if !format1 {
			e.index, e.flags = number(), entryFlags(number())
		}
		length := int(number()) // Raft has verified the file's checksum
		if err != nil {
			break
		}
		buffer = slices.Grow(buffer[:0], length)
		e.changes = buffer[:length]
		if e.flags.has(continuesInNext) {
			buffer = nil
		}
		if _, err = io.ReadFull(in, e.changes); err == nil {
			err = use(e)
		}
	}
	return 0, err
}

// readEntries hands use the entries from first to last, from the stored snapshot and
// then the log. With a first of 0, they make up the shard's whole state at last.
func (r *replica) readEntries(first, last uint64, use func(entry) error) error {
	r.machine.reading.RLock()
	defer r.machine.reading.RUnlock()
	next, err := r.readStoredSnapshot(first, last, use)
	if err != nil {
		return err
	}
	var log raft.Log
	for index := max(first, next); index <= last; index++ {
		if err := r.logs.GetLog(index, &log); err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		if e, ok := decodeEntry(&log); ok {
			if err := use(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// readStoredSnapshot is the first half of readEntries. It returns the index at which the log takes over.
func (r *replica) readStoredSnapshot(first, last uint64, use func(entry) error) (next uint64, err error) {
	meta, err := r.storedSnapshot()
	if err != nil || meta.Index == 0 || meta.Index < first {
		return meta.Index + 1, err
	}
	_, contents, err := r.snapshots.Open(meta.ID)
	if err != nil {
		if now, _ := r.storedSnapshot(); now.Index > meta.Index { // it was replaced meanwhile
			return r.readStoredSnapshot(first, last, use)
		}
		return 0, err
	}
	defer contents.Close()
	_, err = readSnapshot(contents, last, func(e entry) error {
		if e.index < first {
			return nil
		}
		return use(e)
	})
	return meta.Index + 1, err
}

// storedSnapshot describes the latest snapshot. If there is none, its Index is 0.
func (r *replica) storedSnapshot() (raft.SnapshotMeta, error) {
	stored, err := r.snapshots.List()
	if len(stored) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *stored[0], err
}

// openSnapshots deletes any that a crash left half written, which Raft only ignores.
func (g *group) openSnapshots() (raft.SnapshotStore, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(g.snapshotDir(), 1, g.raftLogger())
	unfinished, _ := fs.Glob(os.DirFS(g.snapshotDir()), "snapshots/*.tmp") // fails only for a bad pattern
	for _, name := range unfinished {
		err = errors.Join(err, os.RemoveAll(filepath.Join(g.snapshotDir(), name)))
	}
	return snapshots, err
}

// checkSnapshot fails if the log starts after the snapshot ends, as when that was deleted.
func (r *replica) checkSnapshot() error {
	first, errLog := r.logs.FirstIndex()
	stored, errList := r.storedSnapshot()
	if first > stored.Index+1 {
		return fmt.Errorf("the snapshot in %s is missing", r.snapshotDir())
	}
	return errors.Join(errLog, errList)
}
