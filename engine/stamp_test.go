package engine_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

// onClock returns an engine on a clock, which may be another machine's.
func onClock(tb testing.TB, clock *enginetest.Clock) *fixture {
	tb.Helper()
	f := &fixture{Engine: engine.New(engine.Options{Clock: clock}), t: tb, clock: clock}
	tb.Cleanup(f.Close)
	return f
}

// replay returns a following engine that has applied a log.
func replay(tb testing.TB, clock *enginetest.Clock, log ...[]byte) *fixture {
	tb.Helper()
	f := onClock(tb, clock)
	f.Follow()
	for _, p := range log {
		f.apply(p)
	}
	return f
}

// spend uses up a month's quota and sets a week's ban, and returns the change set that has them.
func (f *fixture) spend() []byte {
	feed := f.Lead()
	f.charge("quota", oncePerMonth)
	require.NoError(f.t, f.Ban("banned", 7*oneDay))
	return nextChanges(feed)
}

// waits returns how long the two keys of spend have left.
func (f *fixture) waits() []time.Duration {
	wait := func(key string) time.Duration {
		return time.Duration(f.ask(key, limit.Request{Limit: oncePerMonth, Cost: 1, Peek: true}).RetryAfterMs) * time.Millisecond
	}
	return []time.Duration{wait("quota"), wait("banned")}
}

// waitsAfter is what waits should return some time after spend.
func waitsAfter(passed time.Duration) []time.Duration {
	return []time.Duration{max(0, 31*oneDay-passed), max(0, 7*oneDay-passed)}
}

func TestARestartCountsItsDowntimeExactlyWhateverTheWallClockSays(t *testing.T) {
	for _, step := range wallSteps {
		f := newFixture(t)
		log := f.spend()
		f.clock.Advance(2 * oneDay)
		f.clock.StepWall(step)
		f = replay(t, f.clock, log)
		f.Lead()
		assert.Equal(t, waitsAfter(2*oneDay), f.waits(), step)
		assert.Equal(t, step, f.ClockDoubt())
	}
}

func TestAfterAReboot(t *testing.T) {
	for name, c := range map[string]struct {
		down, wrong    time.Duration // the wall clock is put right after a minute
		atOnce, inTime time.Duration // how much downtime is counted
	}{
		"a short downtime counts at once":               {down: time.Hour, atOnce: time.Hour, inTime: time.Hour},
		"a long one counts once the clock is believed":  {down: 2 * oneDay, inTime: 2 * oneDay},
		"a clock that is briefly ahead frees nothing":   {wrong: 40 * oneDay},
		"and the true downtime still counts":            {down: 2 * time.Hour, wrong: 40 * oneDay, inTime: 2 * time.Hour},
		"a clock that is briefly behind stretches none": {wrong: -50 * oneYear},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			log := f.spend()
			f.clock.Advance(c.down)
			clock := f.clock.Rebooted()
			clock.StepWall(c.wrong)
			f = replay(t, clock, log)
			f.Lead()
			assert.Equal(t, waitsAfter(c.atOnce), f.waits())
			clock.Advance(time.Minute)
			clock.StepWall(-c.wrong)
			clock.Advance(engine.DoubtFor)
			assert.Equal(t, waitsAfter(c.inTime+time.Minute+engine.DoubtFor), f.waits())
			assert.Equal(t, clock.Wall(), f.date())
		})
	}
}

func TestAQuietSpellBeforeACrashIsNotTakenForDowntime(t *testing.T) {
	f := newFixture(t)
	log := [][]byte{f.spend()}
	feed := f.Lead()
	for range 180 {
		f.clock.Advance(time.Minute)
		log = append(log, nextChanges(feed))
	}
	f = replay(t, f.clock.Rebooted(), log...)
	f.Lead()
	assert.Equal(t, waitsAfter(3*time.Hour), f.waits())
}

func TestALogOfFormat1WhoseClockRanAheadReturnsToTheCalendar(t *testing.T) {
	// Format 1 has only a time where a stamp now is. This is a month with one charge in it.
	ahead := enginetest.Start.Add(40 * oneDay)
	f := newFixture(t)
	f.clock.Advance(40 * oneDay)
	log := withoutStamps(t, f.spend())
	log = binary.AppendUvarint(append(log, 2), uint64(ahead.UnixNano()))

	f = replay(t, new(enginetest.Clock), log)
	f.Lead()
	f.Now()
	f.clock.Advance(engine.DoubtFor)
	assert.Equal(t, waitsAfter(engine.DoubtFor), f.waits())
	assert.Equal(t, endOfMonthMs(enginetest.Start), f.charge("new", oncePerMonth).ResetAtMs)
}

