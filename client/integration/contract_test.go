package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
)

const testRules = `[rules]
"login:*"    = "sliding 1 1m lockout 15m"
"api:*"      = ["bucket 5 1s", "fixed 3 month", "sliding 1 1m shadow"]
"api:health" = "unlimited"
`

func writeRules(t *testing.T) (path string) {
	t.Helper()
	return writeRulesFile(t, testRules)
}

func writeRulesFile(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func allowAll(t *testing.T, c *client.Client, parts ...client.Part) client.Verdict {
	t.Helper()
	v, err := c.AllowAll(t.Context(), parts...)
	require.NoError(t, err)
	return v
}

func acquire(t *testing.T, s *client.Semaphore, holder string, opts ...client.CallOption) client.Decision {
	t.Helper()
	d, err := s.Acquire(t.Context(), "k", holder, opts...)
	require.NoError(t, err)
	return d
}

func TestLockoutAndShadow(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l := c.MustLimiter("p", client.Sliding(1, "1m").Lockout(time.Hour))
		assert.True(t, allow(t, l, "k").Allowed)
		assert.Equal(t, time.Hour, allow(t, l, "k").RetryAfter)
		clock.Advance(10 * time.Minute)
		assert.Equal(t, 50*time.Minute, allow(t, l, "k").RetryAfter)

		shadow := c.MustLimiter("p", client.Sliding(1, "1m").Shadow())
		for range 2 {
			assert.Equal(t, client.Decision{Allowed: true, Limit: 1, ResetAt: at(11 * time.Minute)}, allow(t, shadow, "k"))
		}
	})
}

func TestCalendar(t *testing.T) {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		reset := func(l client.Limit) time.Time { return allow(t, c.MustLimiter("p", l), "k").ResetAt }
		assert.Equal(t, "00:00", reset(client.Fixed(1, client.Day)).UTC().Format("15:04"))
		assert.Equal(t, "Mon 00:00", reset(client.Fixed(1, client.Week)).UTC().Format("Mon 15:04"))
		assert.Equal(t, "15 00:00", reset(client.Fixed(1, client.Month).In("Asia/Tokyo").BillingDay(15)).In(tokyo).Format("2 15:04"))
	})
}

func TestTokensAreChargedOnceAndSettled(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(10, "1m"))
		for range 2 {
			assert.Equal(t, int64(2), allow(t, l, "k", client.Cost(8), client.Token("job")).Remaining)
		}
		for token, want := range map[string]bool{"job": true, "other": false} {
			settled, err := l.Settle(t.Context(), "k", token, 3)
			require.NoError(t, err)
			assert.Equal(t, want, settled)
		}
		assert.Equal(t, int64(7), served(t, l, "k").Remaining)

		_, err := l.Settle(t.Context(), "k", "job", -1)
		assert.ErrorContains(t, err, "invalid cost")
		_, err = l.Allow(t.Context(), "k", client.Token(strings.Repeat("t", 513)))
		assert.ErrorContains(t, err, "invalid token")
	})
}

func TestGroupChargesAllOrNone(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		user, org := c.MustLimiter("user", client.Sliding(5, "1m")), c.MustLimiter("org", client.Fixed(4, "1h"))
		trial := c.MustLimiter("user", client.Sliding(0, "1m").Shadow())
		parts := []client.Part{user.On("ada"), org.On("acme", client.Cost(3)), trial.On("ada", client.Token("AND"))}

		v, err := c.PeekAll(t.Context(), parts...)
		require.NoError(t, err)
		assert.Equal(t, int64(4), v.Remaining)
		v = allowAll(t, c, parts...)
		assert.Equal(t, client.Decision{Allowed: true, Limit: 4, Remaining: 1, ResetAt: at(time.Hour)}, v.Decision)
		assert.False(t, v.Parts[2].Allowed, "the shadow would have refused")
		v = allowAll(t, c, parts...)
		assert.Equal(t, time.Hour, v.RetryAfter)
		assert.True(t, v.Parts[0].Allowed)
		assert.Equal(t, int64(4), served(t, user, "ada").Remaining)

		assertGroupMistakes(t, c)
	})
}

