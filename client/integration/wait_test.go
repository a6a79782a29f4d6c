package integration

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/service"
)

// A bubbleClock is the time of a synctest bubble.
type bubbleClock struct{ start time.Time }

func (bubbleClock) Wall() time.Time          { return time.Now() }
func (c bubbleClock) Elapsed() time.Duration { return time.Since(c.start) }

func TestTenWorkersWaitInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newClient(t, client.Options{Clock: bubbleClock{time.Now()}}).MustLimiter("p", "bucket 20/s burst 1")
		allow(t, l, "k") // so that the first worker has to wait too
		var workers sync.WaitGroup
		for range 10 {
			workers.Go(func() {
				for round := range 10 {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					start := time.Now()
					_, err := l.Wait(ctx, "k")
					cancel()
					if assert.NoError(t, err) && round > 0 {
						assert.Equal(t, 500*time.Millisecond, time.Since(start))
					}
				}
			})
		}
		workers.Wait()
	})
}

// hookedClient returns a client whose round trips pass through a hook, to a server whose clock stands still.
func hookedClient(t *testing.T, hook pipelineHook, opts client.Options) (hooked, other *client.Client) {
	t.Helper()
	s := startServer(t, service.Config{}, nil)
	r := newRedis(t, &redis.Options{Addr: s.addr})
	r.AddHook(hook)
	opts.Redis = r
	return newClient(t, opts), newClient(t, client.Options{URL: "redis://" + s.addr})
}

func TestTenWorkersGetTheirTurnsInOneRoundTripEach(t *testing.T) {
	var commands atomic.Int64
	var clock testClock
	c, _ := hookedClient(t, func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
		commands.Add(int64(len(cmds)))
		return next(ctx, cmds)
	}, client.Options{Clock: &clock})
	var got, want []time.Duration
	clock.after = func(d time.Duration) <-chan time.Time {
		got = append(got, d)
		return time.After(0)
	}
	for i := range 10 {
		d, err := c.MustLimiter("p", "bucket 20/s burst 1").Wait(t.Context(), "k")
		require.NoError(t, err)
		assert.Zero(t, d.RetryAfter)
		want = append(want, time.Duration(i)*50*time.Millisecond)
	}
	assert.Equal(t, want[1:], got)
	assert.Equal(t, int64(10), commands.Load())
}

func TestDelayGivesTurnsThatAPlainCallCannotJump(t *testing.T) {
	test := func(t *testing.T, c *client.Client, _ *testClock) {
		t.Helper()
		l := c.MustLimiter("p", "1/minute")
		for turn := range 3 {
			d := allow(t, l, "k", client.Delay(2*time.Minute+time.Microsecond))
			assert.True(t, d.Allowed)
			assert.Equal(t, time.Duration(turn)*time.Minute, d.RetryAfter)
		}
		assert.False(t, allow(t, l, "k", client.Delay(2*time.Minute)).Allowed)
		assert.Equal(t, 3*time.Minute, allow(t, l, "k", client.Delay(-1)).RetryAfter)
	}
	eachBackend(t, test)
	t.Run("outage", func(t *testing.T) { test(t, downClient(t, client.Options{}), nil) })
}

func TestOutageDoesNotJumpTheServersQueue(t *testing.T) {
	for _, lim := range []client.Limit{"1/minute", "bucket 1/minute"} {
		c := newFlakyClient(t, client.Options{})
		l := c.MustLimiter("p", lim)
		admittedOf(t, 3, l, "k", client.Delay(time.Hour))
		c.down.Store(true)
		d, err := l.Wait(t.Context(), "k")
		require.NoError(t, err)
		assert.True(t, d.Allowed && d.Degraded)
		assert.Equal(t, 3*time.Minute, c.clock.Elapsed(), lim)
	}
}

