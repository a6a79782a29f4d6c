package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"rlserver/internal/resptest"
)

// A guardedServer is a process with a file of users or of passwords.
type guardedServer struct {
	*resptest.Process
	t          *testing.T
	addr, path string
}

func startGuarded(t *testing.T, flag, text string, args ...string) *guardedServer {
	t.Helper()
	port := resptest.FreePort(t)
	s := &guardedServer{t: t, addr: loopback(port), path: filepath.Join(t.TempDir(), "access")}
	require.NoError(t, os.WriteFile(s.path, []byte(text), 0o600))
	s.Process = start(t, append(args, "--port", port, flag, s.path)...)
	return s
}

func (s *guardedServer) login(credentials string) *resptest.Client {
	s.t.Helper()
	c := s.Dial("tcp", s.addr)
	require.Equal(s.t, "+OK", c.Do("AUTH "+credentials))
	return c
}

// change replaces the file, and waits until the server has noticed by itself.
func (s *guardedServer) change(text string) {
	s.t.Helper()
	before := strings.Count(s.Log(), "reloaded")
	require.NoError(s.t, os.WriteFile(s.path+".new", []byte(text), 0o600))
	require.NoError(s.t, os.Rename(s.path+".new", s.path))
	require.Eventually(s.t, func() bool { return strings.Count(s.Log(), "reloaded") > before }, resptest.Patience, 5*time.Millisecond)
}

func TestAPasswordChangesUnderLoadWithNoError(t *testing.T) {
	for _, c := range []struct{ flag, user, old, both, new string }{
		{"--requirepass-file", "default", "old\n", "new\nold\n", "new\n"},
		{"--aclfile", "app", "user app on >old ~k +@ratelimit", "user app on >old >new ~k +@ratelimit", "user app on >new ~k +@ratelimit"},
	} {
		t.Run(c.flag, func(t *testing.T) {
			t.Parallel()
			s := startGuarded(t, c.flag, c.old)
			s.login(c.user + " old")
			var password atomic.Value
			var calls atomic.Int64
			password.Store("old")
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var load errgroup.Group
			for _, lifetime := range []time.Duration{0, time.Millisecond} { // one connection stays, and one is always new
				client := redis.NewClient(&redis.Options{
					Addr: s.addr, MaxRetries: -1, ConnMaxLifetime: lifetime, ReadTimeout: resptest.Patience,
					CredentialsProvider: func() (string, string) { return c.user, password.Load().(string) },
				})
				load.Go(func() error {
					defer client.Close()
					for ; ctx.Err() == nil; calls.Add(1) {
						if err := client.Do(t.Context(), "RL.FIXED", "k", 1_000_000_000, "1h").Err(); err != nil {
							return err
						}
					}
					return nil
				})
			}
			s.change(c.both)
			password.Store("new")
			s.change(c.new)
			atChange := calls.Load()
			assert.Eventually(t, func() bool { return calls.Load() > atChange+200 }, resptest.Patience, time.Millisecond)
			stop()
			require.NoError(t, load.Wait())
			assert.Contains(t, s.login(c.user+" new").Do("RL.INFO k"), fmt.Sprintf(`"used" %d `, calls.Load()))
			assert.Contains(t, s.Dial("tcp", s.addr).Do("AUTH "+c.user+" old"), "WRONGPASS")
		})
	}
}

func TestAReloadCutsOffThoseWhoLostTheirPlaceAndABadFileNobody(t *testing.T) {
	const ops, stays = "user ops on >p &* +@all\n", "user stays on >p &news +@pubsub\n"
	s := startGuarded(t, "--aclfile", ops+"user gone on >p +ping\nuser muted on >p &news +@pubsub\nuser stays on >p &* +@all")
	admin, gone, muted, staying := s.login("ops p"), s.login("gone p"), s.login("muted p"), s.login("stays p")
	muted.Do("SUBSCRIBE news")
	staying.Do("SUBSCRIBE news")

	s.change(ops + "user stays on (+ping)")
	assert.Contains(t, s.Log(), "line 2: rule 2 of user 'stays': selectors")
	assert.Contains(t, admin.Do("ACL LOAD"), "line 2: ")
	assert.Equal(t, "+PONG", gone.Do("PING"))

	s.change(ops + stays + "user muted on >p &other +@pubsub")
	gone.RequireClosed()
	muted.RequireClosed()
	admin.Do("PUBLISH news hello")
	assert.Equal(t, `["message" "news" "hello"]`, staying.Receive().String())
}

func TestBadAccessSettingsStopTheServerWithTheirCause(t *testing.T) {
	for _, c := range []struct{ flag, text, args, want string }{
		{"--aclfile", "\nuser a on hunter2", "", "cannot use --aclfile"},
		{"--aclfile", "user default on >p", "--requirepass hunter2", "keep one"},
		{"--aclfile", "user a on nopass ~* +@all", "--bind 0.0.0.0", "--protected-mode no"},
		{"--requirepass-file", "\n", "", "is empty"},
		{"--requirepass-file", "a\nb\nhunter2", "", "has 3 lines"},
		{"--requirepass-file", "# production\nhunter2\n", "", "takes no comments"},
		{"--requirepass-file", "p", "RLSERVER_REQUIREPASS=hunter2", "keep one"},
	} {
		s := startGuarded(t, c.flag, c.text, strings.Fields(c.args)...)
		assert.NotZero(t, s.ExitCode(), c)
		assert.Contains(t, s.Log(), c.want)
		assert.NotContains(t, s.Log(), "hunter2")
	}
}

