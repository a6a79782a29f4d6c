package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Clock is the two clocks of an operating system. It must be safe for
// concurrent use.
type Clock interface {
	// Wall returns the date and time, which may be stepped either way.
	Wall() time.Time
	// Elapsed returns the time since some fixed moment, including any for which
	// the machine was suspended. It never goes back.
	Elapsed() time.Duration
}

// A BootClock is a Clock whose Elapsed runs on from one process to the next. An
// engine that restarts on one knows exactly how long it was down.
type BootClock interface {
	Clock
	// BootID names the moment from which Elapsed counts. It is empty if unknown.
	BootID() string
}

// A SteppedClock is a Clock that announces the steps of its wall clock. An engine
// polls any other, which would make a test on a clock moved by hand depend on luck.
type SteppedClock interface {
	Clock
	// OnStep has notify called just before each step, and just after it.
	OnStep(notify func())
}

// systemClock is the machine's BootClock.
//
// The time since boot takes a system call to read. Go's monotonic clock takes
// none, but stops while the machine is suspended. So Elapsed reads Go's clock, and
// adds the difference between the two, which it measures at most once a millisecond.
type systemClock struct {
	start     time.Time
	bootID    string
	toBoot    atomic.Int64 // the time since boot, less the time since start; only rises
	measureAt atomic.Int64 // in nanoseconds since start
	measuring sync.Mutex
}

var theSystemClock = sync.OnceValue(func() *systemClock { return &systemClock{start: time.Now(), bootID: bootID()} })

func (*systemClock) Wall() time.Time  { return time.Now() }
func (c *systemClock) BootID() string { return c.bootID }

func (c *systemClock) Elapsed() time.Duration {
	running := time.Since(c.start)
	if int64(running) >= c.measureAt.Load() {
		c.measure()
	}
	return running + time.Duration(c.toBoot.Load())
}

func (c *systemClock) measure() {
	c.measuring.Lock()
	defer c.measuring.Unlock()
	// In this order, a delay between the two readings can only make the difference too low.
	booted := sinceBoot()
	running := time.Since(c.start)
	c.toBoot.Store(max(c.toBoot.Load(), int64(booted-running)))
	c.measureAt.Store(int64(running + time.Millisecond))
}
