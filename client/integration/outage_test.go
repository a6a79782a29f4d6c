package integration

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

func TestFallbacks(t *testing.T) {
	var log logBuffer
	c := newClient(t, client.Options{URL: "redis://127.0.0.1:" + resptest.FreePort(t), Clock: new(testClock), Logger: log.logger()})
	open := c.MustLimiter("p", client.Sliding(2, "1m")).WithFallback(client.FailOpen)
	closed, local := open.WithFallback(client.FailClosed), open.WithFallback(client.FailLocal)
	const minute, second = time.Minute, time.Second
	for i, tc := range []struct {
		limiter *client.Limiter
		cost    int64
		want    client.Decision
	}{
		{open, 2, client.Decision{Allowed: true, ResetAt: at(minute)}},
		{open, 1, client.Decision{Allowed: true, Remaining: 1, ResetAt: at(minute)}},
		{open, 3, client.Decision{Remaining: 2, RetryAfter: client.Never, ResetAt: at(0)}},
		{closed, 1, client.Decision{RetryAfter: second, ResetAt: at(second)}},
		{closed, 0, client.Decision{Allowed: true, ResetAt: at(second)}},
		{closed, 3, client.Decision{RetryAfter: client.Never, ResetAt: at(second)}},
		{local, 2, client.Decision{Allowed: true, ResetAt: at(minute)}},
		{local, 1, client.Decision{RetryAfter: minute, ResetAt: at(minute)}},
	} {
		d := allow(t, tc.limiter, "k", client.Cost(tc.cost))
		assert.ErrorIs(t, d.Cause, client.ErrUnavailable)
		assert.ErrorContains(t, d.Cause, "connection refused")
		tc.want.Limit, tc.want.Degraded, tc.want.Cause = 2, true, d.Cause
		assert.Equal(t, tc.want, d, i)
	}
	assert.Contains(t, log.String(), "connection refused")
	assert.Less(t, strings.Count(log.String(), "\n"), 8, "not a line for each call")

	assert.ErrorIs(t, local.Reset(t.Context(), "k"), client.ErrUnavailable)
	assert.True(t, allow(t, local, "k").Allowed)
	_, err := open.Allow(t.Context(), "k", client.Cost(-1))
	assert.ErrorContains(t, err, "invalid cost", "an outage hides no mistake")
}

func TestLimitersInheritTheFallback(t *testing.T) {
	c := newClient(t, client.Options{URL: "redis://127.0.0.1:" + resptest.FreePort(t), Fallback: client.FailClosed})
	assert.False(t, allow(t, c.MustLimiter("p", client.Sliding(2, "1m")), "k").Allowed)
}

func TestRepliesThatAreOutagesOrErrors(t *testing.T) {
	eachConnection(t, func(t *testing.T, to func(string, client.Options) *client.Client) {
		echo := startFake(t, func(words []string) string { return strings.TrimPrefix(words[1], "p:") + "\r\n" })
		l := to(echo, client.Options{}).MustLimiter("p", client.Sliding(5, "1m"))
		for _, reply := range []string{
			"OOM command not allowed", "LOADING the dataset", "CLUSTERDOWN no leader", "MISCONF the disk is full",
			"BUSY running a script", "TRYAGAIN later", "UNCERTAIN it may have run", "READONLY replica", "ERR max number of clients reached",
		} {
			d := allow(t, l, "-"+reply)
			assert.True(t, d.Degraded, reply)
			assert.ErrorContains(t, d.Cause, reply)
			assert.NoError(t, allow(t, l, strings.TrimSpace(admitted)).Cause, "other keys are still asked about")
		}
		for reply, want := range map[string]string{
			"-WRONGTYPE another kind":             "WRONGTYPE",
			"-NORULE none matches":                "NORULE",
			"-NOPERM not this command":            "NOPERM",
			"-MOVED 1 127.0.0.1:7600":             "MOVED",
			"-ERR invalid window 'OOM '":          "invalid window",
			"-ERR unknown command 'RL.SLIDING'":   "not rlserver",
			"+OK":                                 "not a decision",
			"*1\r\n:1":                            "not a decision",
			"*5\r\n:1\r\n:5\r\n:4\r\n:0\r\n+soon": "not a decision",
			"HTTP/1.1 400 Bad Request":            "can't parse",
		} {
			d, err := l.Allow(t.Context(), reply)
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, client.ErrUnavailable)
			assert.Zero(t, d)
		}
	})
}

func TestLostReplyIsNotSentAgain(t *testing.T) {
	test := func(t *testing.T, to func(string, client.Options) *client.Client) {
		var calls atomic.Int64
		addr := startFake(t, func(words []string) string {
			if words[1] == "p:lost" {
				calls.Add(1)
				return hangUp
			}
			return admitted
		})
		l := to(addr, client.Options{}).MustLimiter("p", client.Sliding(5, "1m"))
		assert.True(t, allow(t, l, "lost").Degraded)
		served(t, l, "other")
		assert.Equal(t, int64(1), calls.Load())
	}
	eachConnection(t, test)
	t.Run("cluster client", func(t *testing.T) {
		test(t, func(addr string, opts client.Options) *client.Client {
			cluster := redis.NewClusterClient(&redis.ClusterOptions{
				MaxRetries: 5,
				ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
					return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
				},
			})
			t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
			opts.Redis = cluster
			return newClient(t, opts)
		})
	})
}

