package integration

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/service"
	"rlserver/rules"
)

// loading is a reply that is an outage, and leaves the breaker closed.
type loading struct{}

func (loading) Error() string { return "LOADING the dataset" }
func (loading) RedisError()   {}

// A flakyClient is a client whose server the test takes away and brings back.
type flakyClient struct {
	*client.Client
	down  atomic.Bool
	clock *testClock
	admin *redis.Client // another client of the same server
}

const serverOnlyRules = `[rules]
"api:*" = "sliding 3 1m"
"api:small" = "sliding 1 1m"
"api:blocked" = "sliding 0 1m"
"api:health" = "unlimited"`

func newFlakyClient(t *testing.T, opts client.Options) *flakyClient {
	t.Helper()
	return newFlakyClientOf(t, serverOnlyRules, opts)
}

func newFlakyClientOf(t *testing.T, serverRules string, opts client.Options) *flakyClient {
	t.Helper()
	file, err := rules.Open(writeRulesFile(t, serverRules))
	require.NoError(t, err)
	s := startServer(t, service.Config{Rules: file}, nil)
	f := &flakyClient{clock: &s.clock, admin: newRedis(t, &redis.Options{Addr: s.addr})}
	r := newRedis(t, &redis.Options{Addr: s.addr})
	r.AddHook(pipelineHook(func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
		if f.down.Load() {
			return loading{}
		}
		return next(ctx, cmds)
	}))
	opts.Redis = r
	if opts.Clock == nil {
		opts.Clock = f.clock
	}
	f.Client = newClient(t, opts)
	return f
}

// admittedOf makes some calls, and returns how many were admitted.
func admittedOf(t *testing.T, calls int, l *client.Limiter, key string, opts ...client.CallOption) (n int) {
	t.Helper()
	for range calls {
		if allow(t, l, key, opts...).Allowed {
			n++
		}
	}
	return n
}

func TestRefusedKeyStaysRefusedUntilItsRetryTime(t *testing.T) {
	for _, lim := range []client.Limit{
		client.Sliding(5, "1h"), client.Fixed(5, "1h"), client.Fixed(5, client.Month), client.Counter(5, "1h"), client.Bucket(5, "1h"), client.Sliding(5, "1m").Lockout(time.Hour),
	} {
		t.Run(lim.String(), func(t *testing.T) {
			c := newFlakyClient(t, client.Options{})
			l := c.MustLimiter("p", lim)
			require.Equal(t, 5, admittedOf(t, 5, l, "k"))
			wait := allow(t, l, "k").RetryAfter
			allow(t, l, "k", client.Cost(0))

			c.down.Store(true)
			d := allow(t, l, "k")
			assert.True(t, d.Degraded)
			assert.Equal(t, wait, d.RetryAfter)
			assert.Equal(t, 5, admittedOf(t, 9, l, "another key"))
			assert.True(t, allow(t, l.WithFallback(client.FailOpen), "k").Allowed)
			c.clock.Advance(wait - time.Millisecond)
			assert.False(t, allow(t, l, "k").Allowed)
			c.clock.Advance(time.Millisecond)
			assert.True(t, allow(t, l, "k").Allowed)
		})
	}
}

func TestOutageAdmitsOnlyWhatWasLeft(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	l := c.MustLimiter("p", client.Sliding(5, "1h"))
	for used := range 6 {
		admittedOf(t, used, l, strconv.Itoa(used))
	}
	allow(t, l, "large", client.Cost(3))
	require.False(t, allow(t, l, "large", client.Cost(4)).Allowed)
	require.False(t, allow(t, l, "never", client.Cost(6)).Allowed)
	admittedOf(t, 5, l, "upgraded")

	c.down.Store(true)
	for used := range 6 {
		assert.Equal(t, 5-used, admittedOf(t, 9, l, strconv.Itoa(used)))
	}
	assert.Equal(t, time.Hour, allow(t, l, "large", client.Cost(4)).RetryAfter)
	assert.Equal(t, 2, admittedOf(t, 9, l, "large"), "a refused large cost leaves room for small ones")
	assert.Equal(t, 5, admittedOf(t, 9, l, "never"))
	assert.Equal(t, 3, admittedOf(t, 9, c.MustLimiter("p", client.Sliding(8, "1h")), "upgraded"))
	assert.Equal(t, 5, admittedOf(t, 9, c.MustLimiter("p", client.Sliding(5, "1m")), "5"), "another count")
}

func TestEmptyBucketRefillsThroughAnOutage(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	l := c.MustLimiter("p", client.Bucket(1, "1s").Burst(100))
	allow(t, l, "k", client.Cost(100))
	c.down.Store(true)
	assert.Equal(t, time.Second, allow(t, l, "k").RetryAfter)
	c.clock.Advance(7 * time.Second)
	assert.Equal(t, 7, admittedOf(t, 20, l, "k"))
}

