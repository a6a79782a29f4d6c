package command

import (
	"encoding/binary"
	"sync"
	"time"

	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/resp"
	"rlserver/internal/wire"
)

// A job is one client's commands for one shard. It is a keyspace.Job on the client's
// node, and a keyspace.Received on a leader that it is forwarded to.
type job struct {
	service *Service
	watches *watchSet
	shard   int

	buffer  []byte // of the entries that were added
	request []byte // the entries that have not run
	err     error  // why the rest of them will get no reply

	// What the last run left. It may have stopped before the end of the request.
	replies  resp.Writer
	ends     []int // of each reply
	taken    int   // how many of those nextReply has returned
	consumed int   // bytes of the request
	selected int   // the database that a transaction switched to
	rest     time.Duration

	// waits counts the job's waits for the memory of its next reply. waitsNoMore is set
	// once awaitReply has given up.
	waits       int
	waitsNoMore bool
}

const noSelection = engine.Databases

// keptJobBytes is the largest buffer that a pooled job keeps.
const keptJobBytes = 8 << 10

var jobs = sync.Pool{New: func() any { return new(job) }}

func newJob(s *Service, watches *watchSet, account *budget.Account) *job {
	j := jobs.Get().(*job)
	j.service, j.watches, j.replies.Memory = s, watches, account.NewClaim()
	return j
}

// Release implements keyspace.Received.
func (j *job) Release() {
	j.replies.Memory.Set(0)
	if cap(j.buffer) > keptJobBytes || cap(j.replies.Bytes()) > keptJobBytes {
		return
	}
	j.replies.Truncate(0)
	j.replies.Memory = budget.Claim{}
	*j = job{buffer: j.buffer[:0], replies: j.replies, ends: j.ends[:0]}
	jobs.Put(j)
}

// add appends a call to a job that has not run, and returns its encoded length.
func (j *job) add(e entry, c *call) int {
	before := len(j.buffer)
	j.buffer = e.append(j.buffer, c)
	j.request = j.buffer
	return len(j.buffer) - before
}

// needsRun reports whether the job's next reply has yet to be made.
func (j *job) needsRun() bool { return j.err == nil && j.taken == len(j.ends) && len(j.request) > 0 }

// nextReply returns nil if the job has failed.
func (j *job) nextReply() []byte {
	if j.err != nil {
		return nil
	}
	start := 0
	if j.taken > 0 {
		start = j.ends[j.taken-1]
	}
	j.taken++
	return j.replies.Bytes()[start:j.ends[j.taken-1]]
}

// Kind implements keyspace.Job.
func (*job) Kind() keyspace.Kind { return keyspace.Commands }

// Size implements keyspace.Work.
func (j *job) Size() int { return len(j.request) }

// AppendRequest implements keyspace.Job.
func (j *job) AppendRequest(b []byte) []byte { return append(b, j.request...) }

// AppendResponse implements keyspace.Received.
func (j *job) AppendResponse(b []byte) []byte {
	for _, n := range [...]int{j.consumed, j.selected, int(j.rest.Milliseconds()), len(j.ends)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	start := 0
	for _, end := range j.ends {
		b, start = wire.AppendBytes(b, j.replies.Bytes()[start:end]), end
	}
	return b
}

// ReadResponse implements keyspace.Job.
func (j *job) ReadResponse(b []byte) error {
	j.clearResults()
	r := wire.NewReader(b)
	consumed := r.Below(len(j.request) + 1)
	j.selected, j.rest = r.Below(noSelection+1), time.Duration(r.Below(int(maxRest.Milliseconds())+1))*time.Millisecond
	for range r.Count() {
		j.replies.Raw(r.Bytes())
		j.ends = append(j.ends, j.replies.Len())
	}
	if len(j.ends) == 0 {
		r.Fail()
	}
	j.request = j.request[consumed:]
	if size := cap(j.replies.Bytes()); size > keptJobBytes {
		j.replies.Memory.Set(size)
	}
	return r.Err()
}

func (j *job) clearResults() {
	j.replies.Truncate(0)
	j.ends, j.taken, j.consumed, j.selected, j.rest = j.ends[:0], 0, 0, noSelection, 0
}

// A jobHandler takes the jobs of one other node.
type jobHandler struct {
	service *Service
	watches watchSet
}

// Decode implements keyspace.Handler. Entries are read as they run.
func (h *jobHandler) Decode(request []byte, account *budget.Account) (keyspace.Received, error) {
	j := newJob(h.service, &h.watches, account)
	j.request = request
	return j, nil
}

// Close implements keyspace.Handler.
func (h *jobHandler) Close() { h.watches.endAll() }