func TestCallThatTimedOutConnectingIsNeverSent(t *testing.T) {
	gone := make(chan struct{})
	received := make(chan []string, 100)
	addr := startRawFake(t, func(words []string) string {
		<-gone
		if strings.HasPrefix(words[0], "RL.") {
			received <- words
		}
		if reply, ok := handshake(words); ok {
			return reply
		}
		return admitted
	})
	// This client goes on with its handshake however long that takes.
	r := newRedis(t, &redis.Options{Addr: addr, ReadTimeout: -1})
	assert.True(t, allow(t, newClient(t, client.Options{Redis: r, Timeout: brief}).MustLimiter("p", client.Sliding(5, "1m")), "k").Degraded)
	close(gone)
	for range 2 { // the probe, and what is sent in place of the call
		select {
		case words := <-received:
			assert.Equal(t, []string{"RL.INFO", "p:k"}, words)
		case <-time.After(patience):
			t.Fatal("the batch never ended")
		}
	}
}

func TestSlowHandshakeDoesNotKeepTheClientOut(t *testing.T) {
	eachConnection(t, func(t *testing.T, to func(string, client.Options) *client.Client) {
		addr := startRawFake(t, func(words []string) string {
			if strings.EqualFold(words[0], "HELLO") {
				time.Sleep(2 * brief)
			}
			if reply, ok := handshake(words); ok {
				return reply
			}
			return admitted
		})
		l := to(addr, client.Options{Timeout: brief}).MustLimiter("p", client.Sliding(5, "1m"))
		assert.True(t, allow(t, l, "k").Degraded)
		served(t, l, "k")
	})
}

func TestServerThatIsAlwaysTooSlowKeepsTheBreakerOpen(t *testing.T) {
	var calls, pings atomic.Int64
	addr := startRawFake(t, func(words []string) string {
		time.Sleep(100 * time.Millisecond)
		if words[0] == "RL.INFO" {
			pings.Add(1)
		}
		if reply, ok := handshake(words); ok {
			return reply
		}
		calls.Add(1)
		return admitted
	})
	l := newClient(t, client.Options{URL: "redis://" + addr, Timeout: 10 * time.Millisecond}).MustLimiter("p", client.Sliding(5, "1m"))
	for deadline := time.Now().Add(patience); pings.Load() < 3; time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "no probes")
		allow(t, l, "k")
	}
	assert.LessOrEqual(t, calls.Load(), int64(1))
}

func TestCallerWhoGivesUpIsNoOutage(t *testing.T) {
	eachConnection(t, func(t *testing.T, to func(string, client.Options) *client.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		gone := make(chan struct{})
		addr := startFake(t, func([]string) string {
			cancel()
			<-gone
			return admitted
		})
		l := to(addr, client.Options{}).MustLimiter("p", client.Sliding(5, "1m"))
		d, err := l.Allow(ctx, "k")
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, d)
		close(gone)
		assert.NoError(t, allow(t, l, "k").Cause)
	})
}

func TestSilenceIsNoticedThoughEveryCallerGivesUpFirst(t *testing.T) {
	silent := listen(t)
	l := newClient(t, client.Options{URL: "redis://" + silent.Addr().String(), Timeout: brief}).MustLimiter("p", client.Sliding(5, "1m"))
	assert.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), brief/10)
		defer cancel()
		d, _ := l.Allow(ctx, "k")
		return d.Degraded
	}, patience, tick)
}

func TestWrongPasswordShowsOnceTheOutageIsOver(t *testing.T) {
	var up atomic.Bool
	addr := startRawFake(t, func([]string) string {
		if !up.Load() {
			return hangUp
		}
		return "-WRONGPASS invalid username-password pair\r\n"
	})
	l := newClient(t, client.Options{URL: "redis://:old@" + addr}).MustLimiter("p", client.Sliding(5, "1m"))
	assert.True(t, allow(t, l, "k").Degraded)
	up.Store(true)
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := l.Allow(t.Context(), "k")
		assert.ErrorContains(c, err, "WRONGPASS")
	}, patience, tick)
}

func TestApplicationsClientThatFailsByItself(t *testing.T) {
	s := startServer(t, service.Config{}, nil)
	closed := newRedis(t, &redis.Options{Addr: s.addr})
	require.NoError(t, closed.Close())
	_, err := newClient(t, client.Options{Redis: closed}).MustLimiter("p", client.Sliding(5, "1m")).Allow(t.Context(), "k")
	assert.ErrorIs(t, err, redis.ErrClosed)

	errShed := errors.New("shedding load")
	shedding := newRedis(t, &redis.Options{Addr: s.addr})
	shedding.AddHook(pipelineHook(func(context.Context, []redis.Cmder, redis.ProcessPipelineHook) error { return errShed }))
	assert.ErrorIs(t, newClient(t, client.Options{Redis: shedding}).MustLimiter("p", client.Sliding(5, "1m")).Reset(t.Context(), "k"), errShed)
}
