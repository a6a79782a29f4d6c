package integration

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/service"
	"rlserver/rules"
)

// eachBackend runs a test wherever counts can be kept. Waiting moves the clock.
func eachBackend(t *testing.T, test func(t *testing.T, c *client.Client, clock *testClock)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) {
		var clock testClock
		test(t, newClient(t, client.Options{Clock: &clock, Rules: testRules}), &clock)
	})
	eachConnection(t, func(t *testing.T, to func(string, client.Options) *client.Client) {
		file, err := rules.Open(writeRules(t))
		require.NoError(t, err)
		s := startServer(t, service.Config{Rules: file}, nil)
		test(t, to(s.addr, client.Options{Clock: &s.clock}), &s.clock)
	})
}

func at(d time.Duration) time.Time { return time.UnixMilli(enginetest.Start.Add(d).UnixMilli()) }

func TestEachAlgorithmRefusesForExactlyItsRetryAfter(t *testing.T) {
	const s = time.Second
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		for _, tc := range []struct {
			limit        client.Limit
			retry, reset time.Duration // once two are spent, 1 s into a minute
		}{
			{client.Sliding(2, "10 s"), 10 * s, 10 * s},
			{client.Sliding(2, 1500*time.Millisecond), 1500 * time.Millisecond, 1500 * time.Millisecond},
			{client.Fixed(2, 10*s), 10 * s, 10 * s},
			{client.Fixed(2, time.Minute).Aligned(), 59 * s, 59 * s},
			{client.Counter(2, "10s"), 14 * s, 19 * s},
			{client.Bucket(2, "10s"), 5 * s, 10 * s},
			{client.Bucket(1, "10s").Burst(2), 10 * s, 20 * s},
		} {
			clock.Advance(time.Hour - clock.Elapsed()%time.Hour + s)
			l, reset := c.MustLimiter("p", tc.limit), at(clock.Elapsed()+tc.reset)
			assert.Equal(t, int64(1), allow(t, l, "ada").Remaining, tc.limit)
			assert.Equal(t, client.Decision{Allowed: true, Limit: 2, ResetAt: reset}, allow(t, l, "ada"), tc.limit)
			assert.Equal(t, client.Decision{Limit: 2, RetryAfter: tc.retry, ResetAt: reset}, allow(t, l, "ada"), tc.limit)
			assert.True(t, allow(t, l, "bob").Allowed, tc.limit)

			clock.Advance(tc.retry - time.Millisecond)
			assert.False(t, allow(t, l, "ada").Allowed, tc.limit)
			clock.Advance(time.Millisecond)
			assert.True(t, allow(t, l, "ada").Allowed, tc.limit)
		}
	})
}

func TestCost(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Fixed(10, "1m"))
		assert.Equal(t, client.Decision{Limit: 10, Remaining: 10, RetryAfter: client.Never, ResetAt: at(0)}, allow(t, l, "k", client.Cost(11)))
		assert.Equal(t, int64(3), allow(t, l, "k", client.Cost(7)).Remaining)
		assert.False(t, allow(t, l, "k", client.Cost(4)).Allowed)
		assert.True(t, allow(t, l, "k", client.Cost(3)).Allowed)
		assert.True(t, allow(t, l, "k", client.Cost(0)).Allowed)
		assert.False(t, allow(t, l, "k", client.CallOption{}).Allowed)

		for _, cost := range []int64{-1, limit.MaxAmount + 1} {
			d, err := l.Allow(t.Context(), "k", client.Cost(cost))
			assert.ErrorContains(t, err, "invalid cost")
			assert.Zero(t, d)
		}
	})
}

func TestWaitsThatNeverEnd(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		assert.Equal(t, client.Never, allow(t, c.MustLimiter("none", client.Sliding(0, "1m")), "k").RetryAfter)
		assert.Equal(t, client.Never, allow(t, c.MustLimiter("empty", client.Bucket(5, "1m").Burst(0)), "k").RetryAfter)

		slow := c.MustLimiter("slow", client.Bucket(1, "400d").Burst(1000))
		require.True(t, allow(t, slow, "k", client.Cost(1000)).Allowed)
		assert.Equal(t, client.Never, allow(t, slow, "k", client.Cost(1000)).RetryAfter, "a thousand years overflow a Duration")
	})
}