func TestUsedUpKeyIsRememberedWhenTheClocksDisagree(t *testing.T) {
	for _, skew := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		var clock testClock
		clock.StepWall(skew)
		c := newFlakyClient(t, client.Options{Clock: &clock})
		l := c.MustLimiter("p", client.Sliding(1, "1m"))
		allow(t, l, "k")
		c.down.Store(true)
		assert.Equal(t, time.Minute, allow(t, l, "k").RetryAfter, skew)
	}
}

// The model is a second client, which charges the server what the fallback admits.
func TestFallbackAdmitsNothingThatTheServerWouldRefuse(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	model := newClient(t, client.Options{Redis: c.admin})
	random, admitted := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 200 {
		lim := []client.Limit{client.Sliding(8, "1s"), client.Fixed(8, "1s"), client.Counter(8, "1s"), client.Bucket(8, "1s")}[round%4]
		l, key := c.MustLimiter("p", lim), strconv.Itoa(round)
		step := func() client.CallOption {
			c.clock.Advance(time.Duration(random.IntN(150)) * time.Millisecond)
			return client.Cost(1 + random.Int64N(4))
		}
		var last client.Decision
		for range 1 + random.IntN(12) {
			last = allow(t, l, key, step())
		}
		for cost := step(); c.clock.Wall().Before(last.ResetAt); cost = step() {
			c.down.Store(true)
			d := allow(t, l, key, cost)
			c.down.Store(false)
			if d.Allowed {
				admitted++
				require.True(t, allow(t, model.MustLimiter("p", lim), key, cost).Allowed, "%v in round %d", lim, round)
			}
		}
	}
	assert.Greater(t, admitted, 100)
}

func TestParallelCallsCannotOverspendInAnOutage(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	l := c.MustLimiter("p", client.Sliding(50, "1h"))
	var admitted atomic.Int64
	parallel := func(calls int) {
		var callers sync.WaitGroup
		for range calls {
			callers.Go(func() {
				if d, err := l.Allow(t.Context(), "k"); assert.NoError(t, err) && d.Allowed {
					admitted.Add(1)
				}
			})
		}
		callers.Wait()
	}
	parallel(30)
	c.down.Store(true)
	parallel(200)
	assert.Equal(t, int64(50), admitted.Load())
}

func TestBansLastThroughAnOutageUnlessLifted(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	l, other, ctx := c.MustLimiter("p", client.Sliding(5, "1m")), c.MustLimiter("p", client.Fixed(5, "1d")), t.Context()
	for key, length := range map[string]string{"by another": "1h", "for ever": "FOREVER", "lifted here": "1h", "reset": "1h"} {
		require.NoError(t, c.admin.Do(ctx, "RL.BAN", "p:"+key, length).Err())
		require.False(t, allow(t, l, key).Allowed)
	}
	require.NoError(t, l.Ban(ctx, "lifted here", time.Millisecond))
	require.NoError(t, l.Reset(ctx, "reset"))
	require.NoError(t, l.Ban(ctx, "here", time.Hour))
	require.NoError(t, l.Ban(ctx, "lifted by another", client.Forever))
	require.NoError(t, c.admin.Del(ctx, "p:lifted by another").Err())
	require.True(t, allow(t, l, "lifted by another").Allowed)

	c.down.Store(true)
	c.clock.Advance(time.Minute)
	for key, wait := range map[string]time.Duration{
		"by another": 59 * time.Minute, "here": 59 * time.Minute, "for ever": client.Never, "lifted here": 0, "reset": 0, "lifted by another": 0,
	} {
		assert.Equal(t, wait, allow(t, l, key).RetryAfter, key)
	}
	assert.False(t, allow(t, other, "here").Allowed)
	assert.False(t, allow(t, other, "for ever").Allowed)
}

func TestRefundsWorkAcrossAnOutage(t *testing.T) {
	for name, limiter := range map[string]func(*flakyClient) *client.Limiter{
		"limit": func(c *flakyClient) *client.Limiter { return c.MustLimiter("api", client.Sliding(3, "1m")) },
		"rule":  func(c *flakyClient) *client.Limiter { return c.MustRule("api") },
	} {
		t.Run(name, func(t *testing.T) {
			c := newFlakyClient(t, client.Options{})
			l := limiter(c)
			refund := func(token string) error {
				_, err := l.Settle(t.Context(), "k", token, 0)
				return err
			}
			allow(t, l, "k")
			allow(t, l, "k", client.Token("refunded in the outage"))
			allow(t, l, "k", client.Token("refunded before"))
			require.NoError(t, refund("refunded before"))

			c.down.Store(true)
			for i := range 10 {
				token := strconv.Itoa(i)
				require.Equal(t, 2, admittedOf(t, 2, l, "k", client.Token(token)), "a token is charged once")
				require.False(t, allow(t, l, "k").Allowed)
				require.ErrorIs(t, refund(token), client.ErrUnavailable)
			}
			for _, token := range []string{"refunded in the outage", "refunded in the outage", "refunded before", "unknown"} {
				require.ErrorIs(t, refund(token), client.ErrUnavailable)
			}
			assert.Equal(t, 2, admittedOf(t, 9, l, "k"), "refunds mint nothing")
		})
	}
}

