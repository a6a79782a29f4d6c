// Package limiter answers typed requests for decisions, wherever their keys live.
// It is the one place that chooses a key's limits from rules, plans and overrides.
//
// [Limiter.Do] is for a front end: it returns once the answer is durable, from
// whichever nodes lead the keys. [Limiter.Apply] is for a caller that is already
// in a transaction on them, as a RESP command is.
//
// A request whose keys are on one shard goes whole to that shard's leader, as a job.
// Any other is split into legs, one for each shard, which are sent in rounds: see
// split for a Check or a Group, mixedSplit for a Mixed, and settling for the rest.
package limiter

import (
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/keyspace"
	"rlserver/internal/logging"
	"rlserver/rules"
)

var (
	// ErrNoRules is returned by a Limiter that has no rules at all, for a request that needs some.
	ErrNoRules = errors.New("the server has no rules: start it with --rules")
	// ErrNoPlan is returned for a plan that the rules do not have.
	ErrNoPlan = errors.New("the rules have no plan")
	// ErrNoUnit is returned for a unit that no limit in the rules counts.
	ErrNoUnit = errors.New("no limit in the rules counts the unit")
	// ErrOtherShard is returned by Apply for a key whose rule has a shared count on another shard.
	ErrOtherShard = errors.New("the key's rule has a shared count on another shard")
)

// A LocksError is returned by Apply for a request that needs these locks, since a
// rule has a shared count. Nothing has changed, and the caller should apply the
// request again with them. [Limiter.SharedLocks] finds them beforehand.
type LocksError engine.Locks

func (LocksError) Error() string { return "the transaction does not hold the lock of a shared count" }

// A Limiter is safe for concurrent use.
type Limiter struct {
	// Warnings is where the operator is told of a plan that has left the rules. It
	// writes to slog's default logger, unless it is replaced before the first request.
	Warnings *logging.Throttled

	keyspace keyspace.Keyspace
	rules    func() *rules.Rules
	sharing  atomic.Pointer[sharing]

	// These are for calls with keys on several shards.
	suspects suspects
	repeats  repeats
	admitted admissions
}

// New returns a Limiter on some keys, which also answers the requests that other
// nodes forward. inForce gives the rules at each moment, and may be nil.
func New(keys keyspace.Keyspace, inForce func() *rules.Rules) *Limiter {
	l := &Limiter{Warnings: logging.NewThrottled(slog.Default()), keyspace: keys, rules: inForce}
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
// If the error is keyspace.ErrUncertain, the request may have taken effect. After any
// other it has not, except as [Mixed] says.
func (l *Limiter) Do(r Request) error { return l.DoIn(0, r) }

// DoIn is Do on any database.
func (l *Limiter) DoIn(db int, r Request) error {
	if err := r.Validate(); err != nil {
		return err
	}
	mixed, isMixed := r.(*Mixed)
	if isMixed && len(mixed.Parts) == 0 {
		mixed.Allowed = true
		l.admitted[0].Add(1) // index 0 is for calls that no limit applies to
		return nil
	}
	shards, err := l.keyspace.Shards()
	if err != nil {
		return err
	}
	on := dispatcher{l, db, shards}
	if shards == 1 {
		return on.send(0, r)
	}
	_, isGroup := r.(*Group)
	wide, canSplit := r.(splittable)
	byRules := canSplit && !isGroup && !isMixed // those two bring their own limits
	if shard, together := l.ShardOf(slices.Collect(r.keys), byRules, shards); together {
		// The leader's rules may have a shared count that this node's do not have yet.
		if err := on.send(shard, r); !errors.Is(err, ErrOtherShard) {
			return err
		}
	}
	return wide.split(on)
}

// ShardOf returns the shard of the first of some keys, and reports whether all the
// others are there too. With byRules, so must their rules' shared counts be.
func (l *Limiter) ShardOf(keys []engine.Key, byRules bool, shards int) (shard int, together bool) {
	shard = shardOf(keys[0].Name(), shards)
	inForce := l.Rules()
	for i, key := range keys {
		if i > 0 && shardOf(key.Name(), shards) != shard {
			return shard, false
		}
		if !byRules {
			continue
		}
		if shared := l.sharedKey(inForce, key); shared != nil && shardOf(shared, shards) != shard {
			return shard, false
		}
	}
	return shard, true
}

func shardOf(key []byte, shards int) int { return slotmap.ShardOf(slotmap.SlotOf(key), shards) }

// A Scope is where a request is applied.
type Scope struct {
	// Tx holds the locks of the request's keys.
	Tx *engine.Tx
	// Rules are those to go by, from [Limiter.Rules].
	Rules *rules.Rules
	// Matches caches the rules that keys have matched. It may be nil.
	Matches *rules.Batch
	// Site is the shard that Tx is on. It may be nil if that has all the keys.
	Site *keyspace.Site

	shortage shortage // set by job.Run when it tries a Mixed again
}

// Apply answers a valid request inside a transaction. An error means that it changed nothing.
func (l *Limiter) Apply(in Scope, r Request) error { return r.apply(in, l) }