func TestPeekChargesNothingAndResetForgets(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(3, "1m"))
		allow(t, l, "ada")
		allow(t, l, "bob")
		for cost, want := range []bool{true, true, true, false} {
			d, err := l.Peek(t.Context(), "ada", client.Cost(int64(cost)))
			require.NoError(t, err)
			assert.Equal(t, want, d.Allowed)
			assert.Equal(t, int64(2), d.Remaining)
		}

		require.NoError(t, l.Reset(t.Context(), "ada"))
		require.NoError(t, l.Reset(t.Context(), "nobody"))
		assert.Equal(t, int64(2), allow(t, l, "ada").Remaining)
		assert.Equal(t, int64(1), allow(t, l, "bob").Remaining)
	})
}

func TestLimitersShareCountsOnlyUnderOnePrefix(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		assert.True(t, allow(t, c.MustLimiter("a", client.Sliding(1, "1m")), "bc").Allowed)
		assert.True(t, allow(t, c.MustLimiter("b", client.Sliding(1, "1m")), "bc").Allowed)
		assert.True(t, allow(t, c.MustLimiter("ab", client.Sliding(1, "1m")), "c").Allowed)
		assert.False(t, allow(t, c.MustLimiter("a", client.Sliding(1, time.Minute)), "bc").Allowed)
		assert.Equal(t, int64(3), allow(t, c.MustLimiter("a", client.Sliding(5, "1m")), "bc").Remaining, "what was used stays used")
	})
}

func TestAnyKeyIsLimited(t *testing.T) {
	long := strings.Repeat("x", 8<<20)
	keys := []string{
		"", "a b\r\nDEL k\r\n\x00\xff", long[:256], long[:257], long + "a", long + "b",
	}
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(1, "1m"))
		for i, key := range keys {
			assert.True(t, allow(t, l, key).Allowed, i)
			assert.False(t, allow(t, l, key).Allowed, i)
		}
		require.NoError(t, l.Reset(t.Context(), long+"a"))
		assert.True(t, allow(t, l, long+"a").Allowed)
	})
}

func TestTooManyLimitsOnAKeyIsAnError(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		for i := range limit.MaxPerKey {
			allow(t, c.MustLimiter("p", client.Fixed(1, time.Duration(i+1)*time.Second)), "k")
		}
		_, err := c.MustLimiter("p", client.Fixed(1, "1h")).Allow(t.Context(), "k")
		assert.ErrorContains(t, err, limit.ErrTooMany.Error())
	})
}

func TestConcurrentCallsAdmitExactlyTheLimit(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(100, "1m"))
		var mu sync.Mutex
		var got, want []int64
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() {
				for range 50 {
					d, err := l.Allow(t.Context(), "k")
					if assert.NoError(t, err) && d.Allowed {
						mu.Lock()
						got = append(got, d.Remaining)
						mu.Unlock()
					}
				}
			})
		}
		wg.Wait()
		for i := range int64(100) {
			want = append(want, i)
		}
		assert.ElementsMatch(t, want, got)
	})
}

func TestWaitLastsUntilAdmitted(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l := c.MustLimiter("p", client.Bucket(4, "1h"))
		for _, want := range []time.Duration{0, 0, 30 * time.Minute, time.Hour} {
			d, err := l.Wait(t.Context(), "k", client.Cost(2))
			require.NoError(t, err)
			assert.True(t, d.Allowed)
			assert.Equal(t, want, clock.Elapsed())
		}
	})
}

func TestWaitDoesNotWaitInVain(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l := c.MustLimiter("p", client.Sliding(1, "1d"))
		_, err := l.Wait(t.Context(), "k", client.Cost(2))
		assert.ErrorIs(t, err, client.ErrNever)

		allow(t, l, "k")
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		d, err := l.Wait(ctx, "k")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 24*time.Hour, d.RetryAfter)
		assert.Zero(t, clock.Elapsed())
	})
}

