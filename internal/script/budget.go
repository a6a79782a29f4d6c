package script

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/metrics"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// What one run of a script may take.
const (
	maxRunTime     = time.Second
	maxHeapBytes   = 256 << 20
	maxStringBytes = 16 << 20
	maxCallDepth   = 1000
	maxArrayLength = 1 << 20
)

// A script that has run out of time is limited to probationRunTime, until probation
// passes with no further timeout. A client that repeats it would otherwise hold the
// locks of its keys, and in a cluster their shard's commits, for a second each time.
const (
	probation        = time.Minute
	probationRunTime = 10 * time.Millisecond
)

// maxTime returns how long the script may run for now.
func (s *Script) maxTime() time.Duration {
	if at := s.overranAt.Load(); at != nil && time.Since(*at) < probation {
		return probationRunTime
	}
	return maxRunTime
}

// The library counts its work in steps of about a nanosecond, and so notices a
// burst of allocation sooner than the watchdog would.
const (
	bytesPerWork = 4
	checkEvery   = 8192
	heapEvery    = time.Millisecond
	// pauseCost is what the first long gap between two checks counts for. A
	// machine that was paused should not cut short the scripts that it was running.
	pauseCost = maxRunTime / 4
)

var (
	errLongArray  = fmt.Errorf("it made an array of %d elements", maxArrayLength)
	errLongString = fmt.Errorf("it made a string of over %d MiB", maxStringBytes>>20)
)

func init() {
	// gopher-lua fills a table's array up to any index below this, so that
	// t[60000000] = 1 would take a gigabyte.
	lua.MaxArrayIndex = maxArrayLength
}

// largeStringBytes is the length above which a string needs Budget.Strings.
const largeStringBytes = 256 << 10

var errNoMemory = errors.New("there is no memory for a string that it makes")

// A Budget holds the time that a script has run for, over all the tries of one
// call. The zero value is a full one.
type Budget struct {
	// MaxHeapBytes lowers the limit on memory, unless it is zero.
	MaxHeapBytes int64
	// Strings, unless it is nil, is asked for the memory of each large string. If it
	// has none, the script is cut short.
	Strings interface{ Expect(bytes int) bool }

	maxTime time.Duration
	spent   time.Duration
	paused  bool // one long gap has been counted as pauseCost
	retried bool
}

// Spent returns how long a script that was cut short ran for.
func (b *Budget) Spent() time.Duration { return b.spent }

// A meter measures one try. So that a short script never reads the clock, a first
// try is timed from its first check.
type meter struct {
	Budget
	tick      uint64
	unchecked int
	checkedAt time.Time

	heapAt    time.Duration // the time spent when the heap was last measured
	leastHeap uint64
}

func (m *meter) start(b Budget) {
	*m = meter{Budget: b, heapAt: b.spent}
	if !b.retried { // else the first poll checks
		m.tick = armTicker()
	}
}

// stop returns the budget for another try.
func (m *meter) stop() Budget {
	m.readClock()
	m.retried = true
	return m.Budget
}

// work accounts for n steps, and cuts the script short if it is over budget.
func (v *vm) work(n int) {
	v.meter.unchecked += n
	if v.meter.unchecked >= checkEvery || v.meter.ticked() {
		v.checkBudget()
	}
}

// allocate accounts for adding to a string that is being put together.
func (v *vm) allocate(has, more int) {
	v.checkLength(has, more)
	if memory := v.meter.Strings; has+more > largeStringBytes && memory != nil && !memory.Expect(has+more) {
		v.abort(errNoMemory)
	}
	v.work(1 + more/bytesPerWork)
}

// checkLength cuts the script short if adding to a string would make it too long.
func (v *vm) checkLength(has, more int) {
	if more > maxStringBytes-has {
		v.abort(errLongString)
	}
}

func (v *vm) checkBudget() {
	if err := v.meter.check(); err != nil {
		v.abort(err)
	}
}

func (m *meter) readClock() {
	now := time.Now()
	if !m.checkedAt.IsZero() {
		m.spend(now.Sub(m.checkedAt))
	}
	m.checkedAt = now
}

func (b *Budget) spend(gap time.Duration) {
	if gap > pauseCost && !b.paused {
		gap, b.paused = pauseCost, true
	}
	b.spent += gap
}

func (m *meter) check() error {
	m.unchecked, m.tick = 0, armTicker()
	m.readClock()
	if m.spent > maxRunTime {
		return fmt.Errorf("it ran for over %v", maxRunTime)
	}
	if m.spent > m.maxTime {
		return fmt.Errorf("it ran for over %v, which is all it gets after running for over %v", m.maxTime, maxRunTime)
	}
	if m.spent-m.heapAt < heapEvery {
		return nil
	}

	// Go cannot say who holds memory, only how much the process does. Over
	// this short a time, growth on this scale is the script's.
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	size := heap[0].Value.Uint64()
	if m.leastHeap == 0 || size < m.leastHeap {
		m.leastHeap = size
	}
	m.heapAt = m.spent
	if most := min(cmp.Or(m.MaxHeapBytes, maxHeapBytes), maxHeapBytes); size-m.leastHeap > uint64(most) {
		return fmt.Errorf("it took over %d MiB of memory", most>>20)
	}
	return nil
}
