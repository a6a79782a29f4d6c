package forward

import (
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
)

// A request is the jobs of one call of Do that are for one other node.
type request struct {
	link     *link
	tasks    []*keyspace.Task
	outcomes []outcome
	id       uint64 // zero unless it was sent
	frame    []byte

	// Once the request is registered, these are the link's until its next event.
	response []byte
	offer    int                 // the length of a response that was offered
	window   *semaphore.Weighted // nil if it has no place in one
	weight   int64

	events chan event
}

// An event is news from the link. Each but offered is the last.
type event int

const (
	offered event = iota
	responded
	lost
)

var requests = sync.Pool{New: func() any { return &request{events: make(chan event, 2)} }}

func newRequest(l *link) *request {
	r := requests.Get().(*request)
	r.link = l
	return r
}

func (r *request) release() {
	*r = request{
		tasks: emptied(r.tasks), outcomes: r.outcomes[:0], events: r.events,
		frame: reusable(r.frame, largeBytes), response: reusable(r.response, largeBytes),
	}
	requests.Put(r)
}

// send waits for a place in the link's window, and sends the request if it can.
func (r *request) send() {
	l, size := r.link, 0
	for _, task := range r.tasks {
		size += task.Job.Size()
	}
	window, weight := l.small, int64(1)
	if size > largeBytes {
		window, weight = l.large, int64(min(size, maxLargeBytes))
	}
	if !l.connected() || window.Acquire(l.ctx, weight) != nil {
		return
	}
	const framingBytes = 64
	r.window, r.weight = window, weight
	r.frame = slices.Grow(startFrame(r.frame), size+framingBytes*len(r.tasks))
	for _, task := range r.tasks {
		r.frame = appendSized(append(r.frame, byte(task.Shard), byte(task.Job.Kind())), task.Job.AppendRequest)
	}
	if l.register(r) {
		l.conn.send(requestFrame, r.id, r.frame)
		r.frame = reusable(r.frame, largeBytes)
	}
}

func (r *request) leaveWindow() {
	if r.window != nil {
		r.window.Release(r.weight)
		r.window = nil
	}
}

// finish is called by the link, once.
func (r *request) finish(last event) {
	r.leaveWindow()
	r.events <- last
}

// await sets the outcomes, and gives each job that was committed its results.
func (r *request) await(memory *budget.Claim) {
	all := notRun
	if r.id != 0 {
		all = uncertain
	}
	for range r.tasks {
		r.outcomes = append(r.outcomes, all)
	}
	if r.id == 0 {
		return
	}
	e := <-r.events
	if e == offered {
		r.answerOffer(memory)
		e = <-r.events
	}
	if e == responded && r.readResponse() != nil {
		r.link.cancel()
	}
}

// answerOffer accepts a large response once there is room for it. The work has been
// done, so a response that is larger than the whole budget is accepted once all of that is free.
func (r *request) answerOffer(memory *budget.Claim) {
	answer := acceptFrame
	if memory.Await(min(memory.Bytes()+r.offer, memory.Most())) != nil {
		answer = declineFrame
	}
	r.link.conn.signal(header{kind: answer, id: r.id})
}

func (r *request) readResponse() error {
	in := wire.NewReader(r.response)
	for i, task := range r.tasks {
		o, results := outcome(in.Below(int(outcomes))), in.Bytes()
		if err := in.Err(); err != nil {
			return err
		}
		if o == committed {
			if err := task.Job.ReadResponse(results); err != nil {
				return err
			}
		}
		r.outcomes[i] = o
	}
	return nil
}
