// Package forward is the keyspace of a cluster. It runs each job on the leader of
// its shard: by a function call if that is this node, and otherwise over the one
// connection to that node, which all clients and shards share.
//
// Invariants:
//
//  1. A job is sent again only if it is known not to have run. Any other failure
//     is UNCERTAIN.
//  2. Do returns only when all its jobs have finished, so a client that calls it
//     for one batch after another is served in order.
//  3. The goroutine that reads a connection never waits for a job or for memory.
package forward

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"rlserver/cluster"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/pubsub"
)

const (
	// leaderWait is how long a job waits for its shard to have a leader.
	leaderWait = 3 * time.Second
	// After one job has timed out, later jobs for that shard fail at once, until none has come for stillDown.
	stillDown = time.Second
	retryRest = 5 * time.Millisecond

	// Jobs with more than bulkBytes of arguments run only while those that are not
	// committed yet have under maxBulkBytes. That keeps each commit short.
	bulkBytes    = 128 << 10
	maxBulkBytes = 2 << 20
)

// The failures of a task. No client library retries a command after UNCERTAIN.
var (
	errNoCluster = &keyspace.Failure{
		Code: "CLUSTERDOWN", Outcome: keyspace.ErrUnavailable,
		Text: "this node is waiting for its peers, to found or join a cluster",
	}
	errNoLeader = &keyspace.Failure{
		Code: "CLUSTERDOWN", Outcome: keyspace.ErrUnavailable,
		Text: fmt.Sprintf("no leader could be reached in %v, so the command was not run: are most nodes up?", leaderWait),
	}
	errUncertain = &keyspace.Failure{
		Code: "UNCERTAIN", Outcome: keyspace.ErrUncertain,
		Text: "the leader was lost before it confirmed the command, which may or may not have taken effect",
	}
)

// A Keyspace is a keyspace.Keyspace on a node, and the cluster.Host to start that
// node with. Its connections end when the node is closed.
type Keyspace struct {
	node     *cluster.Node
	broker   *pubsub.Broker
	memory   *budget.Pool
	handlers [keyspace.Kinds]func() keyspace.Handler
	started  time.Time
	shards   atomic.Pointer[[]*shard]
	bulk     *semaphore.Weighted

	mu    sync.RWMutex
	links map[string]*link // by node ID
}

// A shard is a cluster.Shard, and what it takes to run jobs on it.
type shard struct {
	*cluster.Shard
	sites     *keyspace.Sites
	downUntil atomic.Int64 // in nanoseconds since the keyspace started
}

// New returns the keyspace of a node. Messages are delivered to broker, and what
// other nodes forward counts toward memory.
func New(node *cluster.Node, broker *pubsub.Broker, memory *budget.Pool) *Keyspace {
	return &Keyspace{
		node: node, broker: broker, memory: memory, started: time.Now(),
		bulk: semaphore.NewWeighted(maxBulkBytes), links: make(map[string]*link),
	}
}

// Handle implements keyspace.Keyspace.
func (k *Keyspace) Handle(kind keyspace.Kind, newHandler func() keyspace.Handler) {
	k.handlers[kind] = newHandler
}

// Publish implements keyspace.Keyspace.
func (k *Keyspace) Publish(m pubsub.Message) int { return k.node.Publish(cluster.Message(m)) }

// Deliver implements cluster.Host.
func (k *Keyspace) Deliver(m cluster.Message) int { return k.broker.Publish(pubsub.Message(m)) }

// Shards implements keyspace.Keyspace. It gives a node that has just started a
// moment to find its peers.
func (k *Keyspace) Shards() (int, error) {
	for k.loadShards() == nil {
		if time.Since(k.started) > leaderWait {
			return 0, errNoCluster
		}
		time.Sleep(retryRest)
	}
	return len(k.loadShards()), nil
}

// loadShards returns nil until the node is in a cluster.
func (k *Keyspace) loadShards() []*shard {
	if shards := k.shards.Load(); shards != nil {
		return *shards
	}
	var shards []*shard
	all := k.node.Shards()
	for _, s := range all {
		shards = append(shards, &shard{Shard: s, sites: keyspace.NewSites(keyspace.Site{
			Engine: s.Engine(), Shard: s.Number(), Shards: len(all),
			Publish: func(m pubsub.Message) { s.Publish(cluster.Message(m)) },
		})})
	}
	if shards == nil || k.shards.CompareAndSwap(nil, &shards) {
		return shards
	}
	return *k.shards.Load()
}

// run runs work if this node leads the shard, and returns the commit that its
// results must wait for. Otherwise it returns nil.
func (s *shard) run(work keyspace.Work) *cluster.Commit {
	for {
		var awaitMemory func()
		site := s.sites.Get()
		commit := s.Run(func() {
			site.Term = s.Term()
			awaitMemory = work.Run(site)
		})
		s.sites.Put(site)
		if awaitMemory == nil {
			return commit
		}
		awaitMemory()
	}
}

// An outcome is what became of a job. The numbers are part of the protocol.
type outcome byte

const (
	notRun outcome = iota
	committed
	uncertain

	outcomes // the number of them
)

// A localJob is a job that this node is to run.
type localJob struct {
	shard   *shard
	work    keyspace.Work
	commit  *cluster.Commit
	outcome outcome
}

// runAll runs every job before it waits for any, so that their commits overlap.
func (k *Keyspace) runAll(jobs []localJob) {
	if len(jobs) == 0 {
		return
	}
	size := 0
	for i := range jobs {
		size += jobs[i].work.Size()
	}
	if size > bulkBytes {
		weight := int64(min(size, maxBulkBytes))
		_ = k.bulk.Acquire(context.Background(), weight) // fails only when a context ends
		defer k.bulk.Release(weight)
	}
	for i := range jobs {
		jobs[i].commit = jobs[i].shard.run(jobs[i].work)
	}
	k.node.AwaitCommits(func() {
		for i := range jobs {
			switch j := &jobs[i]; {
			case j.commit == nil:
				j.outcome = notRun
			case j.commit.Wait() != nil:
				j.outcome = uncertain
			default:
				j.outcome = committed
			}
		}
	})
}