func assertGroupMistakes(t *testing.T, c *client.Client) {
	t.Helper()
	l := c.MustLimiter("p", client.Sliding(5, "1m"))
	for want, parts := range map[string][]client.Part{
		"at least one":   nil,
		"not from":       {{}},
		"of this client": {newClient(t, client.Options{}).MustLimiter("p", client.Sliding(5, "1m")).On("k")},
		"is a rule":      {l.On("k"), c.MustRule("api").On("k")},
		"invalid cost":   {l.On("k", client.Cost(-1))},
		"are one count":  {l.On("k"), l.On("k")},
	} {
		v, err := c.AllowAll(t.Context(), parts...)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, v)
	}
}

func TestRules(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		login, api := c.MustRule("login"), c.MustRule("api")
		assert.True(t, allow(t, login, "ada").Allowed)
		assert.Equal(t, 15*time.Minute, allow(t, login, "ada").RetryAfter)
		for range 2 {
			assert.Equal(t, int64(1), allow(t, api, "ada", client.Cost(2), client.Token("job")).Remaining)
		}
		assert.Equal(t, int64(1), served(t, api, "ada").Remaining)
		assert.Equal(t, client.Decision{Allowed: true, Limit: client.NoLimit, Remaining: client.NoLimit, ResetAt: at(0)}, allow(t, api, "health"))

		d, err := c.MustRule("typo").Allow(t.Context(), "ada")
		assert.ErrorIs(t, err, client.ErrNoRule)
		assert.Zero(t, d)
		_, err = api.Allow(t.Context(), "health", client.Cost(-1))
		assert.ErrorContains(t, err, "invalid cost")
	})
}

func TestRulesFromAFile(t *testing.T) {
	_, err := newClient(t, client.Options{}).Rule("api")
	assert.ErrorContains(t, err, "must give Rules")

	path := writeRules(t)
	api := newClient(t, client.Options{RulesFile: path}).MustRule("api")
	assert.Equal(t, int64(3), served(t, api, "k").Limit)
	require.NoError(t, os.WriteFile(path, []byte("[rules]\n'*' = 'fixed 9 1m'"), 0o600))
	assert.Eventually(t, func() bool {
		d, _ := api.Peek(t.Context(), "k")
		return d.Limit == 9
	}, patience, tick)
}

func TestLeasesAreRenewedReleasedAndEnd(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		s := c.MustSemaphore("p", 3, time.Minute)
		assert.Equal(t, client.Decision{Allowed: true, Limit: 3, Remaining: 1, ResetAt: at(time.Minute)}, acquire(t, s, "a", client.Cost(2)))
		assert.True(t, acquire(t, s, "b").Allowed)
		clock.Advance(40 * time.Second)
		assert.True(t, acquire(t, s, "a", client.Cost(2)).Allowed)
		assert.Equal(t, 20*time.Second, acquire(t, s, "c").RetryAfter)
		clock.Advance(20 * time.Second)
		assert.Equal(t, client.Decision{Allowed: true, Limit: 3, ResetAt: at(2 * time.Minute)}, acquire(t, s, "c"))

		for holder, want := range map[string]bool{"a": true, "b": false} {
			released, err := s.Release(t.Context(), "k", holder)
			require.NoError(t, err)
			assert.Equal(t, want, released)
		}
		assert.True(t, acquire(t, s, "d", client.Cost(2)).Allowed)

		_, err := s.Acquire(t.Context(), "k", "")
		assert.ErrorContains(t, err, "invalid holder")
		_, err = s.Acquire(t.Context(), "k", "e", client.Token("t"))
		assert.ErrorContains(t, err, "no token")
		_, err = c.Semaphore("p", 1, 0)
		assert.ErrorContains(t, err, "invalid ttl")
	})
}

func TestBans(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(5, "1m"))
		require.NoError(t, l.Ban(t.Context(), "k", time.Hour))
		assert.Equal(t, time.Hour, allow(t, l, "k").RetryAfter)
		require.NoError(t, l.Ban(t.Context(), "k", client.Forever))
		assert.Equal(t, client.Never, allow(t, l, "k").RetryAfter)
		require.NoError(t, l.Reset(t.Context(), "k"))
		assert.True(t, allow(t, l, "k").Allowed)
		assert.ErrorContains(t, l.Ban(t.Context(), "k", 0), "invalid duration")
	})
}
