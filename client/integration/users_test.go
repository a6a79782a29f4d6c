//go:build unix

package integration

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
)

// leastUser is all that an application needs.
const leastUser = "user shop on >first ~shop:* +@ratelimit\n"

// requireAllButAdmin makes every kind of call as leastUser.
func requireAllButAdmin(t *testing.T, url string) {
	t.Helper()
	c, ctx := newClient(t, client.Options{URL: strings.Replace(url, "://", "://shop:first@", 1), Fallback: client.FailOpen}), t.Context()
	require.NoError(t, c.Ping(ctx))
	l, rule, slots := c.MustLimiter("shop", "50/hour"), c.MustRule("shop"), c.MustSemaphore("shop", 1, time.Minute)
	served(t, l, "a")
	for _, g := range []client.Group{client.All(l.On("a"), l.On("b"), l.On("c")), client.All(rule.On("d"), rule.On("e"), rule.On("f"))} {
		v := allowGroup(t, g, client.Token("job"))
		require.NoError(t, v.Cause)
		known, err := g.Finish(ctx, "job", client.Cost(2))
		require.NoError(t, err)
		assert.True(t, known)
	}
	d, err := l.Wait(ctx, "a", client.Token("wait"))
	require.NoError(t, errors.Join(err, d.Cause))
	_, err = l.Settle(ctx, "a", "wait", 0)
	require.NoError(t, err)
	require.NoError(t, acquire(t, slots, "holder").Cause)
	_, err = slots.Release(ctx, "k", "holder")
	require.NoError(t, err)
	usage, err := l.Usage(ctx, "a")
	require.NoError(t, err)
	assert.Equal(t, int64(2), usage.Counts[0].Used)
	require.NoError(t, l.Reset(ctx, "a"))

	assert.ErrorContains(t, l.Ban(ctx, "a", time.Hour), "NOPERM")
	other := c.MustLimiter("other", "50/hour")
	d, err = other.Allow(ctx, "a")
	assert.ErrorContains(t, err, "NOPERM")
	assert.NotErrorIs(t, err, client.ErrUnavailable)
	assert.Zero(t, d, "not even FailOpen admits")
	v, err := client.All(l.On("a"), other.On("a")).Allow(ctx)
	assert.ErrorContains(t, err, "NOPERM")
	assert.False(t, v.Allowed)
}

// userFlags returns the flags of a server that has leastUser, and the path of its users file.
func userFlags(t *testing.T) (flags []string, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "users.acl")
	require.NoError(t, os.WriteFile(path, []byte(leastUser), 0o600))
	return []string{"--aclfile", path, "--rules", writeRulesFile(t, "[rules]\n'shop:*' = '50/hour'")}, path
}

func TestUsers(t *testing.T) {
	program := buildServer(t)
	start := func(t *testing.T) (p *process, usersFile string) {
		p = &process{t: t, program: program, port: resptest.FreePort(t)}
		p.flags, usersFile = userFlags(t)
		p.start()
		return p, usersFile
	}
	t.Run("least permissions on a server", func(t *testing.T) {
		p, _ := start(t)
		requireAllButAdmin(t, "redis://"+p.addr())
	})
	t.Run("least permissions on a cluster", func(t *testing.T) {
		flags, _ := userFlags(t)
		_, url := startCluster(t, program, flags...)
		requireAllButAdmin(t, url)
	})
	t.Run("an outage needs no further permission", func(t *testing.T) {
		p, _ := start(t)
		l := newClient(t, client.Options{URL: "redis://shop:first@" + p.addr(), Timeout: brief}).MustLimiter("shop", "1000/hour")
		served(t, l, "k")
		p.pause()
		requireOutage(t, l)
		p.signal(syscall.SIGCONT)
		served(t, l, "k")
		assert.NotContains(t, p.Log(), "NOPERM")
		assert.NotContains(t, p.Log(), "user=shop")
	})
	t.Run("a password that changes", func(t *testing.T) {
		p, usersFile := start(t)
		var password atomic.Value
		password.Store("first")
		own := newRedis(t, &redis.Options{Addr: p.addr(), CredentialsProvider: func() (string, string) { return "shop", password.Load().(string) }})
		following := newClient(t, client.Options{Redis: own}).MustLimiter("shop", "50/hour")
		stale := newClient(t, client.Options{URL: "redis://shop:first@" + p.addr(), Fallback: client.FailOpen}).MustLimiter("shop", "50/hour")
		served(t, following, "k")
		served(t, stale, "k")

		require.NoError(t, os.WriteFile(usersFile, []byte(strings.Replace(leastUser, "first", "second", 1)), 0o600))
		p.signal(syscall.SIGHUP)
		require.Eventually(t, func() bool { return p.Dial("tcp", p.addr()).Do("AUTH shop second") == "+OK" }, patience, 10*tick)
		password.Store("second")
		assert.NoError(t, allow(t, stale, "k").Cause, "an open connection goes on")

		p.kill()
		p.start()
		assert.NoError(t, allow(t, following, "k").Cause)
		d, err := stale.Allow(t.Context(), "k")
		assert.ErrorContains(t, err, "WRONGPASS")
		assert.False(t, d.Allowed)
	})
}

func TestSlowServerThatDeniesTheProbeIsAnOutage(t *testing.T) {
	var probes atomic.Int64
	addr := startRawFake(t, func(words []string) string {
		time.Sleep(50 * time.Millisecond)
		if words[0] == "RL.INFO" {
			probes.Add(1)
			return "-NOPERM User shop has no permissions to run the 'rl.info' command\r\n"
		}
		reply, _ := handshake(words)
		return cmp.Or(reply, admitted)
	})
	l := newClient(t, client.Options{URL: "redis://" + addr, Timeout: 5 * time.Millisecond}).MustLimiter("p", "5/minute")
	for deadline := time.Now().Add(patience); probes.Load() < 2; time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "no probes")
		allow(t, l, "k") // which fails the test on an error
	}
}
