package cluster

import (
	"sync"
	"sync/atomic"
	"time"
)

// The commits of all the shards that a node leads start together, in rounds, so that
// their entries share a packet and a sync on every node. Left to themselves, shards
// fall out of step, and clients split into groups whose entries alternate.
//
// The callers that one round answers usually send their next commands at once. So
// the next round waits until as many callers have arrived as were recently waiting at
// one time. That is only a guess, so the wait is short and bounded.
// The wait never depends on another shard's commit: a shard that is slow
// or has lost its quorum just misses rounds.
const (
	// With fewer than manyCallers, a round starts at once.
	manyCallers = 8
	// Otherwise it waits at most as long as the latest commit took, within these bounds.
	minRoundWait, maxRoundWait = time.Millisecond, 4 * time.Millisecond
)

// rounds decides when the next round starts. It is safe for concurrent use.
type rounds struct {
	started atomic.Uint64 // how many have; changed with mu held
	busy    atomic.Bool   // the latest round had many callers

	mu      sync.Mutex
	waiting int // callers, for any commit
	// Since the last round started: how many callers have arrived, and the most that waited at once.
	arrived, expected int
	commitTime        time.Duration // of the latest commit

	next  chan struct{} // closed to start the next round; nil if no shard is waiting for it
	timer *time.Timer
}

// AwaitCommits calls wait, in which a caller waits for the commits of all its calls of
// Shard.Run. That tells the node how many callers there are to gather into a round.
func (n *Node) AwaitCommits(wait func()) {
	n.rounds.arrive()
	defer n.rounds.leave()
	wait()
}

func (r *rounds) arrive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting++
	r.arrived++
	r.expected = max(r.expected, r.waiting)
	if r.next != nil && r.full() {
		r.start()
	}
}

func (r *rounds) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting--
}

// await returns when a shard should commit. since is how many rounds had started when its
// first work came. If another has started since then, the shard is late, and does not wait.
func (r *rounds) await(since uint64) {
	if next := r.join(since); next != nil {
		<-next
	}
}

func (r *rounds) join(since uint64) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.started.Load() > since:
		return nil
	case r.full():
		r.start()
	case r.next == nil:
		wait := min(max(r.commitTime, minRoundWait), maxRoundWait)
		r.next, r.timer = make(chan struct{}), time.AfterFunc(wait, func() { r.startIfNext(since) })
	}
	return r.next
}

func (r *rounds) startIfNext(since uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started.Load() == since {
		r.start()
	}
}

// committed is told how long a commit took.
func (r *rounds) committed(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commitTime = took
}

// full and start are called with r.mu held.
func (r *rounds) full() bool { return r.expected < manyCallers || r.arrived >= r.expected }

func (r *rounds) start() {
	r.started.Add(1)
	r.busy.Store(r.expected >= manyCallers)
	r.arrived, r.expected = 0, r.waiting
	if r.next != nil {
		r.timer.Stop()
		close(r.next)
		r.next = nil
	}
}
