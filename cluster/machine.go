package cluster

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"rlserver/cluster/internal/wake"
	"rlserver/engine"
)

// errVoid is what Apply returns for a void entry; see decodeEntry.
var errVoid = errors.New("the entry is from an earlier term")

// A machine is a shard's raft.FSM. Its true state is the committed log, of which the
// engine is a view. On a leader the engine is ahead of the log, so a leader that
// steps down with uncommitted changes has to rebuild the engine from the log.
type machine struct {
	replica   *replica
	engine    *engine.Engine
	tx        *engine.Tx
	rewritten wake.Signal // signalled when a log rewrite ends

	applied atomic.Uint64 // the index of the last entry of changes; written with mu held
	// reading is held for reading by whoever reads the log, and for writing to truncate it.
	reading sync.RWMutex

	mu         sync.Mutex
	leaderTerm *leaderTerm // nil on a follower
	stale      bool        // the engine has to be rebuilt
	pending    assembler
	// The latest log rewrite to start, and the latest to have ended: the index of its
	// first entry, and the size of the log from there on.
	started, ended struct {
		index uint64
		bytes int
	}
}

func newMachine(r *replica) *machine {
	return &machine{replica: r, engine: r.shard.engine, tx: r.shard.engine.NewTx(), rewritten: wake.New()}
}

// Apply implements raft.FSM.
func (m *machine) Apply(outline *raft.Log) any {
	log, err := wholeEntry(m.replica.logs, outline)
	if err != nil {
		m.miss(outline.Index)
		return err
	}
	e, ok := decodeEntry(log)
	if !ok {
		return errVoid
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied.Store(e.index)
	if m.track(e) {
		m.rewritten.Send()
	}
	if m.leaderTerm != nil && m.leaderTerm.term == log.Term {
		// The leader's engine is where these changes came from.
		m.leaderTerm.proposed = e.flags.has(continuesInNext)
		return nil
	}
	m.stepDown()
	if !m.stale {
		m.check(m.load(e))
	}
	m.rebuildIfStale()
	return nil
}

// miss is Apply for an entry that cannot be read. The engine is stale until it is
// rebuilt or restored, and a rebuild that fails logs why.
func (m *machine) miss(index uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied.Store(index)
	m.stepDown()
	m.stale = true
	m.rebuildIfStale()
}

// StoreConfiguration implements raft.ConfigurationStore. Without it, Raft refuses
// to take a snapshot while the last entry is a change of members.
func (*machine) StoreConfiguration(uint64, raft.Configuration) {}

func (m *machine) load(e entry) error { return m.pending.add(e, m.tx.Apply) }

// track follows the size of the log and its rewrites, and reports whether e ends one.
func (m *machine) track(e entry) (ends bool) {
	if e.flags.has(startsRewrite) {
		m.started.index, m.started.bytes = e.index, 0
	}
	m.started.bytes += len(e.changes)
	m.ended.bytes += len(e.changes) + entryOverhead
	ends = e.flags.has(endsRewrite) && m.started.index != 0
	if ends {
		m.ended = m.started
	}
	return ends
}

// check marks the engine stale if loading it failed.
func (m *machine) check(err error) {
	m.stale = err != nil
	if m.stale && !errors.Is(err, errOvertaken) {
		m.replica.node.config.Logger.Error("cannot bring a shard's keys up to date; it will be tried again", "shard", m.replica.number, "error", err)
	}
}

// stepDown makes the engine a follower's, if it is not. It is called with m.mu held.
func (m *machine) stepDown() {
	if m.leaderTerm != nil {
		m.leaderTerm.close()
		m.stale = m.engine.Follow() || m.leaderTerm.proposed
		m.leaderTerm = nil
	}
}

func (m *machine) rebuildIfStale() {
	if m.stale {
		m.engine.Clear()
		m.pending = assembler{}
		m.check(m.replica.readEntries(0, m.applied.Load(), m.load))
	}
}

// Restore implements raft.FSM.
func (m *machine) Restore(snapshot io.ReadCloser) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stepDown()
	m.engine.Clear()
	m.pending, m.started.index, m.ended.index, m.ended.bytes = assembler{}, 0, 0, 0
	last, err := readSnapshot(snapshot, anyIndex, func(e entry) error {
		m.track(e)
		return m.load(e)
	})
	m.applied.Store(last)
	m.stale = err != nil
	return err
}

// Snapshot implements raft.FSM.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// With no rewrite known, the index is 0, and the snapshot has all that is stored.
	return snapshot{m.replica, m.ended.index, m.applied.Load()}, nil
}

// noMachine is the membership group's raft.FSM. Its log has only configurations, and is never truncated.
type noMachine struct{}

func (noMachine) Apply(*raft.Log) any                 { return nil }
func (noMachine) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }
func (noMachine) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
