// Package keyspace runs work where its keys live, and says when its results are
// safe to tell: at once in memory, after a sync on a disk, or after a commit in a
// cluster. Every front end reaches keys through it, and none can tell which it has.
package keyspace

import (
	"errors"
	"sync"

	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/pubsub"
)

// A Keyspace is all the keys of a server or a cluster. It is safe for concurrent use.
type Keyspace interface {
	// Shards returns how many parts the keys are in, or why that is not known yet.
	Shards() (int, error)
	// Do runs tasks side by side, and returns when the outcome of each is safe to
	// tell or has failed. Large results from other nodes wait for room in memory,
	// which the caller releases.
	Do(tasks []Task, memory *budget.Claim)
	// Publish delivers a message to the subscribers of every node, and counts them.
	Publish(pubsub.Message) int
	// Handle says how jobs of a kind that come from other nodes are run. It is
	// called before any arrive.
	Handle(Kind, func() Handler)
}

// A Task is a job for a shard, and how it went.
type Task struct {
	Shard int
	Job   Job
	// Err is nil, or one of this package's errors. Then the job's results mean nothing.
	Err error
}

// The ways in which a Task fails. Each error that Do sets wraps one of them.
var (
	// ErrUnavailable means that the job did not run, and is safe to try again.
	ErrUnavailable = errors.New("the command was not run")
	// ErrUncertain means that the job ran, or may have, and was not confirmed.
	ErrUncertain = errors.New("the command may or may not have taken effect")
)

// A Failure is the error of a Task, with the code that Redis clients know it by.
type Failure struct {
	Code, Text string
	// Outcome is ErrUnavailable or ErrUncertain.
	Outcome error
}

func (f *Failure) Error() string { return f.Text }
func (f *Failure) Unwrap() error { return f.Outcome }

// A Kind is a type of Job. The numbers are part of the protocol between nodes.
type Kind uint8

// The kinds.
const (
	Commands Kind = iota
	Limits

	Kinds // the number of them
)

// Work is something to do with the keys of one shard.
type Work interface {
	// Size returns about how many bytes the arguments take.
	Size() int
	// Run must wait for nothing but the locks of keys. If it lacks the memory to do
	// anything, it returns a function that waits for some, and is then run again.
	Run(*Site) (awaitMemory func())
}

// A Job is Work that can travel. If this process has the shard, only Run is called.
// Otherwise a Handler on another node makes a Received of it.
type Job interface {
	Work
	Kind() Kind
	// AppendRequest encodes the job for Handler.Decode.
	AppendRequest(b []byte) []byte
	// ReadResponse takes what Received.AppendResponse wrote. It must not keep b.
	ReadResponse(b []byte) error
}

// A Handler decodes the jobs that one other node sends.
type Handler interface {
	// Decode may be called concurrently. The job may refer to request until it is
	// released, and counts large results toward account.
	Decode(request []byte, account *budget.Account) (Received, error)
	// Close is called last, when the connection to that node has ended.
	Close()
}

// A Received is a job from another node.
type Received interface {
	Work
	AppendResponse(b []byte) []byte
	// Release is called last, whether or not the job ran.
	Release()
}

// A Site is a shard, as a running job sees it. The job must keep none of it.
type Site struct {
	Engine *engine.Engine
	// Tx is on Engine, in database 0.
	Tx *engine.Tx
	// Shard is its number, of Shards in all.
	Shard, Shards int
	// Term changes when the keys may have been another node's for a while.
	Term uint64
	// Publish delivers a message on every node, once the job's results are safe.
	Publish func(pubsub.Message)
}

// Sites reuses the Sites of one shard. It is safe for concurrent use.
type Sites struct{ pool sync.Pool }

// NewSites returns a source of copies of model, each with a Tx of its own.
func NewSites(model Site) *Sites {
	return &Sites{sync.Pool{New: func() any {
		site := model
		site.Tx = site.Engine.NewTx()
		return &site
	}}}
}

// Get returns a Site for the caller alone, until Put.
func (s *Sites) Get() *Site { return s.pool.Get().(*Site) }

// Put takes a Site back.
func (s *Sites) Put(site *Site) {
	site.Tx.Select(0)
	s.pool.Put(site)
}
