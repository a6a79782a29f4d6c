package engine_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

const (
	oneDay  = 24 * time.Hour
	oneYear = 365 * oneDay
)

var (
	oncePerMonth = limit.Limit{Algorithm: limit.Fixed, Max: 1, Calendar: limit.Calendar{Period: limit.Month}}
	wallSteps    = []time.Duration{
		300 * time.Millisecond, 3 * time.Second, 90 * time.Minute, 40*oneDay + time.Second, 150 * oneYear,
		-300 * time.Millisecond, -3 * time.Second, -90 * time.Minute, -40*oneDay - time.Second, -50 * oneYear,
	}
)

// date returns the date that the engine believes.
func (f *fixture) date() (date time.Time) {
	tx := f.NewTx()
	tx.Run(0, engine.Instant{}, func() { date = tx.Time() })
	return date.UTC()
}

func endOfMonthMs(t time.Time) int64 {
	return time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
}

func eachWallStep(t *testing.T, test func(t *testing.T, f *fixture, step time.Duration)) {
	t.Helper()
	for _, step := range wallSteps {
		t.Run(step.String(), func(t *testing.T) {
			f := newFixture(t)
			f.clock.Advance(10*oneDay + time.Hour)
			test(t, f, step)
		})
	}
}

func TestAClockThatIsBrieflyWrongChangesNothing(t *testing.T) {
	eachWallStep(t, func(t *testing.T, f *fixture, step time.Duration) {
		monthEnd, start := f.charge("quota", oncePerMonth).ResetAtMs, f.date()
		require.NoError(t, f.Ban("banned", 7*oneDay))

		for _, wrongFor := range []time.Duration{200 * time.Millisecond, engine.DoubtFor - time.Millisecond, engine.DoubtFor - time.Millisecond} {
			f.clock.StepWall(step)
			f.clock.Advance(wrongFor)
			assert.Equal(t, step, f.ClockDoubt())
			assert.Equal(t, f.clock.Wall().Add(-step), f.date())
			assert.Equal(t, monthEnd, f.charge(fmt.Sprint("new at ", f.date()), oncePerMonth).ResetAtMs)
			f.clock.StepWall(-step)
		}
		f.clock.Advance(time.Hour)
		assert.Zero(t, f.ClockDoubt())
		assert.Equal(t, limit.Decision{Limit: 1, RetryAfterMs: monthEnd - f.nowMs(), ResetAtMs: monthEnd}, f.charge("quota", oncePerMonth))
		assert.Equal(t, start.Add(7*oneDay).UnixMilli(), f.charge("banned", oncePerMonth).ResetAtMs)
	})
}

func TestAClockThatStaysChangedMovesCalendarsAndNoDuration(t *testing.T) {
	eachWallStep(t, func(t *testing.T, f *fixture, step time.Duration) {
		monthEnd, hourly := f.charge("quota", oncePerMonth).ResetAtMs, per(kinds["sliding"], 1, time.Hour)
		f.charge("hourly", hourly)
		f.run(func(tx *engine.Tx) {
			require.NoError(t, tx.Set(engine.KeyOf([]byte("text")), nil, tx.UnixMilli()+time.Hour.Milliseconds()))
		})

		f.clock.StepWall(step)
		f.clock.Advance(engine.DoubtFor)
		assert.Equal(t, f.clock.Wall(), f.date())
		assert.Zero(t, f.ClockDoubt())
		left, d := (time.Hour - engine.DoubtFor).Milliseconds(), f.charge("hourly", hourly)
		assert.Equal(t, []int64{left, f.nowMs() + left, left}, []int64{d.RetryAfterMs, d.ResetAtMs, f.ttl("text")})
		d = f.charge("quota", oncePerMonth)
		assert.Equal(t, f.nowMs() >= monthEnd, d.Allowed, "the count goes only if its month has")
		assert.Equal(t, endOfMonthMs(f.clock.Wall()), d.ResetAtMs)

		f.clock.StepWall(-step)
		f.clock.Advance(engine.DoubtFor)
		assert.Equal(t, monthEnd, f.charge("quota", oncePerMonth).ResetAtMs, "it is back on the true calendar")
	})
}

