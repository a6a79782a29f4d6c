package limit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A window that was realigned twice would end early, and give a second allowance.
func TestARealignedWindowIsKnownAsSuchWhateverItsCalendar(t *testing.T) {
	newYork, err := ParseZone([]byte("America/New_York"))
	require.NoError(t, err)
	now := time.Date(2027, time.March, 3, 12, 0, 0, 0, time.UTC).UnixMilli()
	for _, c := range []Calendar{
		{Period: Day},
		{Period: Day, Zone: newYork},
		{Period: Day, At: 90},
		{Period: Week, Day: 5},
		{Period: Month, Day: 15},
		{Period: Year, Month: 4},
	} {
		for _, step := range []time.Duration{-2 * time.Hour, 500 * time.Millisecond, 5 * time.Hour} {
			var s Set
			_, err := s.Decide(&Request{Limit: Limit{Algorithm: Fixed, Max: 1, Calendar: c}, Cost: 1}, now, new(Decision))
			require.NoError(t, err)
			skewMs := step.Milliseconds()
			assert.True(t, s.AlignedTo(now, 0), "%+v as it opens", c)
			assert.False(t, s.AlignedTo(now, skewMs), "%+v after a step of %v", c, step)
			s.Realign(now, 0, skewMs)
			assert.True(t, s.AlignedTo(now, skewMs), "%+v once realigned by %v", c, step)
		}
	}
}
