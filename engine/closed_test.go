package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

func (f *fixture) report() (report limit.Report) {
	f.t.Helper()
	require.NoError(f.t, f.Use("a", func(tx *engine.Tx, k engine.Key) (err error) {
		report, err = tx.Report(k)
		return err
	}))
	return report
}

func (f *fixture) resetCounts() (had bool) {
	f.t.Helper()
	require.NoError(f.t, f.Use("a", func(tx *engine.Tx, k engine.Key) (err error) {
		had, err = tx.Reset(k)
		return err
	}))
	return had
}

// The longer Keep makes the key a large value, and the shorter leaves it in its record.
func TestClosedTotalsMatchTheModel(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, f *fixture, rng *rand.Rand) {
		w := newWorld(t, f, rng)
		w.limits = []limit.Limit{
			{Algorithm: limit.Fixed, Window: time.Second},
			{Algorithm: limit.Fixed, Window: time.Second, Aligned: true, Unit: "tokens"},
		}
		keep := pick(rng, 3*time.Second, 100*time.Second)
		var totals []limit.ClosedTotal
		replicate := w.replicate()
		for range 400 {
			replicate()
			w.advanceMs(pick[int64](rng, 0, 1, 300, 999, 1000, 2500))
			now, lim := w.nowMs(), pick(rng, w.limits...)
			switch n := rng.IntN(30); {
			case n == 0:
				w.failAnAttempt()
			case n == 1:
				w.resetCounts()
				totals = slices.DeleteFunc(totals, func(c limit.ClosedTotal) bool { return c.EndMs > now })
			case n < 20:
				open := slices.IndexFunc(totals, func(c limit.ClosedTotal) bool { return c.Limit == lim && c.EndMs > now })
				if open < 0 {
					start := now
					if lim.Aligned {
						start -= now % 1000
					}
					open, totals = len(totals), append(totals, limit.ClosedTotal{Limit: lim, StartMs: start, EndMs: start + 1000})
				}
				lim.Max, lim.Keep = 1000, keep
				cost := 1 + rng.Int64N(9)
				totals[open].Used += cost
				require.True(t, w.ask("a", limit.Request{Limit: lim, Cost: cost}).Allowed)
			}
			totals = slices.DeleteFunc(totals, func(c limit.ClosedTotal) bool { return c.EndMs+keep.Milliseconds() <= now })
			end := now
			for _, c := range totals {
				end = max(end, c.EndMs+keep.Milliseconds())
			}
			require.Equal(t, end-now, w.ttl("a"))
			closed := slices.DeleteFunc(slices.Clone(totals), func(c limit.ClosedTotal) bool { return c.EndMs > now })
			got := w.report().Closed
			require.Len(t, got, len(closed))
			for _, c := range closed {
				require.True(t, slices.Contains(got, c), "%+v", c)
			}
		}
	})
}

func TestALateCostLandsInTheOpenWindowAndAClosedTotalIsFinal(t *testing.T) {
	f := newFixture(t)
	lim := limit.Limit{Algorithm: limit.Fixed, Max: 100, Window: time.Minute, Keep: time.Hour}
	for _, id := range []string{"more", "less"} {
		f.request(limit.Request{Limit: lim, Cost: 10, ID: id})
	}
	f.clock.Advance(time.Minute)
	f.settleTo("more", 17)
	f.settleTo("less", 1)
	f.clock.Advance(30 * time.Minute)
	closed := f.report().Closed
	require.Len(t, closed, 2)
	assert.Equal(t, []int64{20, 7}, []int64{closed[0].Used, closed[1].Used})
}

func TestClosedTotalsDoNotOverlapAfterACalendarChanges(t *testing.T) {
	f := newFixture(t)
	lim := limit.Limit{Algorithm: limit.Fixed, Max: 9, Calendar: limit.Calendar{Period: limit.Month}, Keep: limit.MaxWindow}
	var got []string
	for _, lim.Calendar.Day = range []uint8{1, 15, 15} {
		f.advanceMs(f.charge("a", lim).ResetAtMs - f.nowMs())
	}
	for _, c := range f.report().Closed {
		got = append(got, fmt.Sprint(time.UnixMilli(c.StartMs).UTC().Day(), time.UnixMilli(c.EndMs).UTC().Day()))
	}
	assert.Equal(t, []string{"1 1", "1 15", "15 15"}, got)
}

func TestAClosedTotalHasTheBoundariesOfTheClockThatWasBelieved(t *testing.T) {
	var set limit.Set
	const hour = 3_600_000
	r := limit.Request{Limit: limit.Limit{Algorithm: limit.Fixed, Aligned: true, Max: 9, Window: time.Hour, Keep: 24 * time.Hour}, Cost: 2}
	_, err := set.Decide(&r, 100*hour+5, new(limit.Decision))
	require.NoError(t, err)
	require.True(t, set.Realign(100*hour+9, 0, -3*hour)) // the wall clock is now past the window's end

	var decoded limit.Set
	decoded.Decode(set.Encode(nil, set.End()), set.End(), 100*hour+9)
	closed := decoded.Report(100*hour+9, -3*hour).Closed
	require.Len(t, closed, 1)
	assert.Equal(t, []int64{100 * hour, 101 * hour, 2}, []int64{closed[0].StartMs, closed[0].EndMs, closed[0].Used})
}