// withoutStamps strips the two stamps from a leader's first change set, on a clock that stood still.
func withoutStamps(t *testing.T, first []byte) []byte {
	t.Helper()
	length := 1
	for range 7 {
		_, n := binary.Uvarint(first[length:])
		length += n
	}
	require.Equal(t, first[:length], first[len(first)-length:])
	return first[length : len(first)-length]
}

func TestARealignmentThatIsCutShortIsFinishedByTheNextLeader(t *testing.T) {
	clock := new(enginetest.Clock)
	f := &fixture{Engine: engine.New(engine.Options{Clock: unannounced{clock}}), t: t, clock: clock}
	defer f.Close()
	feed := f.Lead()
	f.charge("used", oncePerMonth)
	f.charge("unused", oncePerMonth)
	clock.StepWall(20 * oneDay)
	f.ClockDoubt()
	log := [][]byte{nextChanges(feed)}

	// The sweeper rests at first, so only the key that is used gets realigned.
	clock.Advance(engine.DoubtFor)
	before := f.charge("used", oncePerMonth)
	log = append(log, nextChanges(feed))

	f = replay(t, clock, log...)
	f.Lead()
	assert.Equal(t, (11*oneDay - engine.DoubtFor).Milliseconds(), before.RetryAfterMs)
	assert.Equal(t, before, f.charge("used", oncePerMonth))
	assert.Equal(t, before, f.charge("unused", oncePerMonth))
}

// A trio is three machines, and the log that their leaders write.
type trio struct {
	t      *testing.T
	nodes  [3]*fixture
	leader int
	feed   *engine.Feed
	log    [][]byte
}

func newTrio(t *testing.T) *trio {
	t.Helper()
	c := &trio{t: t}
	for i := range c.nodes {
		c.nodes[i] = replay(t, new(enginetest.Clock))
	}
	c.feed = c.nodes[0].Lead()
	return c
}

func (c *trio) advance(d time.Duration) {
	for _, n := range c.nodes {
		n.clock.Advance(d)
	}
	for _, n := range c.nodes {
		n.clock.StepWall(0) // so that it has realigned, if it is going to
	}
}

// commit makes a change set, which the followers apply after a delay.
func (c *trio) commit(delay time.Duration) {
	var p []byte
	c.feed.Next(true, func(chunk []byte, _ bool) { p = append(p, chunk...) })
	c.log = append(c.log, p)
	c.advance(delay)
	for i, n := range c.nodes {
		if i != c.leader {
			n.apply(p)
		}
	}
}

func (c *trio) elect(i int) {
	c.nodes[c.leader].Follow()
	c.leader, c.feed = i, c.nodes[i].Lead()
}

func (c *trio) restart(i int, clock *enginetest.Clock) {
	c.nodes[i].Close()
	if c.nodes[i] = replay(c.t, clock, c.log...); i == c.leader {
		c.feed = c.nodes[i].Lead()
	}
}

func TestAFollowersWallClockMattersOnlyWhileItLeads(t *testing.T) {
	for _, step := range wallSteps {
		c := newTrio(t)
		c.nodes[1].clock.StepWall(step)
		c.restart(1, c.nodes[1].clock)
		first := c.nodes[0].spend()
		c.nodes[1].apply(first)
		c.advance(2 * oneDay)
		c.commit(0)
		assert.Equal(t, step, c.nodes[1].ClockDoubt())

		c.elect(1)
		c.advance(engine.DoubtFor - time.Second)
		assert.Equal(t, waitsAfter(2*oneDay+engine.DoubtFor-time.Second), c.nodes[1].waits(), step)
		c.advance(time.Second)
		assert.Equal(t, waitsAfter(2*oneDay + engine.DoubtFor)[1], c.nodes[1].waits()[1], step)
	}
}

