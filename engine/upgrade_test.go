package engine_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// openFormat1 returns an engine that has applied change sets from the last build that
// wrote format 1: whole large values, patches to them, and small values.
//
//   - A key named after each algorithm had 900 charges of 5 under "10000 1h", a
//     millisecond apart. Every third had a token: t0, t3 and so on. Then t3 was
//     settled to 0, and t6 to 10.
//   - "calendars" has 600 of "1000 month", 200 with TZ Etc/UTC, 100 with DAY 15,
//     and 7 of "1000 day". In "calendars with tokens", the first two are a and b.
//   - "locked" has lockouts of 1 and 2 hours on days in two zones.
func openFormat1(t *testing.T) (f *fixture, changeSets []byte) {
	t.Helper()
	changeSets, err := os.ReadFile("testdata/format1-limits.changes")
	require.NoError(t, err)
	f = newFixture(t)
	f.advanceMs(900)
	return f.follower(changeSets), changeSets
}

func (f *fixture) used(key string) (used []int64) {
	f.t.Helper()
	require.NoError(f.t, f.Use(key, func(tx *engine.Tx, k engine.Key) error {
		report, err := tx.Report(k)
		for _, u := range report.Limits {
			used = append(used, u.Used)
		}
		return err
	}))
	return used
}

func (f *fixture) settle(key, token string, cost int64) bool {
	f.t.Helper()
	settled, err := f.Settle(key, limit.Settlement{Token: token, Cost: cost})
	require.NoError(f.t, err)
	return settled
}

func TestTokensOfFormat1AreSettledAfterTheUpgrade(t *testing.T) {
	for _, name := range []string{"sliding", "fixed", "counter", "bucket"} {
		t.Run(name, func(t *testing.T) {
			f, old := openFormat1(t)
			feed, want, drained := f.Lead(), int64(4500), int64(0)
			if name == "bucket" {
				drained = 2 // of t0, in 900 ms
			}
			feed.Repeat(1 << 30)
			repeated := nextChanges(feed)
			require.Equal(t, []int64{want - drained}, f.used(name))

			d, err := f.Ask(name, limit.Request{Limit: per(kinds[name], 10_000, time.Hour), Cost: 5, ID: "t450"})
			require.NoError(t, err)
			assert.Equal(t, 10_000-want+drained, d.Remaining, "a repeat is not charged")
			assert.False(t, f.settle(name, "t3", 1))
			assert.True(t, f.settle(name, "t6", 0))
			assert.True(t, f.settle(name, "t450", 105))
			want += -10 + 100

			next := nextChanges(feed)
			for _, f := range []*fixture{f, f.follower(old, repeated, next), f.follower(repeated, next)} {
				f.Lead()
				assert.Equal(t, []int64{want - drained}, f.used(name))
				assert.True(t, f.settle(name, "t0", 0))
				assert.True(t, f.settle(name, "t897", 1))
				assert.Equal(t, []int64{want - 5 - 4}, f.used(name), "a bucket gives back only what has not drained")
			}
			if name == "sliding" {
				f.clock.Advance(time.Hour - 301*time.Millisecond)
				assert.Equal(t, []int64{300*5 - 4 + 100}, f.used(name), "each charge keeps its time")
			}
		})
	}
}

func TestCalendarCountsOfFormat1BecomeOne(t *testing.T) {
	f, _ := openFormat1(t)
	f.Lead()
	monthly, err := limit.ParseLimit("fixed 1000 month day 15")
	require.NoError(t, err)
	february := time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	for _, key := range []string{"calendars", "calendars with tokens"} {
		assert.Equal(t, []int64{900, 7}, f.used(key), key)
		assert.Equal(t, limit.Decision{Allowed: true, Limit: 1000, Remaining: 99, ResetAtMs: february}, f.charge(key, monthly), key)
	}
	assert.True(t, f.settle("calendars with tokens", "b", 50))
	assert.Equal(t, []int64{751, 7}, f.used("calendars with tokens"))

	daily, err := limit.ParseLimit("fixed 5 day tz Asia/Tokyo")
	require.NoError(t, err)
	assert.Equal(t, (2 * time.Hour).Milliseconds(), f.charge("locked", daily).RetryAfterMs)
}
