package transport

import (
	"io"

	"github.com/hashicorp/raft"
)

// A leader that misses a reply repeats its request, from the first part. Raft's follower
// cannot take that on its own:
//
//   - It refuses entries unless its log still has the one before them, which a snapshot may
//     have replaced. The leader then steps back until it has to send a snapshot.
//   - It deletes its whole log for a snapshot, even the entries that follow the snapshot, but
//     goes on counting those as its own. It then refuses every entry, or leaves a gap in its log.
//
// So the transport keeps from Raft whatever the follower has already.

// skipApplied leaves out the entries up to an index that the follower has applied. Those are
// committed, so every later leader has the same, and Raft need not compare them.
func skipApplied(request *raft.AppendEntriesRequest, applied uint64) {
	if request.PrevLogEntry <= applied {
		request.Entries = request.Entries[min(applied-request.PrevLogEntry, uint64(len(request.Entries))):]
		request.PrevLogEntry, request.PrevLogTerm = 0, 0 // Raft goes by the entries' own indexes
	}
}

// install hands Raft a snapshot, unless the follower has all that is in it.
func (e *Endpoint) install(request *message, contents io.Reader) message {
	if request.index > e.replica.AppliedIndex() && !e.replica.HasEntry(request.index, request.logTerm) {
		return e.handle(request, contents)
	}
	if _, err := io.Copy(io.Discard, contents); err != nil {
		return errorReply(err)
	}
	return message{kind: kindReply, flags: flagSuccess, term: request.term}
}
