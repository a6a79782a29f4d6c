package limiter

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"sync"

	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
)

// A dispatcher takes the requests of one call to their shards.
type dispatcher struct {
	*Limiter
	db, shards int
}

func (c dispatcher) shardOf(k engine.Key) int { return shardOf(k.Name(), c.shards) }

func (c dispatcher) task(shard int, r Request) keyspace.Task {
	return keyspace.Task{Shard: shard, Job: &job{limiter: c.Limiter, db: c.db, request: r}}
}

// round runs tasks side by side, and leaves each one's error in its Err.
func (c dispatcher) round(tasks []keyspace.Task) {
	c.keyspace.Do(tasks, new(budget.Claim)) // results are small, so they need no account
	for i := range tasks {
		if tasks[i].Err == nil {
			tasks[i].Err = tasks[i].Job.(*job).err
		}
	}
}

// A singleTask is all that send needs, kept for reuse so that a decision allocates nothing.
type singleTask struct {
	tasks  [1]keyspace.Task
	job    job
	memory budget.Claim
}

var singleTasks = sync.Pool{New: func() any { return new(singleTask) }}

func (c dispatcher) send(shard int, r Request) error {
	t := singleTasks.Get().(*singleTask)
	t.job.limiter, t.job.db, t.job.request = c.Limiter, c.db, r
	t.tasks[0] = keyspace.Task{Shard: shard, Job: &t.job}
	c.keyspace.Do(t.tasks[:], &t.memory)
	err := cmp.Or(t.tasks[0].Err, t.job.err)
	t.job.request, t.job.err = nil, nil
	t.memory.Set(0)
	singleTasks.Put(t)
	return err
}

// A job is a request on its way through the keyspace.
type job struct {
	limiter *Limiter
	db      int
	request Request
	err     error

	// addLock adds a key's lock to locks. It is kept with the job, because a new closure
	// for each Request.keys would be an allocation in every decision.
	locks   engine.Locks
	addLock func(engine.Key) bool
}

func (j *job) findLocks() engine.Locks {
	if j.addLock == nil {
		j.addLock = func(key engine.Key) bool {
			j.locks |= key.Lock()
			return true
		}
	}
	j.locks = 0
	j.request.keys(j.addLock)
	return j.locks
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
	locks := j.findLocks()
	site.Tx.Select(j.db)
	in := Scope{Tx: site.Tx, Site: site}
	apply := func() {
		in.Rules = j.limiter.Rules()
		j.err = j.limiter.Apply(in, j.request)
	}
	if undoesCharges(j.request) { // Run, unlike Change, ignores the memory cap
		site.Tx.Run(locks, site.Engine.Now(), apply)
		return nil
	}
	for {
		if full := site.Tx.Change(locks, site.Engine.Now(), apply); full != nil {
			if j.err = full; retriesWithLess(j.request) && in.shortage < noCharges {
				in.shortage++
				continue
			}
		}
		more, lacking := errors.AsType[LocksError](j.err)
		if !lacking {
			return nil
		}
		locks |= engine.Locks(more)
	}
}

// undoesCharges reports whether a request takes back what an earlier round reserved.
func undoesCharges(r Request) bool {
	switch r := r.(type) {
	case *leg:
		return r.action == takeBack
	case *mixedLeg:
		return r.step == undoReserved
	}
	return false
}

// retriesWithLess reports whether a request that hits the memory cap is tried again with a
// higher Scope.shortage, instead of failing.
func retriesWithLess(r Request) bool {
	switch r := r.(type) {
	case *Mixed:
		return true
	case *mixedLeg:
		return r.step <= lookAndReserve
	}
	return false
}

// requestTypes are the types of Request. Their indexes are part of the protocol between nodes.
var requestTypes = []reflect.Type{
	reflect.TypeFor[Group](), reflect.TypeFor[Check](), reflect.TypeFor[Settle](), reflect.TypeFor[Finish](),
	reflect.TypeFor[Assign](), reflect.TypeFor[Override](), reflect.TypeFor[Reset](), reflect.TypeFor[Unban](),
	reflect.TypeFor[Inspect](), reflect.TypeFor[leg](), reflect.TypeFor[tally](), reflect.TypeFor[settling](),
	reflect.TypeFor[Mixed](), reflect.TypeFor[mixedLeg](),
}

// AppendRequest implements keyspace.Job.
func (j *job) AppendRequest(b []byte) []byte {
	c := codec{out: append(b, byte(slices.Index(requestTypes, reflect.TypeOf(j.request).Elem())), byte(j.db))}
	j.request.arguments(&c)
	return c.out
}

// AppendResponse implements keyspace.Received.
func (j *job) AppendResponse(b []byte) []byte {
	c := codec{out: b}
	j.response(&c)
	return c.out
}

// ReadResponse implements keyspace.Job.
func (j *job) ReadResponse(b []byte) error {
	c := codec{reading: true, in: wire.NewReader(b)}
	j.response(&c)
	return c.in.Err()
}

func (j *job) response(c *codec) {
	if c.failure(&j.err); j.err == nil {
		j.request.results(c)
	}
}

// Release implements keyspace.Received.
func (*job) Release() {}

// A handler takes the requests of another node.
type handler struct{ limiter *Limiter }

// Decode implements keyspace.Handler.
func (h handler) Decode(encoded []byte, _ *budget.Account) (keyspace.Received, error) {
	c := codec{reading: true, in: wire.NewReader(encoded)}
	request := reflect.New(requestTypes[c.in.Below(len(requestTypes))]).Interface().(Request)
	j := &job{limiter: h.limiter, db: c.in.Below(engine.Databases), request: request}
	request.arguments(&c)
	return j, errors.Join(c.in.Err(), request.Validate())
}

// Close implements keyspace.Handler.
func (handler) Close() {}
