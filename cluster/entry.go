package cluster

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"rlserver/internal/rewrite"
)

// A Raft entry holds the term in which it was made (8 bytes), its flags (1 byte),
// and up to maxEntryBytes of a change set. A larger change set spans consecutive
// entries, and takes effect only with the last of them.
const (
	entryHeaderBytes = 9
	// maxEntryBytes is small because a node answers no heartbeat while it stores an entry.
	maxEntryBytes = 1 << 20
	// entryOverhead is about what an entry takes on disk beyond its changes.
	entryOverhead = 48
)

type entryFlags byte

// Format 1 has only the first two, so each of its entries is a whole change set.
const (
	startsRewrite entryFlags = 1 << iota
	endsRewrite
	continuesInNext
	continuesPrevious
)

func (f entryFlags) has(flag entryFlags) bool { return f&flag != 0 }

// An entry is a Raft entry that holds changes, decoded.
type entry struct {
	index   uint64
	flags   entryFlags
	changes []byte
}

// decodeEntry reports false for Raft's own entries, and for void ones. An entry is
// void if it was made in one term and appended in another: its leader lost an
// election and won a later one in between, and others may have changed the keys.
func decodeEntry(log *raft.Log) (e entry, ok bool) {
	if log.Type != raft.LogCommand || len(log.Data) < entryHeaderBytes || binary.BigEndian.Uint64(log.Data) != log.Term {
		return entry{}, false
	}
	return entry{log.Index, entryFlags(log.Data[entryHeaderBytes-1]), log.Data[entryHeaderBytes:]}, true
}

// entryBuffers is shared by all shards, so that an idle one keeps no buffer.
var entryBuffers = sync.Pool{New: func() any { return new([entryHeaderBytes + maxEntryBytes]byte) }}

// An entryWriter cuts a change set into entries. Raft keeps each for as long as it
// likes, so each is copied out of a reused buffer, in one allocation of its exact size.
type entryWriter struct {
	term    uint64
	entries [][]byte
	bytes   int // of changes, in all

	flags  entryFlags // of the entry in the buffer
	buffer *[entryHeaderBytes + maxEntryBytes]byte
	filled int
}

// begin starts a change set. The entries of the last one are forgotten.
func (w *entryWriter) begin(step rewrite.Step) {
	*w = entryWriter{term: w.term, entries: w.entries[:0], filled: entryHeaderBytes}
	if step.Starts {
		w.flags = startsRewrite
	}
}

func (w *entryWriter) write(changes []byte) {
	if w.buffer == nil {
		w.buffer = entryBuffers.Get().(*[entryHeaderBytes + maxEntryBytes]byte)
	}
	w.bytes += len(changes)
	for {
		n := copy(w.buffer[w.filled:], changes)
		w.filled += n
		if changes = changes[n:]; len(changes) == 0 {
			return
		}
		w.cut(continuesInNext)
	}
}

// end returns the entries of the change set, of which there is at least one.
func (w *entryWriter) end(step rewrite.Step) [][]byte {
	w.write(nil)
	if step.Ends {
		w.flags |= endsRewrite
	}
	w.cut(0)
	entryBuffers.Put(w.buffer)
	w.buffer = nil
	return w.entries
}

func (w *entryWriter) cut(flags entryFlags) {
	binary.BigEndian.PutUint64(w.buffer[:], w.term)
	w.buffer[entryHeaderBytes-1] = byte(w.flags | flags)
	w.entries = append(w.entries, slices.Clone(w.buffer[:w.filled]))
	w.flags, w.filled = continuesPrevious, entryHeaderBytes
}

// An assembler joins entries into change sets again.
//
// A leader proposes the next entry of a change set only when the one before is
// committed, so a change set may lack its end, but never its start or its middle.
type assembler struct{ parts [][]byte }

// add hands use the change set that e completes, if any. It drops an unfinished
// change set when another starts: its leader was lost, and acknowledged none of it.
// The assembler keeps e.changes if the change set continues.
func (a *assembler) add(e entry, use func(changeSet []byte) error) error {
	if !e.flags.has(continuesPrevious) {
		a.parts = nil
	}
	if e.flags.has(continuesInNext) {
		a.parts = append(a.parts, e.changes)
		return nil
	}
	changeSet := e.changes
	if a.parts != nil {
		changeSet, a.parts = slices.Concat(append(a.parts, e.changes)...), nil
	}
	if len(changeSet) == 0 {
		return nil
	}
	return use(changeSet)
}
