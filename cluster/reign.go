package cluster

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"rlserver/engine"
	"rlserver/internal/rewrite"
)

// ErrUncertain is the outcome of work that a leader did, and then could not commit.
// The next leader may have it, or not.
var ErrUncertain = errors.New("the leader lost its place")

const (
	// idleEvery is how often a leader with no commands looks for keys that have
	// expired, and at the size of its log.
	idleEvery = time.Second
	// rewriteEvery is how often it proposes the next part of a log rewrite.
	rewriteEvery = 30 * time.Millisecond
)

// A reign is the state of one term in which this node leads a shard.
//
// One change set is in flight at a time. All the work that runs meanwhile goes into
// the next, so the busier the node, the more commands share an fsync. Even work that
// changed nothing waits for an entry: only a commit proves that no other node led.
type reign struct {
	term     uint64
	feed     *engine.Feed
	schedule *rewrite.Schedule
	writer   entryWriter
	proposed bool // changes have left the feed, and are not all applied yet; guarded by machine.mu
	wake     chan struct{}
	timer    *time.Timer // for the commit loop's waits

	running sync.RWMutex // held for reading while work runs
	open    bool

	mu   sync.Mutex
	next *Commit
	// expected is how many callers were waiting, in all, when the last change set was committed.
	expected int
}

// A Commit is the outcome of the change set that some work will be in.
type Commit struct {
	done     chan struct{}
	err      error
	waiting  int // calls of Run
	messages []Message
}

func newCommit() *Commit { return &Commit{done: make(chan struct{})} }

// Wait returns once the work is on most of the shard's disks, or with ErrUncertain.
func (c *Commit) Wait() error {
	<-c.done
	return c.err
}

// Done returns a channel that is closed once Wait would not block.
func (c *Commit) Done() <-chan struct{} { return c.done }

func (c *Commit) finish(err error) {
	c.err = err
	close(c.done)
}

// run calls work unless the term is over, and returns the commit that it will be in.
func (rg *reign) run(work func()) *Commit {
	rg.running.RLock()
	defer rg.running.RUnlock()
	if !rg.open {
		return nil
	}
	work()
	rg.mu.Lock()
	defer rg.mu.Unlock()
	rg.next.waiting++
	if rg.next.waiting == 1 || rg.next.waiting == rg.expected {
		nudge(rg.wake)
	}
	return rg.next
}

// close waits for the work that is running, and refuses any more.
func (rg *reign) close() {
	rg.running.Lock()
	defer rg.running.Unlock()
	rg.open = false
}

// expect is told how many callers waited for the change set that has just been committed.
func (rg *reign) expect(answered int) {
	rg.mu.Lock()
	defer rg.mu.Unlock()
	rg.expected = answered + rg.next.waiting
}

// awaitBatch gives the clients that have just been answered a moment to send their
// next commands. Otherwise they split into two groups whose entries alternate, and
// each node syncs twice as often.
func (rg *reign) awaitBatch() {
	const manyCallers, moment = 8, time.Millisecond
	missing := func() bool {
		rg.mu.Lock()
		defer rg.mu.Unlock()
		return rg.expected >= manyCallers && rg.next.waiting < rg.expected
	}
	if !missing() {
		return
	}
	for rg.timer.Reset(moment); missing(); {
		select {
		case <-rg.wake:
		case <-rg.timer.C:
			return
		}
	}
}

func (rg *reign) takeCommit() *Commit {
	rg.mu.Lock()
	defer rg.mu.Unlock()
	commit := rg.next
	rg.next = newCommit()
	return commit
}

// leadWhenElected runs until the replica stops. On a follower it sleeps.
func (r *replica) leadWhenElected() {
	for {
		// After the barrier, the engine has every change of every earlier leader.
		if term := r.raft.CurrentTerm(); r.leads() && r.barrier() == nil && r.leadsIn(term) {
			r.lead(term)
		}
		var retry <-chan time.Time
		if r.leads() {
			retry = time.After(tick)
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.raft.LeaderCh():
		case <-retry:
		}
	}
}