func TestFailoversLoseNoTimeAndRealignNothing(t *testing.T) {
	const delay = 100 * time.Millisecond
	c := newTrio(t)
	c.nodes[1].clock.StepWall(50 * time.Millisecond)
	c.nodes[2].clock.StepWall(-50 * time.Millisecond)
	c.nodes[0].charge("quota", oncePerMonth)
	for i := range 300 {
		c.commit(delay)
		c.advance(2 * engine.DoubtFor)
		c.commit(delay)
		require.Less(t, len(c.log[len(c.log)-1]), 50, "a stamp, and no key")
		c.elect((i + 1) % 3)
		require.WithinDuration(t, c.nodes[0].clock.Wall(), c.nodes[c.leader].date(), delay)
	}
}

func TestAFollowerWhoseSteadyClockRunsFastKeepsItsLeadersTime(t *testing.T) {
	c := newTrio(t)
	for range 1000 {
		c.advance(10 * time.Minute)
		c.nodes[1].clock.Advance(60 * time.Millisecond)
		c.commit(0)
	}
	assert.WithinDuration(t, c.nodes[0].date(), c.nodes[1].date(), 250*time.Millisecond)
}

func TestALeadersUncommittedGuessIsForgotten(t *testing.T) {
	f := newFixture(t)
	log := f.spend()
	ahead, sound := f.clock.Rebooted(), f.clock.Rebooted()
	ahead.StepWall(time.Hour)
	rash := replay(t, ahead, log)
	rash.Lead()
	rash.charge("quota", oncePerMonth)
	rash.Follow()

	next := replay(t, sound, log)
	feed := next.Lead()
	next.charge("brief", per(kinds["fixed"], 1, time.Minute))
	rash.apply(nextChanges(feed))
	assert.Equal(t, int64(60_000), rash.ttl("brief"))
	assert.Equal(t, []engine.KeyCount{{Key: "quota", Count: 1}}, rash.NewTx().Top(1, false), "its time has gone back an hour")
}

// The model knows the true time, and which date the leader ought to believe.
func TestClocksStepsRestartsAndFailoversAgainstAModel(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c, m := newTrio(t), newClockModel()
			rng := rand.New(rand.NewPCG(seed, 0))
			pause := func(d time.Duration) {
				// The leader is looked at as a doubt ends, as the sweeper does in real time.
				if wait := m.doubtedSince + engine.DoubtFor - m.now; m.wrong[c.leader] != m.believed && wait <= d {
					c.advance(wait)
					m.now += wait
					m.believe(m.wrong[c.leader])
					d -= wait
				}
				c.advance(d)
				m.now += d
			}
			live := func() { // for long enough that a follower knows its stamps to be fresh
				c.commit(0)
				pause(time.Second)
				c.commit(0)
			}
			live()
			for step := range 300 {
				switch i := rng.IntN(3); rng.IntN(12) {
				case 0, 1:
					wrong := time.Duration(0)
					if rng.IntN(2) == 0 { // the odd milliseconds keep it from being a whole number of windows
						wrong = wallSteps[rng.IntN(len(wallSteps))].Truncate(time.Minute) + time.Duration(1+step)*11_001*time.Millisecond
					}
					c.nodes[i].clock.StepWall(wrong - m.wrong[i])
					if i == c.leader && wrong != m.wrong[i] {
						m.doubtedSince = m.now
					}
					m.wrong[i] = wrong
				case 2:
					c.commit(0)
					c.elect(i)
					m.doubtedSince = m.now
				case 3:
					c.commit(0)
					clock := c.nodes[i].clock
					if i == c.leader {
						m.doubtedSince = m.now
					} else if rng.IntN(2) == 0 {
						clock = clock.Rebooted()
					}
					c.restart(i, clock)
					c.advance(0)
					live()
				case 4, 5, 6:
					c.advance(0)
					lengths := []time.Duration{time.Second, 4 * time.Minute, 20 * time.Minute, 3 * oneDay}
					pause(time.Duration(rng.Int64N(int64(lengths[rng.IntN(len(lengths))]))).Truncate(time.Millisecond))
				default:
					key := rng.IntN(len(modelLimits))
					require.Equal(t, m.charge(key), c.nodes[c.leader].charge(fmt.Sprint(key), modelLimits[key]), "step %d, key %d", step, key)
				}
			}
		})
	}
}

var modelLimits = []limit.Limit{
	oncePerMonth,
	per(kinds["aligned"], 1, oneDay),
	per(kinds["aligned"], 1, time.Hour),
	per(kinds["fixed"], 1, 7*oneDay),
	per(kinds["sliding"], 1, 15*time.Minute),
	per(kinds["bucket"], 1, time.Hour),
}

