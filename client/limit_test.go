package client

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBuiltLimitEqualsTheWrittenOne(t *testing.T) {
	for written, built := range map[Limit]Limit{
		"100/minute":                          Sliding(100, time.Minute),
		" 5 PER 15 minutes lockout 1h":        Sliding(5, "15 m").Lockout(time.Hour),
		"10k/month of Tokens keep 35d":        Fixed(10_000, Month).Of("tokens").Keep(35 * 24 * time.Hour),
		"fixed 9 year month 4 day 6 at 09:30": Fixed(9, Year).BillingMonth(time.April).BillingDay(6).At(9, 30),
		"fixed 9 week day 7":                  Fixed(9, Week).Weekday(time.Sunday),
		"bucket 50/s burst 100":               Bucket(50, "1s").Burst(100),
		"counter 600 1m":                      Counter(600, "1m"),
		"1000/month tz Europe/Paris":          Fixed(1000, Month).In("Europe/Paris"),
		"100/minute shadow":                   Sliding(100, "1m").Shadow(),
	} {
		want, err := written.parse()
		require.NoError(t, err)
		got, err := built.parse()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