// lead serves one term, until the node loses or transfers its leadership.
func (r *replica) lead(term uint64) {
	m := r.machine
	rg := m.becomeLeader(term)
	if rg == nil {
		_ = r.raft.LeadershipTransfer().Error() // it cannot load its keys; if this fails too, it tries again
		return
	}
	r.shard.reign.Store(rg)
	target := r.commitLoop(rg)
	r.shard.reign.Store(nil)

	m.mu.Lock()
	m.stepDown()
	m.mu.Unlock()
	rg.takeCommit().finish(ErrUncertain)
	if target != nil {
		r.transfer(*target)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.ctx.Err() == nil {
		m.rebuildIfStale()
	}
}

// commitLoop returns when a commit fails, or with the member that leadership is to go to.
func (r *replica) commitLoop(rg *reign) (target *Member) {
	defer rg.timer.Stop()
	for ok := true; ok && target == nil; ok = r.commit(rg) {
		if rg.schedule.Rewriting() {
			rg.timer.Reset(rewriteEvery)
		} else {
			rg.timer.Reset(idleEvery)
		}
		select {
		case <-rg.wake:
			rg.awaitBatch()
		case <-rg.timer.C:
		case <-r.raft.LeaderCh():
		case <-r.ctx.Done():
		case m := <-r.handOver:
			if r.mayTransfer() { // the request may date from before the last failure
				target = &m
				rg.close() // so that the last commit leaves no work behind
			}
		}
	}
	return target
}

// becomeLeader returns nil if the engine is stale and cannot be rebuilt.
func (m *machine) becomeLeader(term uint64) *reign {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rebuildIfStale()
	if m.stale {
		return nil
	}
	m.pending = assembler{} // an earlier leader's unfinished change set
	feed := m.engine.Lead()
	schedule := rewrite.New(m.engine, feed, m.ended.bytes)
	schedule.Slack = m.replica.node.logSlack()
	m.reign = &reign{
		term: term, feed: feed, schedule: schedule, writer: entryWriter{term: term},
		wake: make(chan struct{}, 1), timer: time.NewTimer(idleEvery), open: true, next: newCommit(),
	}
	return m.reign
}

// commit proposes what has changed, waits for it, and reports whether the term goes on.
func (r *replica) commit(rg *reign) bool {
	commit := rg.takeCommit()
	entries, ok := r.machine.nextEntries(rg, commit.waiting > 0)
	ok = ok && r.leadsIn(rg.term) && r.ctx.Err() == nil
	for i := 0; ok && i < len(entries); i++ {
		proposal := r.raft.ApplyLog(raft.Log{Data: entries[i]}, 0)
		entries[i] = nil
		ok = proposal.Error() == nil && proposal.Response() == nil
	}
	if !ok {
		commit.finish(ErrUncertain)
		return false
	}
	rg.expect(commit.waiting)
	r.node.broadcast(commit.messages)
	commit.finish(nil)
	return true
}

// nextEntries returns the entries of the next change set, or none if there is no need
// for one. It reports false if the term is over.
func (m *machine) nextEntries(rg *reign, awaited bool) (entries [][]byte, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reign != rg {
		return nil, false
	}
	step := rg.schedule.Prepare(maxEntryBytes / 2)
	rg.writer.begin(step)
	rg.feed.Next(step.Ends, func(chunk []byte, _ bool) { rg.writer.write(chunk) })
	bytes := rg.writer.bytes
	rg.proposed = bytes > 0
	if !rg.proposed && !awaited && !step.Starts {
		return nil, true
	}
	if !step.Ends { // or the log of a shard with no keys would always be due for a rewrite
		bytes += entryOverhead
	}
	rg.schedule.Wrote(step, bytes)
	return rg.writer.end(step), true
}
