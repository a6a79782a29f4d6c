package keyspace

import (
	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/pubsub"
)

// A Disk makes an engine's changes durable. A *persist.Store is one.
type Disk interface {
	// Err returns why the disk is failing, or nil.
	Err() error
	// WaitDurable returns once every change so far is on the disk.
	WaitDurable() error
}

// Local is the Keyspace of one process: one engine, and so one shard.
//
// A hot path may skip Do and its jobs. It then checks Err, uses a Site of its own,
// and calls Sync before it replies.
type Local struct {
	sites  *Sites
	disk   Disk
	broker *pubsub.Broker
}

// NewLocal returns the keyspace of an engine. With a disk, results wait for it.
func NewLocal(e *engine.Engine, disk Disk, broker *pubsub.Broker) *Local {
	publish := func(m pubsub.Message) { broker.Publish(m) }
	return &Local{NewSites(Site{Engine: e, Shards: 1, Publish: publish}), disk, broker}
}

// NewSite returns a Site that is the caller's to keep.
func (l *Local) NewSite() *Site { return l.sites.Get() }

// Syncs reports whether Sync waits for anything.
func (l *Local) Syncs() bool { return l.disk != nil }

// Err returns why nothing should run now, or nil.
func (l *Local) Err() error {
	if l.disk == nil {
		return nil
	}
	return diskFailure(l.disk.Err(), "the command was not run", ErrUnavailable)
}

// Sync returns once all that has run so far is durable. Call it with no key locked.
func (l *Local) Sync() error {
	if l.disk == nil {
		return nil
	}
	return diskFailure(l.disk.WaitDurable(), "the command may or may not be kept", ErrUncertain)
}

func diskFailure(cause error, consequence string, outcome error) error {
	if cause == nil {
		return nil
	}
	return &Failure{"MISCONF", "the disk is failing, so " + consequence + ": " + cause.Error(), outcome}
}

// Shards implements Keyspace.
func (*Local) Shards() (int, error) { return 1, nil }

// Do implements Keyspace.
func (l *Local) Do(tasks []Task, _ *budget.Claim) {
	err := l.Err()
	if err == nil {
		for i := range tasks {
			site := l.sites.Get()
			for wait := tasks[i].Job.Run(site); wait != nil; wait = tasks[i].Job.Run(site) {
				wait()
			}
			l.sites.Put(site)
		}
		err = l.Sync()
	}
	for i := range tasks {
		tasks[i].Err = err
	}
}

// Publish implements Keyspace.
func (l *Local) Publish(m pubsub.Message) int { return l.broker.Publish(m) }

// Handle implements Keyspace. No jobs come from elsewhere.
func (*Local) Handle(Kind, func() Handler) {}
