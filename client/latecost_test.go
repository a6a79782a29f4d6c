package client

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

func TestForceChargesWhatDoesNotFit(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *Client, _ *enginetest.Clock) {
		l, rule := c.MustLimiter("p", Sliding(3, "1m")), c.MustRule("api")
		assert.True(t, allow(t, l, "fits", Cost(3), Force()).Allowed)
		for _, l := range []*Limiter{l, rule} {
			assert.False(t, allow(t, l, "k", Cost(4), Force()).Allowed)
			assert.False(t, allow(t, l, "k").Allowed, "the cost was recorded")
			_, err := l.Peek(t.Context(), "k", Force())
			assert.ErrorIs(t, err, limit.ErrForcedPeek)
		}
		assert.False(t, allowAll(t, c, l.On("a", Cost(4), Force()), l.On("b", Cost(2))).Allowed)
		assert.Zero(t, served(t, l, "a").Remaining)
		assert.Equal(t, int64(1), served(t, l, "b").Remaining)

		_, err := c.PeekAll(t.Context(), l.On("a", Force()))
		assert.ErrorIs(t, err, limit.ErrForcedPeek)
		_, err = c.MustSemaphore("s", 1, time.Minute).Acquire(t.Context(), "k", "holder", Force())
		assert.ErrorContains(t, err, "its only option is Cost")
	})
}

func TestTTLKeepsATokenForALateSettlement(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *Client, clock *enginetest.Clock) {
		l := c.MustLimiter("p", Sliding(1000, "1s"))
		allow(t, l, "default", Cost(10), Token("job"))
		allow(t, l, "long", Cost(10), Token("job"), TTL(time.Hour))
		clock.Advance(30 * time.Minute)
		for key, remaining := range map[string]int64{"default": 1000, "long": 110} {
			_, err := l.Settle(t.Context(), key, "job", 900)
			require.NoError(t, err)
			assert.Equal(t, remaining, served(t, l, key).Remaining, key)
		}
		_, err := l.Allow(t.Context(), "k", TTL(time.Hour))
		assert.ErrorContains(t, err, "needs an ID")
	})
}
