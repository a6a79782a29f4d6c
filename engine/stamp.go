package engine

import "time"

// A stamp is a leader's clock, as it is written in a change set. Whoever applies the
// change set, a follower or the next process, carries the time forward from it on its
// own Elapsed. Only if it comes to lead, and cannot tell how old the last stamp
// is, does it ask its wall clock.
type stamp struct {
	nanos int64 // steady time
	// timeline changes whenever steady time is set by a wall clock. The times of two
	// timelines cannot be compared: one may be a guess that was never committed.
	timeline int64
	// boot and elapsed let a reader on the same boot of the machine work out the stamp's age.
	boot    int64
	elapsed time.Duration

	skewMs, oldSkewMs int64
	uncounted         time.Duration
}

// format1Timeline is the timeline of the times that format 1 has in place of stamps.
const format1Timeline = 0

const (
	// stampEvery is how often a leader with nothing to write writes its time. So
	// a quiet spell before a crash does not pass for downtime.
	stampEvery = 10 * time.Minute
	// plausibleDowntime is the most that is counted at once on a wall clock's word.
	// Nothing tells a longer outage from a clock that is wrong, and counting 40 days
	// that never passed would end every quota and ban. So that waits for DoubtFor.
	plausibleDowntime = time.Hour
	// maxDrift is the fastest that two machines' steady clocks part, as one part in this many.
	maxDrift = 1000
	// keptPaceFor is how long stamps must arrive in step with Elapsed to count as live.
	keptPaceFor = time.Second
)

// A bearing is what an engine knows of a timeline.
type bearing struct {
	// origin is steady time at Elapsed zero. A stamp can only arrive late, so each
	// gives a lower bound on it.
	origin  time.Duration
	heardAt time.Duration // by Elapsed
	// current is set if origin is known to be right, and is not from stamps that
	// may have lain in a log for days.
	current bool
	// Live stamps all give about the same origin, while in a replay it climbs, by leaps
	// or by many small steps. Those since the steady time paceFrom have given paceOrigin.
	paceFrom   int64
	paceOrigin time.Duration
}

// stamp returns the clock as it stands, for a change set that began on an earlier timebase.
func (c *steadyClock) stamp(began *timebase) stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed, base := c.source.Elapsed(), c.base.Load()
	return stamp{
		nanos: int64(base.origin + elapsed), timeline: c.timeline, boot: c.boot, elapsed: elapsed,
		// A key that was realigned during the change set may not be in it.
		skewMs: base.skewMs, oldSkewMs: began.oldSkewMs, uncounted: c.uncounted,
	}
}

// hear sets a follower's clock by a stamp.
func (c *steadyClock) hear(s *stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed := c.source.Elapsed()
	origin := time.Duration(s.nanos) - elapsed
	b := c.bearings[s.timeline]
	if b == nil {
		b = &bearing{origin: origin, heardAt: elapsed, paceFrom: s.nanos, paceOrigin: origin}
		c.bearings[s.timeline] = b
	}
	drift := (elapsed - b.heardAt) / maxDrift
	switch {
	case s.boot == c.boot && s.boot != 0 && s.elapsed <= elapsed:
		b.origin, b.current = time.Duration(s.nanos)-s.elapsed, true
		b.paceOrigin = b.origin
	case origin > b.paceOrigin+clockTolerance:
		b.origin, b.current = max(b.origin, origin), false
		b.paceFrom, b.paceOrigin = s.nanos, b.origin
	case origin < b.origin-clockTolerance:
		// The stamp is late, or this machine's clock runs fast. Give way no faster than clocks drift.
		b.origin = max(origin+clockTolerance, b.origin-drift)
		b.paceFrom, b.paceOrigin = s.nanos, min(b.paceOrigin, b.origin)
	default:
		b.origin = max(b.origin, origin)
		b.paceOrigin = min(b.paceOrigin+drift, b.origin)
		b.current = b.current || time.Duration(s.nanos-b.paceFrom) >= keptPaceFor
	}
	b.heardAt, c.timeline, c.uncounted = elapsed, s.timeline, s.uncounted
	if base := (timebase{origin: b.origin, skewMs: s.skewMs, oldSkewMs: s.oldSkewMs}); base != *c.base.Load() {
		c.base.Store(new(base))
	}
}

// follow makes the clock go by stamps, and ignore the wall clock.
func (c *steadyClock) follow() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.following, c.doubt = true, doubt{}
	c.bearings[c.timeline].heardAt = c.source.Elapsed()
}

// unset is for a follower with no keys, whose next stamp may be of any timeline.
func (c *steadyClock) unset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.following {
		base := *c.base.Load()
		base.unset = true
		c.base.Store(&base)
	}
}

// lead makes the clock go on by itself.
func (c *steadyClock) lead(hasKeys bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	base, wall := *c.base.Load(), c.wallOrigin()
	c.following, base.unset = false, false
	c.pollAt.Store(0)
	switch {
	case c.bearings[c.timeline].current:
		c.base.Store(&base)
		return
	case !hasKeys: // so a wrong clock can do no harm
		base, c.uncounted = timebase{origin: wall}, 0
	default:
		// Stamps that were written since this engine started came without delay, so
		// a step of the wall clock since then is no downtime.
		downtime := min(wall, c.startOrigin) - base.dateOrigin()
		// Format 1 wrote no time while it was idle, so a long gap after it is no sign of a wrong clock.
		if downtime > plausibleDowntime && c.timeline != format1Timeline {
			c.uncounted = downtime
		} else if downtime > 0 {
			base.origin += downtime
			c.uncounted = 0
		}
	}
	c.startTimeline(base)
}
