package engine_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

var locations = map[limit.Zone]*time.Location{}

func locationOf(z limit.Zone) *time.Location {
	if locations[z] == nil {
		locations[z], _ = time.LoadLocation(z.String()) // time.In panics if this fails
	}
	return locations[z]
}

// nextPeriod walks on from now until local clocks first reach the start of a period.
func nextPeriod(c limit.Calendar, now int64) int64 {
	const step = 15 * time.Minute // every zone's offset is a multiple, and every At in these tests
	// dateAt returns the latest date whose time of day At the clocks show as reached.
	dateAt := func(t time.Time) time.Time {
		_, offset := t.In(locationOf(c.Zone)).Zone()
		return t.UTC().Add(time.Duration(offset)*time.Second - time.Duration(c.At)*time.Minute).Truncate(24 * time.Hour)
	}
	t := time.UnixMilli(now).Truncate(step)
	date := dateAt(t)
	for back := step; back <= 2*time.Hour; back += step { // the clocks may have gone back
		if earlier := dateAt(t.Add(-back)); earlier.After(date) {
			date = earlier
		}
	}
	for startDay := max(int(c.Day), 1); ; {
		date = date.AddDate(0, 0, 1)
		onDay := date.Day() == min(startDay, time.Date(date.Year(), date.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day())
		if c.Period == limit.Day || c.Period == limit.Week && int(date.Weekday()) == startDay%7 ||
			c.Period == limit.Month && onDay || c.Period == limit.Year && onDay && int(date.Month()) == max(int(c.Month), 1) {
			break
		}
	}
	for t = date.Add(time.Duration(c.At)*time.Minute - 15*time.Hour); dateAt(t).Before(date); {
		t = t.Add(step)
	}
	return t.UnixMilli()
}

func zone(t *testing.T, name string) limit.Zone {
	t.Helper()
	z, err := limit.ParseZone([]byte(name))
	require.NoError(t, err, name)
	return z
}

// requirePeriod checks when a window that opens at now ends, and returns that.
func requirePeriod(t *testing.T, c limit.Calendar, now int64) int64 {
	var d limit.Decision
	_, err := new(limit.Set).Decide(&limit.Request{Limit: limit.Limit{Algorithm: limit.Fixed, Max: 1, Calendar: c}, Cost: 1}, now, &d)
	if want := nextPeriod(c, now); err != nil || d.ResetAtMs != want {
		require.Failf(t, "wrong end", "%+v at %v: got %v, %v, want %v", c, time.UnixMilli(now), time.UnixMilli(d.ResetAtMs), err, time.UnixMilli(want))
	}
	return d.ResetAtMs
}

func TestCalendarsMatchASearchInEveryZone(t *testing.T) {
	list, err := os.ReadFile("limit/zones.txt")
	require.NoError(t, err)
	rng, last := rand.New(rand.NewPCG(1, 1)), enginetest.Start.AddDate(2, 0, 0)
	for i, name := range strings.Fields(string(list)) {
		z := zone(t, strings.ToUpper(name))
		require.Equal(t, limit.Zone(i), z, name)

		// These are the days around each change of the clocks, and one at random.
		days := []time.Time{enginetest.Start.Add(time.Duration(rng.Int64N(int64(last.Sub(enginetest.Start)))))}
		for _, at := enginetest.Start.In(locationOf(z)).ZoneBounds(); !at.IsZero() && len(days) < 5; _, at = at.ZoneBounds() {
			days = append(days, at)
		}
		for _, at := range days {
			for _, c := range []limit.Calendar{
				{Period: limit.Day, Zone: z},
				{Period: limit.Week, Zone: z},
				{Period: limit.Month, Zone: z, Day: uint8(at.Day())},
				{Period: limit.Day, Zone: z, At: uint16(15 * rng.IntN(16))},
				{Period: limit.Week, Zone: z, Day: uint8(6 + rng.IntN(2)), At: pick[uint16](rng, 90, 150, 1410)},
				{Period: limit.Year, Zone: z, Month: uint8(at.Month()), Day: uint8(at.Day()), At: 150},
			} {
				end := requirePeriod(t, c, at.Add(-26*time.Hour).UnixMilli())
				for _, now := range []int64{end - 1, end, at.UnixMilli() - 1, at.UnixMilli()} {
					requirePeriod(t, c, now)
				}
			}
		}
	}
}

func TestBillingDaysAreHeldToTheLengthOfTheMonth(t *testing.T) {
	for _, name := range []string{"UTC", "America/Havana", "America/Santiago", "Asia/Beirut", "Africa/Cairo", "Pacific/Kiritimati"} {
		for _, day := range []uint8{0, 1, 28, 29, 30, 31} {
			c, now := limit.Calendar{Period: limit.Month, Day: day, Zone: zone(t, name)}, enginetest.Start.UnixMilli()
			for range 26 { // through a leap year
				now = requirePeriod(t, c, now)
				require.Equal(t, now, requirePeriod(t, c, now-1))
			}
		}
	}
}
