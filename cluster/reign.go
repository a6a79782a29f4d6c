package cluster

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"rlserver/engine"
	"rlserver/internal/renewal"
)

// ErrUncertain is the outcome of work that a leader did, and then could not commit.
// The next leader may have it, or not.
var ErrUncertain = errors.New("the leader lost its place")

// renewalBytes keeps entries small. While a node writes one it answers no
// heartbeat, and it may be sent many at once.
const renewalBytes = 1 << 20

// A reign is one term in which this node leads a shard.
//
// There is one entry under way at a time. All that runs meanwhile goes into the
// next, so the busier the node, the more commands share an fsync. Even work that
// changed nothing waits for an entry: only a commit proves that nobody else led.
type reign struct {
	term     uint64
	feed     *engine.Feed
	schedule *renewal.Schedule
	proposed bool // changes have left the feed, and are not applied yet; guarded by machine.mu
	wake     chan struct{}

	gate sync.RWMutex // held for reading while commands run
	open bool

	mu   sync.Mutex
	next *Commit
	// expected is how many were waiting, in all, as the last entry was committed.
	expected int
}

// A Commit is an entry that some work will be in.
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

// run calls work unless the reign is over, and returns the commit that it will be in.
func (rg *reign) run(work func()) *Commit {
	rg.gate.RLock()
	defer rg.gate.RUnlock()
	if !rg.open {
		return nil
	}
	work()
	rg.mu.Lock()
	defer rg.mu.Unlock()
	if rg.next.waiting++; rg.next.waiting == 1 || rg.next.waiting == rg.expected {
		nudge(rg.wake)
	}
	return rg.next
}

// shut waits for the work that is running, and refuses any more.
func (rg *reign) shut() {
	rg.gate.Lock()
	defer rg.gate.Unlock()
	rg.open = false
}

// expect is told how many waited for the entry that has just been committed.
func (rg *reign) expect(answered int) {
	rg.mu.Lock()
	defer rg.mu.Unlock()
	rg.expected = answered + rg.next.waiting
}

// gather gives a crowd that has just been answered a moment to ask again. Otherwise
// it splits in two, whose entries take turns, and each node syncs twice as often.
func (rg *reign) gather() {
	const crowd, moment = 8, time.Millisecond
	missing := func() bool {
		rg.mu.Lock()
		defer rg.mu.Unlock()
		return rg.expected >= crowd && rg.next.waiting < rg.expected
	}
	if !missing() {
		return
	}
	for timeout := time.After(moment); missing(); {
		select {
		case <-rg.wake:
		case <-timeout:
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

func (r *replica) leadWhenElected() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.raft.LeaderCh():
		case <-ticker.C:
		}
		// After the barrier the engine has every pass of every earlier leader.
		if term := r.raft.CurrentTerm(); r.leads() && r.barrier() == nil && r.leadsIn(term) {
			r.lead(term, ticker.C)
		}
	}
}

func (r *replica) lead(term uint64, ticks <-chan time.Time) {
	rg := r.machine.crown(term)
	if rg == nil {
		_ = r.raft.LeadershipTransfer().Error() // it cannot load its keys; if this fails too, it tries again
		return
	}
	r.shard.reign.Store(rg)
	var heir *Member
	for ok := true; ok && heir == nil; ok = r.commit(rg) {
		select {
		case <-rg.wake:
			rg.gather()
		case <-ticks:
		case <-r.ctx.Done():
		case m := <-r.handOver:
			if r.mayYield() { // it may have been sent during the last try
				heir = &m
				rg.shut() // so the commit that follows leaves nothing over
			}
		}
	}

	r.shard.reign.Store(nil)
	m := r.machine
	m.mu.Lock()
	m.abdicate()
	m.mu.Unlock()
	rg.takeCommit().finish(ErrUncertain)
	if heir != nil {
		r.transfer(*heir)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.ctx.Err() == nil {
		m.rebuildIfStale()
	}
}

// crown starts a reign, unless the engine is stale and cannot be rebuilt.
func (m *machine) crown(term uint64) *reign {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rebuildIfStale(); m.stale {
		return nil
	}
	feed := m.engine.Lead()
	m.reign = &reign{
		term: term, feed: feed, schedule: renewal.New(m.engine, feed, m.logBytes),
		wake: make(chan struct{}, 1), open: true, next: newCommit(),
	}
	return m.reign
}

// commit proposes what has changed, waits for it, and reports whether the reign goes on.
func (r *replica) commit(rg *reign) bool {
	commit := rg.takeCommit()
	entry, ok := r.machine.nextEntry(rg, commit.waiting > 0)
	ok = ok && r.leadsIn(rg.term) && r.ctx.Err() == nil
	if ok && entry != nil {
		proposal := r.raft.ApplyLog(raft.Log{Data: entry}, 0)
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

// nextEntry returns nil if there is no need for one, and false if the reign is over.
func (m *machine) nextEntry(rg *reign, awaited bool) (entry []byte, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reign != rg {
		return nil, false
	}
	step := rg.schedule.Prepare(renewalBytes)
	entry = newEntry(rg.term, step)
	rg.feed.Next(step.Ends, func(piece []byte, _ bool) { entry = append(entry, piece...) })
	bytes := len(entry) - entryHeaderBytes
	if rg.proposed = bytes > 0; !rg.proposed && !awaited && !step.Starts {
		return nil, true
	}
	if !step.Ends {
		bytes += entryCost
	}
	rg.schedule.Wrote(step, bytes)
	return entry, true
}
