package interop

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/throttled/throttled/v2"
	throttledredis "github.com/throttled/throttled/v2/store/goredisstore.v9"
	"github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"rlserver/internal/resptest"
)

// A library that fails open admits every attempt, and one that fails closed none.
// Limits of over 128 take collections past their small form.
const (
	limit    = 150
	attempts = 400
)

func (s *server) assertAdmittedTheLimit(t *testing.T, admitted string) {
	t.Helper()
	assert.Equal(t, strconv.Itoa(limit), admitted)
	assert.Contains(t, s.dial().Call("INFO", "stats").Text, "unknown_commands:0\r\n")
	assert.NotEqual(t, "0", s.dial().Do("DBSIZE"), "the counts are on the server")
}

func runLimiter(t *testing.T, language, name, url string) string {
	t.Helper()
	program := map[string]string{"node": "node/limiters.mjs", "python": "python/limiters.py"}[language]
	return run(t, language, program, name, url, strconv.Itoa(limit), strconv.Itoa(attempts))
}

// onAServerAndThroughAFollower gives test a way to get a server with no keys or scripts.
func onAServerAndThroughAFollower(t *testing.T, test func(t *testing.T, empty func(*testing.T) *server)) {
	t.Run("server", func(t *testing.T) {
		test(t, func(t *testing.T) *server { return start(t, rlserver) })
	})
	t.Run("follower", func(t *testing.T) {
		c := startCluster(t, 1)
		test(t, func(t *testing.T) *server {
			follower := c.others(c.leader(0))[0]
			require.Equal(t, "+OK", follower.call("FLUSHALL").String())
			require.Equal(t, "+OK", follower.call("SCRIPT", "FLUSH").String())
			return &follower.server
		})
	})
}

func TestNodeAndPythonLimitersAdmitExactlyTheLimit(t *testing.T) {
	onAServerAndThroughAFollower(t, testNodeAndPythonLimiters)
}

func testNodeAndPythonLimiters(t *testing.T, empty func(*testing.T) *server) {
	for language, names := range map[string][]string{
		"node": {
			"rate-limiter-flexible", "rate-limiter-flexible on node-redis", "express-rate-limit",
			"@fastify/rate-limit", "bottleneck", "ioredis script",
		},
		"python": {"fixed-window", "moving-window", "sliding-window-counter"},
	} {
		for _, name := range names {
			t.Run(language+"/"+name, func(t *testing.T) {
				s := empty(t)
				s.assertAdmittedTheLimit(t, runLimiter(t, language, name, s.url()))
			})
		}
	}
}

func TestAScriptOverTLSAdmitsExactlyTheLimit(t *testing.T) {
	cert, port := resptest.NewCertificate(t), resptest.FreePort(t)
	s := start(t, rlserver, "--tls-port", port, "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile)
	t.Setenv("NODE_EXTRA_CA_CERTS", cert.CertFile)
	s.assertAdmittedTheLimit(t, runLimiter(t, "node", "ioredis script", "rediss://127.0.0.1:"+port))
}

type attempt func(context.Context) (allowed bool, err error)

var goLimiters = map[string]func(*testing.T, *redis.Client) attempt{
	"redis_rate": func(_ *testing.T, client *redis.Client) attempt {
		l := redis_rate.NewLimiter(client)
		return func(ctx context.Context) (bool, error) {
			result, err := l.Allow(ctx, "ada", redis_rate.Limit{Rate: 1, Burst: limit, Period: time.Hour})
			return err == nil && result.Allowed == 1, err
		}
	},
	"ulule": func(t *testing.T, client *redis.Client) attempt {
		store, err := ululeredis.NewStore(client)
		require.NoError(t, err)
		l := limiter.New(store, limiter.Rate{Limit: limit, Period: time.Hour})
		return func(ctx context.Context) (bool, error) {
			result, err := l.Get(ctx, "ada")
			return !result.Reached, err
		}
	},
	"throttled": func(t *testing.T, client *redis.Client) attempt {
		store, err := throttledredis.NewCtx(client, "")
		require.NoError(t, err)
		l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerHour(1), MaxBurst: limit - 1})
		require.NoError(t, err)
		l.SetMaxCASAttemptsLimit(attempts)
		return func(ctx context.Context) (bool, error) {
			limited, _, err := l.RateLimitCtx(ctx, "ada", 1)
			return !limited, err
		}
	},
}

func TestGoLimitersAdmitExactlyTheLimit(t *testing.T) {
	onAServerAndThroughAFollower(t, testGoLimiters)
}

func testGoLimiters(t *testing.T, empty func(*testing.T) *server) {
	for name, open := range goLimiters {
		t.Run(name, func(t *testing.T) {
			s := empty(t)
			client := redis.NewClient(&redis.Options{Addr: s.addr()})
			defer client.Close()
			try := open(t, client)

			const workers = 16
			var admitted atomic.Int64
			var wg sync.WaitGroup
			for range workers {
				wg.Go(func() {
					for range attempts / workers {
						if allowed, err := try(t.Context()); assert.NoError(t, err) && allowed {
							admitted.Add(1)
						}
					}
				})
			}
			wg.Wait()
			s.assertAdmittedTheLimit(t, strconv.FormatInt(admitted.Load(), 10))
		})
	}
}
