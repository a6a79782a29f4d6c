// Package limiter answers typed requests for decisions, wherever their keys live.
// It is the one place that applies rules.
//
// [Limiter.Do] is for a front end: it returns once the answer is durable, from
// whichever node leads the keys. [Limiter.Apply] is for a caller that is already
// in a transaction on them, as a RESP command is.
package limiter

import (
	"errors"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/rules"
)

var (
	// ErrNoRules is returned for a Check by a Limiter that has no rules at all.
	ErrNoRules = errors.New("the server has no rules: start it with --rules")
	// ErrCrossSlot is returned for keys that a cluster of several shards cannot change together.
	ErrCrossSlot = errors.New("the keys are not in one slot")
)

// A Limiter is safe for concurrent use.
type Limiter struct {
	keyspace keyspace.Keyspace
	rules    func() *rules.Rules
}

// New returns a Limiter on some keys, which also answers the requests that other
// nodes forward. inForce gives the rules at each moment, and may be nil.
func New(keys keyspace.Keyspace, inForce func() *rules.Rules) *Limiter {
	l := &Limiter{keys, inForce}
	keys.Handle(keyspace.Limits, func() keyspace.Handler { return handler{l} })
	return l
}

// Rules returns the rules in force, or nil if there are none.
func (l *Limiter) Rules() *rules.Rules {
	if l.rules == nil {
		return nil
	}
	return l.rules()
}

// Do answers a request on database 0. After an error its results mean nothing.
// Whether it took effect is then known from keyspace.ErrUncertain: any other error
// means that it did not.
func (l *Limiter) Do(r Request) error {
	if err := r.Validate(); err != nil {
		return err
	}
	shard, err := l.shardOf(r)
	if err != nil {
		return err
	}
	j := &job{limiter: l, request: r}
	j.tasks[0] = keyspace.Task{Shard: shard, Job: j}
	l.keyspace.Do(j.tasks[:], &j.memory)
	if err := j.tasks[0].Err; err != nil {
		return err
	}
	return j.err
}

// Apply answers a valid request inside a transaction that holds the locks of its keys.
func (l *Limiter) Apply(tx *engine.Tx, r Request) error { return r.apply(tx, l) }

func (l *Limiter) shardOf(r Request) (int, error) {
	shards, err := l.keyspace.Shards()
	if err != nil || shards == 1 {
		return 0, err
	}
	slot := -1
	for key := range r.keys {
		if other := slotmap.SlotOf(key.Name()); slot < 0 {
			slot = other
		} else if other != slot {
			return 0, ErrCrossSlot
		}
	}
	return slotmap.ShardOf(slot, shards), nil
}

// A job is a request on its way through the keyspace.
type job struct {
	limiter *Limiter
	request Request
	err     error

	tasks  [1]keyspace.Task
	memory budget.Claim // results are small, so it needs no account
}

// Kind implements keyspace.Job.
func (*job) Kind() keyspace.Kind { return keyspace.Limits }

// Size implements keyspace.Work.
func (j *job) Size() (bytes int) {
	const termsBytes = 64
	for key := range j.request.keys {
		bytes += len(key.Name()) + termsBytes
	}
	return bytes
}

// Run implements keyspace.Work.
func (j *job) Run(site *keyspace.Site) (awaitMemory func()) {
	var locks engine.Locks
	for key := range j.request.keys {
		locks |= key.Lock()
	}
	if full := site.Tx.Change(locks, site.Engine.Now(), func() { j.err = j.limiter.Apply(site.Tx, j.request) }); full != nil {
		j.err = full
	}
	return nil
}

// Release implements keyspace.Received.
func (*job) Release() {}
