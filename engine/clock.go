package engine

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
)

// An engine keeps two times.
//
// Steady time measures every duration and deadline. It starts at the date of the
// first wall clock that it meets, and from then on moves only as time passes.
//
// The believed date is steady time less the skew. Calendars go by it, and it is
// the only date that callers see. When the wall clock departs from it, the wall
// clock is doubted. If it stays so for DoubtFor, the skew changes.
//
// stamp.go carries both times to the next process or leader, and realign.go moves
// the open windows when the skew changes.

const (
	// DoubtFor is how long a wall clock has to stay changed before it is believed.
	DoubtFor = 5 * time.Minute

	// clockTolerance is how far two clocks can differ and still agree. It is above
	// the delay with which a follower hears its leader's time, so that a failover
	// realigns nothing.
	clockTolerance = 250 * time.Millisecond
	// maxWobble is the largest step that a doubted clock can take and still count
	// as staying changed. Without it, one that is nudged every minute would never be believed.
	maxWobble = 10 * time.Second
	// pollEvery is how often the wall clock is read.
	pollEvery = 100 * time.Millisecond
)

// A wall clock is read as being within these, so that nanoseconds cannot overflow.
var (
	earliestDate = time.Unix(1, 0)
	latestDate   = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// An Instant is a reading of an engine's steady time.
type Instant struct {
	nanos int64
	base  *timebase
}

// Sub returns the time that passed between an earlier instant and i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i.nanos - earlier.nanos) }

func (i Instant) milli() int64 { return i.nanos / int64(time.Millisecond) }

// A timebase turns a Clock's Elapsed into the engine's two times. It is replaced, never changed.
type timebase struct {
	origin time.Duration // steady time at Elapsed zero
	skewMs int64
	// oldSkewMs is the skew by which some windows may still end. Once all keys
	// are realigned, it equals skewMs.
	oldSkewMs int64
	// unset marks a follower that has yet to hear its leader's time. It must expire nothing.
	unset bool
}

func (b *timebase) realigning() bool { return b.oldSkewMs != b.skewMs }

// dateOrigin returns the believed date at Elapsed zero.
func (b *timebase) dateOrigin() time.Duration {
	return b.origin - time.Duration(b.skewMs)*time.Millisecond
}

// A steadyClock keeps an engine's two times. It is safe for concurrent use.
type steadyClock struct {
	source Clock
	logger *slog.Logger
	boot   int64 // a hash of the BootID, or zero
	// startOrigin is the wall clock's date at Elapsed zero, as it was when the engine started.
	startOrigin time.Duration

	base   atomic.Pointer[timebase]
	pollAt atomic.Int64 // in Elapsed nanoseconds

	mu        sync.Mutex // held to write the two above, and for all below
	following bool
	doubt     doubt
	timeline  int64
	bearings  map[int64]*bearing // by timeline
	// uncounted is time that the wall clock says has passed while nobody led. It
	// is added to steady time if that clock comes to be believed.
	uncounted time.Duration
}

// A doubt is a wall clock that differs from the believed date. It is zero while they agree.
type doubt struct {
	since         time.Duration // by Elapsed
	latest, least time.Duration // how far ahead the wall clock is, and the nearest that it has come
}

func newSteadyClock(source Clock, logger *slog.Logger) *steadyClock {
	c := &steadyClock{source: source, logger: logger, bearings: make(map[int64]*bearing)}
	if booted, ok := source.(BootClock); ok && booted.BootID() != "" {
		c.boot = int64(xxh3.HashString(booted.BootID())>>1 | 1)
	}
	c.startOrigin = c.wallOrigin()
	c.startTimeline(timebase{origin: c.startOrigin})
	return c
}

func (c *steadyClock) now() Instant {
	elapsed := c.source.Elapsed()
	if int64(elapsed) >= c.pollAt.Load() {
		c.poll()
	}
	base := c.base.Load()
	return Instant{int64(base.origin + elapsed), base}
}

// startTimeline sets steady time by a guess; see stamp.
func (c *steadyClock) startTimeline(base timebase) {
	c.timeline = 1 + rand.Int64N(1<<35-1)
	c.bearings[c.timeline] = &bearing{origin: base.origin, heardAt: c.source.Elapsed(), current: true, paceOrigin: base.origin}
	c.base.Store(&base)
}

// wallOrigin returns the date at Elapsed zero, by the wall clock as it is now.
func (c *steadyClock) wallOrigin() time.Duration {
	// Being descheduled between two readings must not pass for a step.
	const tries, prompt = 5, time.Millisecond
	for try := 1; ; try++ {
		before, wall, after := c.source.Elapsed(), c.source.Wall(), c.source.Elapsed()
		if after-before > prompt && try < tries {
			continue
		}
		switch {
		case wall.Before(earliestDate):
			wall = earliestDate
		case wall.After(latestDate):
			wall = latestDate
		}
		return time.Duration(wall.UnixNano()) - after
	}
}

// poll compares the wall clock with the believed date, and believes it if it is time to.
func (c *steadyClock) poll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed, base := c.source.Elapsed(), c.base.Load()
	c.pollAt.Store(int64(elapsed + pollEvery))
	if c.following {
		return
	}
	c.compare(elapsed)
	if c.doubt.latest != 0 && elapsed-c.doubt.since >= DoubtFor && !base.realigning() {
		c.believe(*base)
		c.compare(elapsed)
	}
}