func TestKeysThatNobodyAsksForAreRealigned(t *testing.T) {
	f := newFixture(t)
	const keys = 5000
	for i := range keys {
		f.charge(fmt.Sprint(i), oncePerMonth)
	}
	f.clock.StepWall(-10 * oneDay)
	f.clock.Advance(engine.DoubtFor)
	want := enginetest.Start.UnixMilli() - f.nowMs()
	require.Eventually(t, func() bool {
		for i := range keys {
			if f.ttl(fmt.Sprint(i)) != want {
				return false
			}
		}
		return true
	}, time.Minute, 10*time.Millisecond)
}

func TestAReadingFromBeforeAClockWasBelievedIsNotUsed(t *testing.T) {
	f, r := newFixture(t), limit.Request{Limit: oncePerMonth, Cost: 1}
	f.clock.StepWall(45 * oneDay)
	early := f.Now()
	f.clock.Advance(engine.DoubtFor)
	f.Now()

	tx, key := f.NewTx(), engine.KeyOf([]byte("key"))
	var d limit.Decision
	tx.Run(key.Lock(), early, func() { require.NoError(t, tx.Decide(key, &r, &d)) })
	assert.Equal(t, endOfMonthMs(f.clock.Wall()), d.ResetAtMs)
}

func TestAClockThatKeepsJumpingIsNotBelieved(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.clock.StepWall(oneDay)
		f.clock.Advance(engine.DoubtFor - time.Second)
	}
	assert.Equal(t, 10*oneDay, f.ClockDoubt())
}

func TestAClockThatIsNudgedOrDriftsIsFollowed(t *testing.T) {
	for _, nudge := range []time.Duration{2 * time.Second, -2 * time.Second, 10 * time.Millisecond} {
		f := newFixture(t)
		for range 200 {
			f.clock.StepWall(nudge)
			f.clock.Advance(time.Minute)
			require.LessOrEqual(t, f.clock.Wall().Sub(f.date()).Abs(), 250*time.Millisecond+10*nudge.Abs())
		}
	}
}

func TestAStartWithAWrongDateComesRight(t *testing.T) {
	for _, wrong := range []time.Duration{-100 * oneYear, -57 * oneYear, -time.Hour, 40 * oneDay, 280 * oneYear} {
		clock := new(enginetest.Clock)
		clock.StepWall(wrong)
		f := onClock(t, clock)
		require.NoError(t, f.Ban("banned", time.Hour))
		assert.True(t, f.charge("quota", oncePerMonth).Allowed)
		assert.False(t, f.charge("quota", oncePerMonth).Allowed)

		clock.StepWall(-wrong)
		clock.Advance(engine.DoubtFor)
		assert.Equal(t, endOfMonthMs(enginetest.Start), f.charge("quota", oncePerMonth).ResetAtMs, wrong)
		assert.Equal(t, enginetest.Start.Add(time.Hour).UnixMilli(), f.charge("banned", oncePerMonth).ResetAtMs, wrong)
	}
}

// unannounced hides a clock's steps, as a real one does.
type unannounced struct{ engine.Clock }

func TestAStepIsNoticedAndLoggedWhileNobodyCalls(t *testing.T) {
	clock, lines := new(enginetest.Clock), make(logLines, 10)
	e := engine.New(engine.Options{Clock: unannounced{clock}, Logger: slog.New(slog.NewTextHandler(lines, nil))})
	defer e.Close()
	clock.StepWall(time.Hour)
	assert.Contains(t, <-lines, `the wall clock has changed; it is ignored unless it stays so" by=1h0m0s`)
	clock.Advance(engine.DoubtFor)
	assert.Contains(t, <-lines, "is now believed")
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(bytes.TrimSpace(p))
	return len(p), nil
}

func TestTheSystemsClockGivesTheDateAndNoDoubt(t *testing.T) {
	f := &fixture{Engine: engine.New(engine.Options{}), t: t}
	defer f.Close()
	before, date, after := time.Now(), f.date(), time.Now()
	assert.WithinRange(t, date, before.Add(-100*time.Millisecond), after.Add(100*time.Millisecond))
	assert.Zero(t, f.ClockDoubt())
}
