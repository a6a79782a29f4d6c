// Package engine is the keyspace of rlserver: keys that expire, and
// atomic rate-limit decisions on them. It knows nothing of protocols or disks,
// and can be embedded in any Go program.
//
// [Engine.Decide] and the methods beside it are all that most programs need.
// Everything that reads or changes keys, those included, goes through [Tx.Run].
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

const (
	// Databases is the number of separate keyspaces in an Engine.
	Databases = 16
	// Private is one more, for what a server keeps of its own. FlushAll and
	// the counts of keys leave it out.
	Private = Databases

	allDatabases = Databases + 1
)

// ErrClosed is returned by a call on an Engine that has been closed.
var ErrClosed = errors.New("the engine is closed")

// Options configure an Engine. The zero value is right for production.
type Options struct {
	// Clock replaces the system's clock.
	Clock Clock
	// Memory caps what the keys take. By default there is no cap.
	Memory *Memory
	// Logger is told of changes of the wall clock. By default nobody is.
	Logger *slog.Logger
}

// An Engine holds keys in memory. It is safe for concurrent use.
type Engine struct {
	stripes  [store.Stripes]stripe
	unlocked [allDatabases][store.Stripes]atomic.Pointer[store.Table] // a copy of each stripe's tables, for Prefetch
	clock    *steadyClock
	txs      sync.Pool // of *Tx, for the methods that take none
	memory   *Memory
	closed   bool // changed with all the locks held

	_ cpu.CacheLinePad // every decision reads what is above, and any core may write what is below

	pool       store.Pool
	epochs     epochs
	generation atomic.Uint64
	exports    exports
	txsMade    atomic.Uint32
	cursorTag  uint64     // see Scan
	realigning sync.Mutex // held while realigning every key

	reclaimFrom   atomic.Uint32 // the stripe at which reclaim goes on
	noneExpiredAt atomic.Int64  // the millisecond at which it last found nothing

	tokens         tokenSweeper
	usedSinceSweep atomic.Bool

	stopSweeper func()
}

// A stripe is the keys that share a lock.
type stripe struct {
	mu sync.Mutex
	// nanos is the latest time at which anything ran here. Callers read the
	// clock before they get the lock, so they may arrive out of order.
	nanos     int64
	changeLog // every lookup reads its first fields and the next two, so they stay together
	watched   map[watchID]watchedKey
	tables    [allDatabases]*store.Table // nil where there are no keys
	decisions [limit.EndOfAlgorithms]Outcomes

	number               uint
	following            bool
	unposted             int // bytes not yet added to Memory.used
	expired              int64
	refused, wouldRefuse sketch
	tokenSweeps          tokenSweeps

	_ cpu.CacheLinePad // the next stripe's lock is another core's to write
}

// New returns an empty Engine. Close it to free its memory, which is not the
// garbage collector's.
func New(opts Options) *Engine {
	if opts.Clock == nil {
		opts.Clock = theSystemClock()
	}
	logger := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	e := &Engine{clock: newSteadyClock(opts.Clock, logger), memory: cmp.Or(opts.Memory, NewMemory(0))}
	for i := range e.stripes {
		e.stripes[i].number = uint(i)
	}
	e.cursorTag = rand.Uint64N(cursorTags)
	e.startGeneration()
	e.pool.Resident = &e.memory.offHeap
	e.txs.New = func() any { return e.NewTx() }
	if stepped, ok := opts.Clock.(SteppedClock); ok {
		stepped.OnStep(func() { e.keepTime(context.Background()) })
	}
	e.stopSweeper = e.startSweeper()
	return e
}

// Close drops every key and stops the engine's background work. Calls that are
// under way finish first, and later ones return ErrClosed.
func (e *Engine) Close() {
	e.stopSweeper()
	e.NewTx().Run(AllLocks, Instant{}, func() { e.closed = true })
	e.Clear()
	e.pool.Close()
}

// Clear drops every key, the private ones too.
func (e *Engine) Clear() {
	tx := e.NewTx()
	tx.Run(AllLocks, Instant{}, func() {
		for db := range allDatabases {
			tx.flush(db)
		}
		e.clock.unset()
	})
}