func TestWaitEndsWithItsContextOrClient(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l := c.MustLimiter("p", client.Sliding(1, "1d"))
		allow(t, l, "k")

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		clock.after = func(time.Duration) <-chan time.Time { cancel(); return nil }
		_, err := l.Wait(ctx, "k")
		assert.ErrorIs(t, err, context.Canceled)

		clock.after = func(time.Duration) <-chan time.Time {
			go func() { assert.NoError(t, c.Close()) }()
			return nil
		}
		_, err = l.Wait(t.Context(), "k")
		assert.ErrorIs(t, err, client.ErrClosed)
	})
}

func TestEndedContextIsAnErrorAndChargesNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(5, "1m"))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		d, err := l.Allow(ctx, "k")
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, d)
		assert.Equal(t, client.Decision{Allowed: true, Limit: 5, Remaining: 4, ResetAt: at(time.Minute)}, allow(t, l, "k"))
	})
}

func TestClosingNeverAdmitsPastTheLimit(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustLimiter("p", client.Sliding(1, "1m"))
		require.NoError(t, c.Ping(t.Context()))
		allow(t, l, "k")
		var started, ended sync.WaitGroup
		for range 8 {
			started.Add(1)
			ended.Go(func() {
				started.Done()
				var d client.Decision
				var err error
				for err == nil && !d.Allowed {
					d, err = l.Allow(t.Context(), "k")
				}
				assert.ErrorIs(t, err, client.ErrClosed)
			})
		}
		started.Wait()
		require.NoError(t, c.Close())
		ended.Wait()
		assert.ErrorIs(t, l.Reset(t.Context(), "k"), client.ErrClosed)
		assert.ErrorIs(t, c.Ping(t.Context()), client.ErrClosed)
	})
}

func TestCountsHaveTheNamesThatOtherClientsUse(t *testing.T) {
	s := startServer(t, service.Config{}, nil)
	allow(t, newClient(t, client.Options{URL: "redis://" + s.addr + "/3"}).MustLimiter("login", client.Sliding(5, time.Minute)), "ada")
	d, err := newRedis(t, &redis.Options{Addr: s.addr, DB: 3}).Do(t.Context(), "RL.SLIDING", "login:ada", 5, "1m").Int64Slice()
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 5, 3}, d[:3])
}

func TestInvalidLimiterNamesTheCause(t *testing.T) {
	c := newClient(t, client.Options{})
	valid := client.Sliding(5, "1m")
	for _, tc := range []struct {
		prefix string
		limit  client.Limit
		want   string
	}{
		{"", valid, "the prefix is empty"},
		{"shop:login", valid, "cannot hold a colon"},
		{strings.Repeat("p", 257), valid, "longer than 256 bytes"},
		{"{shop}", valid, "cannot hold a brace"},
		{"p", valid.Lockout(0), "invalid lockout"},
		{"p", client.Sliding(5, client.Month), "only a fixed window"},
		{"p", client.Fixed(5, client.Day).In("Mars/Olympus"), "IANA time zone"},
		{"p", client.Fixed(5, client.Month).BillingDay(32), "from 1 to 31"},
		{"p", "", "no limit given"},
		{"p", client.Sliding(-1, "1m"), `limiter "p": limit "sliding -1 1m": invalid limit`},
		{"p", client.Sliding(5, "1M"), "could be a minute or a month"},
		{"p", client.Sliding(5, ""), "invalid window"},
		{"p", client.Sliding(5, time.Duration(60)), "invalid window"},
		{"p", client.Sliding(5, -time.Second), "invalid window"},
		{"p", client.Sliding(5, "401d"), "from 1ms to 400d"},
		{"p", valid.Aligned(), "unknown option 'aligned'"},
		{"p", valid.Burst(9), "unknown option 'burst'"},
		{"p", client.Bucket(5, "1m").Burst(-1), "invalid burst"},
	} {
		_, err := c.Limiter(tc.prefix, tc.limit)
		assert.ErrorContains(t, err, tc.want)
		assert.Panics(t, func() { c.MustLimiter(tc.prefix, tc.limit) })
	}
}
