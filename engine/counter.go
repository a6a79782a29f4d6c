package engine

import (
	"math"
	"sync/atomic"
	"unsafe"

	"rlserver/engine/limit"
)

// A Counter counts verdicts for a caller, such as those under one rule. It is safe
// for concurrent use, and the zero value is ready.
//
// It starts as a few bytes that all cores share, since most counters are seldom used.
// If cores keep colliding on those, it grows by a KiB and gives each Tx one of several
// cache lines to count in. See BenchmarkCounter.
type Counter struct {
	shared     [outcomes]atomic.Int32
	collisions atomic.Int32
	cells      atomic.Pointer[[counterCells]counterCell] // nil until it has grown
}

// An outcome is a field of Outcomes.
type outcome int

const (
	admitted outcome = iota
	refused
	wouldRefuse

	outcomes
)

const (
	counterCells   = 16
	cacheLineBytes = 64
	// A Counter grows after this many collisions, unless they are rarer than one in
	// rareCollisions counts. So chance collisions never add up to growth.
	leastCollisions, rareCollisions = 32, 1024
)

type counterCell struct {
	counts [outcomes]atomic.Int64
	_      [cacheLineBytes - unsafe.Sizeof([outcomes]int64{})]byte
}

// Count adds a verdict to c, and takes it off again if the changes so far are rolled back.
func (tx *Tx) Count(c *Counter, verdict *limit.Decision) {
	o := outcomeOf(verdict)
	if c.add(o, tx.counterCell, 1); tx.journal.open() {
		tx.journal.objects.Add(func() { c.add(o, tx.counterCell, -1) })
	}
}

func outcomeOf(verdict *limit.Decision) outcome {
	switch {
	case !verdict.Allowed:
		return refused
	case verdict.WouldRefuse:
		return wouldRefuse
	}
	return admitted
}

func (c *Counter) add(o outcome, cell uint8, delta int32) {
	for {
		if cells := c.cells.Load(); cells != nil {
			cells[cell%counterCells].counts[o].Add(int64(delta))
			return
		}
		n := c.shared[o].Load()
		if n < math.MaxInt32 && c.shared[o].CompareAndSwap(n, n+delta) {
			return
		}
		if n == math.MaxInt32 || c.collisions.Add(1) >= max(leastCollisions, n/rareCollisions) {
			c.cells.CompareAndSwap(nil, new([counterCells]counterCell))
		}
	}
}

// Outcomes returns the counts so far.
func (c *Counter) Outcomes() Outcomes {
	return Outcomes{Admitted: c.total(admitted), Refused: c.total(refused), WouldRefuse: c.total(wouldRefuse)}
}

func (c *Counter) total(o outcome) int64 {
	total := int64(c.shared[o].Load())
	if cells := c.cells.Load(); cells != nil {
		for i := range cells {
			total += cells[i].counts[o].Load()
		}
	}
	return total
}
