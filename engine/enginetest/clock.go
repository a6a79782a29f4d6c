// Package enginetest provides a clock that tests move by hand.
package enginetest

import (
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Start is the time at which every Clock starts: a midnight, UTC, and so the
// boundary of any window that divides a day.
var Start = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

// A Clock is an engine.Clock that stands still until it is moved. The zero
// value is ready, and it is safe for concurrent use.
type Clock struct {
	elapsed, stepped atomic.Int64

	mu       sync.Mutex
	bootID   string
	notified []func()
}

// Advance lets time pass.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// StepWall sets the wall clock forward or back, with no time passing. An engine
// believes the step once the clock has been advanced by engine.DoubtFor.
func (c *Clock) StepWall(d time.Duration) {
	c.notify()
	c.stepped.Add(int64(d))
	c.notify()
}

// Rebooted returns the clock of the machine's next boot. Its wall clock is the same.
func (c *Clock) Rebooted() *Clock {
	next := new(Clock)
	next.stepped.Store(int64(c.Wall().Sub(Start)))
	return next
}

// BootID implements engine.BootClock. Each Clock has its own.
func (c *Clock) BootID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bootID == "" {
		c.bootID = rand.Text()
	}
	return c.bootID
}

// OnStep implements engine.SteppedClock.
func (c *Clock) OnStep(notify func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notified = append(c.notified, notify)
}

func (c *Clock) notify() {
	c.mu.Lock()
	notified := slices.Clone(c.notified)
	c.mu.Unlock()
	for _, notify := range notified {
		notify()
	}
}

// Wall implements engine.Clock.
func (c *Clock) Wall() time.Time { return Start.Add(c.Elapsed() + time.Duration(c.stepped.Load())) }

// Elapsed implements engine.Clock.
func (c *Clock) Elapsed() time.Duration { return time.Duration(c.elapsed.Load()) }