type clockModel struct {
	now, doubtedSince time.Duration    // true time since the start
	wrong             [3]time.Duration // how far each wall clock is ahead
	believed          time.Duration    // the same for the believed date
	ends              []time.Duration  // of each key's one charge, in true time
}

func newClockModel() *clockModel { return &clockModel{ends: make([]time.Duration, len(modelLimits))} }

func (m *clockModel) date(t time.Duration) time.Time { return enginetest.Start.Add(t + m.believed) }

// end returns when a window that opens now would end, and whether it goes by the date.
func (m *clockModel) end(lim limit.Limit) (end time.Duration, byDate bool) {
	date := m.date(m.now)
	switch {
	case lim.Aligned:
		return m.now + date.Truncate(lim.Window).Add(lim.Window).Sub(date), true
	case lim.Window == 0:
		return m.now + time.UnixMilli(endOfMonthMs(date)).Sub(date), true
	}
	return m.now + lim.Window, false
}

func (m *clockModel) believe(wrong time.Duration) {
	step := wrong - m.believed
	m.believed = wrong
	for key, lim := range modelLimits {
		switch end, byDate := m.end(lim); {
		case !byDate || m.ends[key] <= m.now:
		case m.ends[key]-step <= m.now:
			m.ends[key] = m.now
		default:
			m.ends[key] = end
		}
	}
}

func (m *clockModel) charge(key int) limit.Decision {
	d := limit.Decision{Limit: 1, Allowed: m.ends[key] <= m.now}
	if d.Allowed {
		m.ends[key], _ = m.end(modelLimits[key])
	} else {
		d.RetryAfterMs = (m.ends[key] - m.now).Milliseconds()
	}
	d.ResetAtMs = m.date(m.ends[key]).UnixMilli()
	return d
}

// Stamps that are close together each move a replaying engine's time only a little.
func TestReplayingABusyLogDoesNotPassForFollowingALeader(t *testing.T) {
	const busy, down = 3 * time.Second, 10 * time.Minute
	for _, every := range []time.Duration{5 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond} {
		for _, stall := range []time.Duration{0, busy} { // before the replay's second change set
			f := newFixture(t)
			first := f.spend()
			feed := f.Lead()
			var log [][]byte
			for i := range busy / every {
				f.clock.Advance(every)
				f.charge(fmt.Sprint(i), oncePerMonth)
				log = append(log, nextChanges(feed))
			}
			f.clock.Advance(down)

			f = replay(t, f.clock.Rebooted(), first)
			f.clock.Advance(stall)
			for _, p := range log {
				f.apply(p)
			}
			f.Lead()
			assert.Equal(t, waitsAfter(busy+down+stall), f.waits(), "every %v, stalled for %v", every, stall)
			assert.Zero(t, f.ClockDoubt())
		}
	}
}

func TestAFollowerOfABusyLeaderNeedsNoWallClock(t *testing.T) {
	c := newTrio(t)
	c.log = append(c.log, c.nodes[0].spend())
	c.advance(time.Minute)
	ahead := c.nodes[1].clock.Rebooted()
	ahead.StepWall(30 * time.Minute)
	c.restart(1, ahead)
	for range 200 {
		c.commit(0)
		c.advance(10 * time.Millisecond)
	}
	c.elect(1)
	assert.Equal(t, waitsAfter(time.Minute+2*time.Second), c.nodes[1].waits())
}

func TestAnUpgradeAfterAQuietSpellStartsOnTheRightDate(t *testing.T) {
	f := newFixture(t)
	log := withoutStamps(t, f.spend())
	log = binary.AppendUvarint(append(log, 2), uint64(enginetest.Start.UnixNano()))
	f.clock.Advance(2 * oneDay)

	f = replay(t, f.clock, log)
	f.Lead()
	assert.Equal(t, f.clock.Wall(), f.date())
	assert.Equal(t, waitsAfter(2*oneDay), f.waits())
	hourly := per(kinds["sliding"], 1, time.Hour)
	f.charge("new", hourly)
	f.clock.Advance(engine.DoubtFor)
	assert.False(t, f.charge("new", hourly).Allowed, "the quiet spell must not age what came after it")
}
