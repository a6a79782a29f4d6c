package command

import (
	"sync"

	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/resp"
)

// A batch is the commands that a router has gathered since its last flush. Batches
// and jobs are pooled, so an idle client holds none, however many shards there are.
type batch struct {
	session *Session
	jobs    []*job
	byShard map[int]*job
	slots   []slot
	bytes   int // of all the requests

	tasks []keyspace.Task
	out   resp.Writer // the replies, in order
	// The memory of the requests, and of the responses from other nodes.
	requests, responses budget.Claim
}

// A slot is the place, among the session's own replies, of the next reply of a job.
type slot struct {
	at     int
	job    *job
	silent bool
}

var batches = sync.Pool{New: func() any { return &batch{byShard: make(map[int]*job)} }}

func newBatch(s *Session) *batch {
	b := batches.Get().(*batch)
	b.session, b.requests, b.responses = s, s.account.NewClaim(), s.account.NewClaim()
	return b
}

func (b *batch) release() {
	for _, j := range b.jobs {
		j.Release()
	}
	b.requests.Set(0)
	b.out.Reset()
	clear(b.byShard)
	clear(b.jobs)
	clear(b.slots)
	clear(b.tasks[:cap(b.tasks)])
	b.session, b.jobs, b.slots, b.tasks, b.bytes = nil, b.jobs[:0], b.slots[:0], b.tasks[:0], 0
	batches.Put(b)
}

func (b *batch) add(shard, at int, e entry, call *call) {
	var j *job
	if last := len(b.slots) - 1; last >= 0 && b.slots[last].job.shard == shard {
		j = b.slots[last].job
	} else if j = b.byShard[shard]; j == nil {
		s := b.session
		j = newJob(s.service, &s.service.watches, s.account)
		j.shard, b.byShard[shard], b.jobs = shard, j, append(b.jobs, j)
	}
	if c := &b.session.ctx; c.user != nil && (call.cmd == nil || call.cmd.flags&needsUser != 0) { // router.ask leaves cmd nil
		e.grants, e.client = c.user.Grants(), c.clientAddr()
	}
	b.bytes += j.add(e, call)
	b.slots = append(b.slots, slot{at, j, e.silent})
}

// run runs every job that has commands left, and no replies waiting.
func (b *batch) run() {
	b.requests.Set(max(b.bytes, b.requests.Bytes()))
	b.tasks = b.tasks[:0]
	for _, j := range b.jobs {
		if j.needsRun() {
			b.tasks = append(b.tasks, keyspace.Task{Shard: j.shard, Job: j})
		}
	}
	s := b.session
	s.service.config.Keyspace.Do(b.tasks, &b.responses)
	b.responses.Set(0) // the jobs count their own copies
	for _, task := range b.tasks {
		j := task.Job.(*job)
		if j.err = task.Err; j.err != nil {
			continue
		}
		s.ctx.rest = max(s.ctx.rest, j.rest)
		if j.selected != noSelection {
			s.ctx.tx.Select(j.selected)
		}
	}
	s.rest()
}

// complete runs the jobs, and sends the session's own replies with theirs in the slots.
//
// A job stops early once its replies are large. They are sent before the rest of
// it runs, so a pipeline of large values takes no more memory than one of them.
func (b *batch) complete(own []byte) {
	s, from := b.session, 0
	for _, slot := range b.slots {
		b.out.Raw(own[from:slot.at])
		from = slot.at
		if slot.job.needsRun() {
			b.send()
			b.run()
		}
		switch reply := slot.job.nextReply(); {
		case slot.silent:
		case slot.job.err != nil:
			s.service.writeError(&b.out, slot.job.err)
		case len(reply) > flushBytes:
			b.send()
			s.send(reply)
		default:
			b.out.Raw(reply)
		}
		if b.out.Len() >= flushBytes {
			b.send()
		}
	}
	b.out.Raw(own[from:])
	b.send()
}

func (b *batch) send() {
	b.session.send(b.out.Bytes())
	b.out.Truncate(0)
}