func TestGroupRefusedByHistoryChargesNoPart(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	user, org := c.MustLimiter("user", client.Sliding(2, "1m")), c.MustLimiter("org", client.Sliding(3, "1h"))
	allowAll(t, c.Client, user.On("ada", client.Cost(2)), org.On("acme", client.Cost(2)))

	c.down.Store(true)
	v := allowAll(t, c.Client, user.On("ada"), org.On("acme"))
	assert.Equal(t, time.Minute, v.RetryAfter)
	assert.Equal(t, []bool{false, true}, []bool{v.Parts[0].Allowed, v.Parts[1].Allowed})
	v = allowAll(t, c.Client, user.On("bob"), org.On("acme"))
	assert.True(t, v.Allowed)
	assert.Equal(t, []int64{0, 1, 0}, []int64{v.Remaining, v.Parts[0].Remaining, v.Parts[1].Remaining})
	assert.Equal(t, time.Hour, allowAll(t, c.Client, user.On("eve"), org.On("acme")).RetryAfter)
	assert.Equal(t, 2, admittedOf(t, 9, user, "eve"))
}

func TestLeasesOnTheServerCountInAnOutage(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	s := c.MustSemaphore("p", 2, time.Minute)
	acquire(t, s, "a")
	acquire(t, s, "b")

	c.down.Store(true)
	assert.False(t, acquire(t, s, "c").Allowed)
	assert.True(t, acquire(t, s, "a").Allowed, "a renewal")
	_, err := s.Release(t.Context(), "k", "b")
	assert.ErrorIs(t, err, client.ErrUnavailable)
	assert.True(t, acquire(t, s, "c").Allowed)
	assert.False(t, acquire(t, s, "d").Allowed)
}

func TestRuleThatOnlyTheServerHasGoesOnLimiting(t *testing.T) {
	c := newFlakyClient(t, client.Options{})
	l := c.MustRule("api")
	for _, key := range []string{"seen", "small", "blocked", "health"} {
		allow(t, l, key)
	}

	c.down.Store(true)
	for key, want := range map[string]int{"seen": 2, "unseen": 3, "small": 0, "blocked": 0, "health": 9} {
		assert.Equal(t, want, admittedOf(t, 9, l, key), key)
	}
	c.clock.Advance(time.Minute)
	for key, want := range map[string]int{"seen": 3, "unseen": 3, "small": 1, "blocked": 0, "health": 9} {
		assert.Equal(t, want, admittedOf(t, 9, l, key), "%s, a window later", key)
	}
	assert.Equal(t, 9, admittedOf(t, 9, c.MustRule("never-answered"), "k"))
}

func TestOutageWithFullMemoryStillAdmitsAndLimits(t *testing.T) {
	c := downClient(t, client.Options{MaxMemory: littleMemory, Rules: serverOnlyRules})
	l := c.MustLimiter("p", client.Fixed(3, "1m"))
	flood(t, l, func(d client.Decision) bool { return errors.Is(d.Cause, client.ErrFull) })
	for _, l := range []*client.Limiter{l, c.MustLimiter("q", client.Bucket(3, "1m")), c.MustRule("api")} {
		assert.ErrorIs(t, allow(t, l, "new").Cause, client.ErrFull)
		assert.Equal(t, 2, admittedOf(t, 9, l, "new"))
		assert.Equal(t, time.Minute, allow(t, l, "new").RetryAfter.Round(time.Second))
	}
}

func TestForcedCostInAnOutageIsAnError(t *testing.T) {
	for _, fallback := range []client.Fallback{client.FailLocal, client.FailOpen, client.FailClosed} {
		c := downClient(t, client.Options{Fallback: fallback})
		l := c.MustLimiter("p", client.Sliding(5, "1m"))
		_, err := l.Allow(t.Context(), "k", client.Cost(5), client.Force())
		assert.ErrorIs(t, err, client.ErrUnavailable)
		_, err = c.MustRule("api").Allow(t.Context(), "k", client.Force())
		assert.ErrorIs(t, err, client.ErrUnavailable)
		_, err = c.AllowAll(t.Context(), l.On("a"), l.On("b", client.Force()))
		assert.ErrorContains(t, err, "forced cost")
		assert.Equal(t, fallback == client.FailOpen, allow(t, l, "k").Allowed, "it counts in this process")
	}
}