func TestCancelledWaitGivesItsPlaceUp(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, clock *testClock) {
		cancelWait := func(g client.Group, wait func(context.Context) (client.Decision, error)) {
			allowGroup(t, g)
			ctx, cancel := context.WithCancel(t.Context())
			clock.after = func(time.Duration) <-chan time.Time { cancel(); return nil }
			d, err := wait(ctx)
			assert.ErrorIs(t, err, context.Canceled)
			assert.False(t, d.Allowed)
			require.EventuallyWithT(t, func(c *assert.CollectT) { // the refund is sent in the background
				v, err := g.Peek(t.Context())
				assert.NoError(c, err)
				assert.Equal(c, time.Minute, v.RetryAfter)
			}, patience, tick)
		}
		for _, l := range []*client.Limiter{c.MustLimiter("b", "bucket 1/minute"), c.MustLimiter("u", "1/minute of tokens")} {
			cancelWait(client.All(l.On("k")), func(ctx context.Context) (client.Decision, error) { return l.Wait(ctx, "k") })
		}
		for _, g := range []client.Group{
			client.All(c.MustLimiter("g", "1/minute").On("a"), c.MustLimiter("g", "1/minute of tokens").On("b")),
			client.All(c.MustRule("key").On("k", client.CostOf("tokens", 1000))),
		} {
			cancelWait(g, func(ctx context.Context) (client.Decision, error) {
				v, err := g.Wait(ctx)
				return v.Decision, err
			})
		}
	})
}

func TestWaitThatEndsWhileItsReplyIsOnTheWayIsRefunded(t *testing.T) {
	for _, lim := range []client.Limit{"bucket 1/hour", "fixed 1 1h"} {
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		c, other := hookedClient(t, func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
			err := next(ctx, cmds)
			cancel()
			<-returned
			return err
		}, client.Options{})
		_, err := c.MustLimiter("p", lim).Wait(ctx, "k")
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, served(t, other.MustLimiter("p", lim), "k").Remaining)
		close(returned)
		require.NoError(t, c.Close(), "which sends the refund first")
		assert.Equal(t, int64(1), served(t, other.MustLimiter("p", lim), "k").Remaining)
	}
}

func TestWaitFailsAtOnceIfItsTurnIsJustTooLate(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, clock *testClock) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
		defer cancel()
		for _, l := range []*client.Limiter{c.MustLimiter("p", "2/minute"), c.MustLimiter("p", "fixed 2 1m"), c.MustRule("key")} {
			admittedOf(t, 2, l, "k")
			d, err := l.Wait(ctx, "k")
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, time.Minute, d.RetryAfter)
		}
		assert.Zero(t, clock.Elapsed())
	})
}

func TestWaitOutlastsWhatHasNoQueue(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, clock *testClock) {
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		waitOf := func(l *client.Limiter) time.Duration {
			start := clock.Elapsed()
			d, err := l.Wait(ctx, "k")
			require.NoError(t, err)
			require.True(t, d.Allowed)
			return clock.Elapsed() - start
		}
		for lim, want := range map[client.Limit]time.Duration{"fixed 1 1h": time.Hour, "1/minute lockout 2h": 2 * time.Hour} {
			l := c.MustLimiter("p", lim)
			admittedOf(t, 2, l, "k")
			assert.Equal(t, want, waitOf(l), lim)
		}
		counter := c.MustLimiter("p", "counter 1 1m")
		allow(t, counter, "k")
		want := allow(t, counter, "k").RetryAfter
		assert.Equal(t, want, waitOf(counter))
		for _, want := range []time.Duration{0, time.Second, time.Second, time.Hour - 2*time.Second} {
			assert.Equal(t, want, waitOf(c.MustRule("paced")))
		}
	})
}

func TestWaitRefusesWhatItCannotHonour(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustRule("key")
		for want, opt := range map[string]client.CallOption{"Force": client.Force(), "Delay": client.Delay(time.Second), "needs one": client.Plan("pro")} {
			d, err := l.Wait(t.Context(), "k", opt)
			assert.ErrorContains(t, err, want)
			assert.False(t, d.Allowed)
		}
		assert.Equal(t, int64(2), served(t, l, "k").Remaining)
		assert.Zero(t, usageOf(t, l).Leased)
	})
}