// compare brings the doubt up to date.
func (c *steadyClock) compare(elapsed time.Duration) {
	ahead, d := c.wallOrigin()-c.base.Load().dateOrigin(), &c.doubt
	switch {
	case ahead.Abs() <= clockTolerance:
		if d.latest != 0 {
			c.logger.Info("the wall clock is back where it was; nothing has changed")
		}
		*d, c.uncounted = doubt{}, 0
	case d.latest == 0 || (ahead > 0) != (d.latest > 0) || (ahead-d.latest).Abs() > maxWobble:
		c.logger.Warn("the wall clock has changed; it is ignored unless it stays so", "by", ahead.Round(time.Millisecond), "for", DoubtFor)
		*d = doubt{since: elapsed, latest: ahead, least: ahead}
	default:
		if d.latest = ahead; ahead.Abs() < d.least.Abs() {
			d.least = ahead
		}
	}
}

// believe moves the believed date as far as the wall clock has stood throughout the doubt.
func (c *steadyClock) believe(base timebase) {
	step := c.doubt.least.Round(time.Millisecond)
	downtime := max(0, min(step, c.uncounted))
	if (step-c.uncounted).Abs() <= clockTolerance && c.uncounted > 0 {
		downtime = step
	}
	c.logger.Warn("the wall clock has stayed changed, and is now believed", "by", step, "as_downtime", downtime)
	c.doubt, c.uncounted = doubt{}, 0
	base.origin += downtime
	base.skewMs -= (step - downtime).Milliseconds()
	if downtime > 0 {
		c.startTimeline(base)
	} else {
		c.base.Store(new(base))
	}
}

// Now reads the engine's clock.
func (e *Engine) Now() Instant { return e.clock.now() }

// ClockDoubt returns how far the wall clock is ahead of the date that the engine
// believes, or zero if they agree. A follower goes by its leader's date, and
// reports zero unless it is sure of that.
func (e *Engine) ClockDoubt() time.Duration {
	c := e.clock
	c.poll()
	c.mu.Lock()
	defer c.mu.Unlock()
	base := c.base.Load()
	ahead := c.wallOrigin() - base.dateOrigin()
	if ahead.Abs() <= clockTolerance || c.following && (base.unset || !c.bearings[c.timeline].current) {
		return 0
	}
	return ahead.Round(time.Millisecond)
}
