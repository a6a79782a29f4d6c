package cluster

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"rlserver/engine"
	"rlserver/internal/beat"
	"rlserver/internal/rewrite"
)

// ErrUncertain is the outcome of work that a leader did, and then could not commit.
// The next leader may have it, or not.
var ErrUncertain = errors.New("the node lost its leadership")

const (
	// idleEvery is how often a leader with no commands looks for keys that have
	// expired, and at the size of its log.
	idleEvery = time.Second
	// rewriteEvery is how often it proposes the next part of a log rewrite.
	rewriteEvery = 30 * time.Millisecond
)

// A leaderTerm is the state of one term in which this node leads a shard.
//
// One change set is in flight at a time. All the work that runs meanwhile goes into
// the next, so the busier the node, the more commands share an fsync. Even work that
// changed nothing waits for an entry: only a commit proves that no other node led.
type leaderTerm struct {
	term     uint64
	feed     *engine.Feed
	schedule *rewrite.Schedule
	writer   entryWriter
	proposed bool // changes have left the feed, and are not all applied yet; guarded by machine.mu
	rounds   *rounds
	wake     chan uint64 // for the first work of a commit, with the number of rounds so far
	timer    *time.Timer // for the commit loop's waits

	running sync.RWMutex // held for reading while work runs
	open    bool

	mu   sync.Mutex
	next *Commit
}

// A Commit is the outcome of the change set that some work will be in.
type Commit struct {
	done     chan struct{}
	err      error
	awaited  bool // some work is in it
	messages []Message
}

func newCommit() *Commit { return &Commit{done: make(chan struct{})} }

// Wait returns once a majority of the shard's nodes have synced the work, or with ErrUncertain.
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
func (lt *leaderTerm) run(work func()) *Commit {
	lt.running.RLock()
	defer lt.running.RUnlock()
	if !lt.open {
		return nil
	}
	work()
	lt.mu.Lock()
	defer lt.mu.Unlock()
	if !lt.next.awaited {
		lt.next.awaited = true
		lt.wake <- lt.rounds.started.Load() // takeCommit has emptied it
	}
	return lt.next
}

// close waits for the work that is running, and refuses any more.
func (lt *leaderTerm) close() {
	lt.running.Lock()
	defer lt.running.Unlock()
	lt.open = false
}

func (lt *leaderTerm) takeCommit() *Commit {
	lt.mu.Lock()
	defer lt.mu.Unlock()
	commit := lt.next
	lt.next = newCommit()
	select {
	case <-lt.wake: // it was for this commit
	default:
	}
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
	lt := m.becomeLeader(term)
	if lt == nil {
		_ = r.raft.LeadershipTransfer().Error() // it cannot load its keys; if this fails too, it tries again
		return
	}
	r.shard.leaderTerm.Store(lt)
	target := r.commitLoop(lt)
	r.shard.leaderTerm.Store(nil)

	m.mu.Lock()
	m.stepDown()
	m.mu.Unlock()
	lt.takeCommit().finish(ErrUncertain)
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
func (r *replica) commitLoop(lt *leaderTerm) (target *Member) {
	defer lt.timer.Stop()
	for ok := true; ok && target == nil; ok = r.commit(lt) {
		if lt.schedule.Rewriting() {
			lt.timer.Reset(rewriteEvery)
		} else {
			lt.timer.Reset(beat.Until(idleEvery))
		}
		select {
		case since := <-lt.wake:
			lt.rounds.await(since)
		case <-lt.timer.C:
		case <-r.raft.LeaderCh():
		case <-r.ctx.Done():
		case m := <-r.transferTo:
			if r.mayTransfer() { // the request may date from before the last failure
				target = &m
				lt.close() // so that the last commit leaves no work behind
			}
		}
	}
	return target
}

// becomeLeader returns nil if the engine is stale and cannot be rebuilt.
func (m *machine) becomeLeader(term uint64) *leaderTerm {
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
	m.leaderTerm = &leaderTerm{
		term: term, feed: feed, schedule: schedule, writer: entryWriter{term: term},
		rounds: &m.replica.node.rounds, wake: make(chan uint64, 1), timer: time.NewTimer(idleEvery), open: true, next: newCommit(),
	}
	return m.leaderTerm
}

// commit proposes what has changed, waits for it, and reports whether the term goes on.
func (r *replica) commit(lt *leaderTerm) bool {
	commit, start := lt.takeCommit(), time.Now()
	entries, ok := r.machine.nextEntries(lt, commit.awaited)
	ok = ok && r.leadsIn(lt.term) && r.ctx.Err() == nil
	for i := 0; ok && i < len(entries); i++ {
		proposal := r.raft.ApplyLog(raft.Log{Data: entries[i]}, 0)
		entries[i] = nil
		ok = proposal.Error() == nil && proposal.Response() == nil
	}
	if !ok {
		commit.finish(ErrUncertain)
		return false
	}
	if commit.awaited {
		lt.rounds.committed(time.Since(start))
	}
	r.node.broadcast(commit.messages)
	commit.finish(nil)
	return true
}

// nextEntries returns the entries of the next change set, or none if there is no need
// for one. It reports false if the term is over.
func (m *machine) nextEntries(lt *leaderTerm, awaited bool) (entries [][]byte, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaderTerm != lt {
		return nil, false
	}
	step := lt.schedule.Prepare(maxEntryBytes / 2)
	lt.writer.begin(step)
	lt.feed.Next(step.Ends || m.replica.node.peerIsNew(), func(chunk []byte, _ bool) { lt.writer.write(chunk) })
	bytes := lt.writer.bytes
	lt.proposed = bytes > 0
	if !lt.proposed && !awaited && !step.Starts {
		return nil, true
	}
	if !step.Ends { // or the log of a shard with no keys would always be due for a rewrite
		bytes += entryOverhead
	}
	lt.schedule.Wrote(step, bytes)
	return lt.writer.end(step), true
}
