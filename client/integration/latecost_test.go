package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/limit"
)

func TestForceChargesWhatDoesNotFit(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l, rule := c.MustLimiter("p", client.Sliding(3, "1m")), c.MustRule("api")
		assert.True(t, allow(t, l, "fits", client.Cost(3), client.Force()).Allowed)
		for _, l := range []*client.Limiter{l, rule} {
			assert.False(t, allow(t, l, "k", client.Cost(4), client.Force()).Allowed)
			assert.False(t, allow(t, l, "k").Allowed, "the cost was recorded")
			_, err := l.Peek(t.Context(), "k", client.Force())
			assert.ErrorIs(t, err, limit.ErrForcedPeek)
		}
		assert.False(t, allowAll(t, c, l.On("a", client.Cost(4), client.Force()), l.On("b", client.Cost(2))).Allowed)
		assert.Zero(t, served(t, l, "a").Remaining)
		assert.Equal(t, int64(1), served(t, l, "b").Remaining)

		_, err := c.PeekAll(t.Context(), l.On("a", client.Force()))
		assert.ErrorIs(t, err, limit.ErrForcedPeek)
		_, err = c.MustSemaphore("s", 1, time.Minute).Acquire(t.Context(), "k", "holder", client.Force())
		assert.ErrorContains(t, err, "its only option is Cost")
	})
}

func TestTTLKeepsATokenForALateSettlement(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l := c.MustLimiter("p", client.Sliding(1000, "1s"))
		allow(t, l, "default", client.Cost(10), client.Token("job"))
		allow(t, l, "long", client.Cost(10), client.Token("job"), client.TTL(time.Hour))
		clock.Advance(30 * time.Minute)
		for key, remaining := range map[string]int64{"default": 1000, "long": 110} {
			_, err := l.Settle(t.Context(), key, "job", 900)
			require.NoError(t, err)
			assert.Equal(t, remaining, served(t, l, key).Remaining, key)
		}
		_, err := l.Allow(t.Context(), "k", client.TTL(time.Hour))
		assert.ErrorContains(t, err, "needs an ID")
	})
}