func TestTheClientsNodeJudgesWhatLeadersRun(t *testing.T) {
	// Whoever leads a shard, at least one of the two users comes to it from another node.
	const ops = "user ops on >p ~* +@all\n"
	files := []string{
		ops + "user a on >p ~a:* +@all\nuser b on >p ~* +@all",
		ops + "user b on >p ~b:* +@all",
		ops + "user a on >p ~* +@all",
	}
	peers := []string{loopback(resptest.FreePort(t)), loopback(resptest.FreePort(t)), loopback(resptest.FreePort(t))}
	var nodes []*guardedServer
	for i, file := range files {
		nodes = append(nodes, startGuarded(t, "--aclfile", file, "--dir", t.TempDir(), "--cluster-addr", peers[i],
			"--cluster-peers", strings.Join(peers, ","), "--cluster-secret", "s", "--cluster-shards", "3"))
	}
	for _, node := range nodes {
		require.Eventually(t, func() bool { return strings.Contains(node.Log(), "msg=ready") }, 3*resptest.Patience, 10*time.Millisecond)
	}
	clients := map[string]*resptest.Client{"a": nodes[0].login("a p"), "b": nodes[1].login("b p")}
	const keys = 12 // enough for some to be on each shard
	for user, c := range clients {
		for i := range keys {
			own, other := fmt.Sprintf("%s:{%d}", user, i), fmt.Sprintf("other:{%d}", i)
			const ban = "return redis.call('RL.BAN', ARGV[1], '1h')"
			assert.NotEqual(t, byte('-'), c.Call("EVAL", ban, "1", own, own).Kind)
			assert.Contains(t, c.Call("EVAL", ban, "1", own, other).Text, "ACL failure in script")
			c.Do("MULTI")
			c.Call("EVAL", ban, "1", own, other)
			assert.Contains(t, c.Do("EXEC"), "ACL failure in script")
			assert.Contains(t, c.Do("RL.FIXED "+other+" 1 1m"), "NOPERM")
		}
	}
	// RL.TOP's counts stay with a leader, and a new cluster is still moving its leaders.
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		for user, c := range clients {
			for i := range keys {
				assert.Contains(t, c.Do(fmt.Sprintf("RL.FIXED %s:{%d} 1 1m", user, i)), "[0 ")
			}
		}
		for user, c := range clients {
			for _, line := range []string{"KEYS *", "RL.TOP 100"} {
				reply := c.Do(line)
				assert.Equal(t, keys, strings.Count(reply, `"`+user+":"), reply)
				assert.Equal(t, keys, strings.Count(reply, ":"), reply)
			}
		}
	}, resptest.Patience, 10*time.Millisecond)
	for _, c := range clients {
		assert.Contains(t, c.Do("FLUSHALL"), "NOPERM")
	}
	assert.Equal(t, "+OK", nodes[2].login("ops p").Do("FLUSHALL"))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		logs := nodes[0].Log() + nodes[1].Log() + nodes[2].Log()
		assert.Equal(t, keys, strings.Count(logs, "command=rl.ban user=a client=127.0.0.1:"))
		assert.Equal(t, 3, strings.Count(logs, "command=flushall user=ops client=127.0.0.1:"))
	}, resptest.Patience, 10*time.Millisecond)
}

func TestOneTeamDoesNotLearnAnothersKeysFromTheRules(t *testing.T) {
	const good = "[rules]\n'a:*' = '5/hour'\n'b:ada' = '9/hour'\n"
	path := filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(path, []byte(good), 0o600))
	s := startGuarded(t, "--aclfile", "user ops on >p ~* +@all\nuser a on >p ~a:* +@all", "--rules", path)
	ops, a := s.login("ops p"), s.login("a p")
	assert.Contains(t, ops.Do("RL.RULES"), "b:ada")
	assert.Contains(t, a.Do("RL.RULES"), "a:*")
	assert.NotContains(t, a.Do("RL.RULES"), "b:ada")

	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(good, "9/hour", "9/huor", 1)), 0o600))
	require.Eventually(t, func() bool { return strings.Contains(s.Log(), "huor") }, resptest.Patience, 5*time.Millisecond)
	assert.Contains(t, ops.Do("INFO"), "b:ada")
	assert.Contains(t, a.Do("INFO"), "rules_last_load_status:err")
	assert.NotContains(t, a.Do("INFO"), "b:ada")
}

func TestASpaceAfterThePasswordInItsFileLocksNobodyOut(t *testing.T) {
	c := startGuarded(t, "--requirepass-file", "\ufeffhunter2 \r\n").login("hunter2")
	assert.Equal(t, "+OK", c.Call("AUTH", "hunter2 ").String())
	assert.Contains(t, c.Do("AUTH hunter"), "WRONGPASS")
}
