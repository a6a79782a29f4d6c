package forward

import (
	"slices"
	"sync"
	"time"

	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
)

// An attempt is one try at some tasks: those for this node, and a request to each other.
type attempt struct {
	pending  []*keyspace.Task // not known to have run
	local    []localJob
	localFor []*keyspace.Task
	requests []*request
}

var attempts = sync.Pool{New: func() any { return new(attempt) }}

// Do implements keyspace.Keyspace. Shards must have succeeded first.
func (k *Keyspace) Do(tasks []keyspace.Task, memory *budget.Claim) {
	a := attempts.Get().(*attempt)
	defer attempts.Put(a)
	for i := range tasks {
		tasks[i].Err = nil
		a.pending = append(a.pending, &tasks[i])
	}
	var waitingSince time.Duration
	for k.try(a, memory); len(a.pending) > 0; k.try(a, memory) {
		now := time.Since(k.started)
		if waitingSince == 0 {
			waitingSince = now
		}
		a.pending = slices.DeleteFunc(a.pending, func(task *keyspace.Task) bool {
			downUntil := &k.loadShards()[task.Shard].downUntil
			if now-waitingSince >= leaderWait || int64(now) < downUntil.Load() {
				downUntil.Store(int64(now + stillDown))
				task.Err = errNoLeader
			}
			return task.Err != nil
		})
		if len(a.pending) > 0 {
			time.Sleep(retryRest)
		}
	}
}

// try gives each pending task to its shard's leader, and leaves pending those that did not run.
func (k *Keyspace) try(a *attempt, memory *budget.Claim) {
	shards, tasks := k.loadShards(), a.pending
	a.pending = a.pending[:0] // it is refilled no faster than it is read
	for _, task := range tasks {
		s := shards[task.Shard]
		leader, known := s.Leader()
		switch {
		case !known:
			a.pending = append(a.pending, task)
		case s.IsSelf(leader):
			a.local, a.localFor = append(a.local, localJob{shard: s, work: task.Job}), append(a.localFor, task)
		default:
			r := a.requestOn(k.linkTo(leader))
			r.tasks = append(r.tasks, task)
		}
	}
	clear(tasks[len(a.pending):])

	for _, r := range a.requests {
		r.send()
	}
	k.runAll(a.local)
	for i, task := range a.localFor {
		k.record(a, task, a.local[i].outcome)
	}
	for _, r := range a.requests {
		r.await(memory)
		for i, task := range r.tasks {
			k.record(a, task, r.outcomes[i])
		}
		r.release()
	}
	a.local, a.localFor, a.requests = emptied(a.local), emptied(a.localFor), emptied(a.requests)
}

func (a *attempt) requestOn(l *link) *request {
	for _, r := range a.requests {
		if r.link == l {
			return r
		}
	}
	a.requests = append(a.requests, newRequest(l))
	return a.requests[len(a.requests)-1]
}

func (k *Keyspace) record(a *attempt, task *keyspace.Task, o outcome) {
	switch downUntil := &k.loadShards()[task.Shard].downUntil; {
	case o == notRun:
		a.pending = append(a.pending, task)
	case o == uncertain:
		task.Err = errUncertain
	case downUntil.Load() != 0:
		downUntil.Store(0)
	}
}

// emptied returns s with no items, and nothing left alive in its array.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
