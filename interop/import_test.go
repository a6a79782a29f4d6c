package interop

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func importFrom(t *testing.T, to *server, args ...string) (log string, exitCode int) {
	t.Helper()
	p := resptest.Start(t, exec.CommandContext(t.Context(), rlserver, append([]string{"import", to.url(), "--from"}, args...)...))
	exitCode = p.ExitCode()
	return p.Log(), exitCode
}

func TestImportCopiesEveryTypeFromRedisWithItsExpiry(t *testing.T) {
	redis, to := start(t, "redis-server", "--save", ""), start(t, rlserver)
	p := pair{to.dial(), redis.dial()}
	const fill = `for _, n in ipairs{3, 3000} do
		redis.call('SET', 'l:string' .. n, string.rep('\0\255', n), 'EX', 3600)
		for i = 1, n do
			redis.call('HSET', 'l:hash' .. n, 'f' .. i, i)
			redis.call('LPUSH', 'l:list' .. n, i)
			redis.call('SADD', 'l:set' .. n, i)
			redis.call('ZADD', 'l:zset' .. n, i / 7, i, '-inf', 'least')
			redis.call('SET', 'l:count' .. i, i)
		end
		redis.call('PEXPIRE', 'l:zset' .. n, 600000)
	end
	redis.call('SET', 'l:empty', '')
	redis.call('SET', 'other', 1)`
	for _, db := range []string{"0", "15"} {
		p.call("SELECT", db)
		require.Equal(t, "nil", p.theirs.Call("EVAL", fill, "0").String())
	}
	require.Equal(t, "+OK", p.theirs.Do("ACL SETUSER reader on >hunter2 ~* +@read +@connection +info"))

	log, code := importFrom(t, to, "redis://reader:hunter2@"+redis.addr(), "--match", "l:*")
	require.Zero(t, code, log)
	assert.Equal(t, "imported 6022 keys: 6022 added, 0 merged, 0 kept as the server had them, 0 expired\n", log)
	for _, db := range []string{"0", "15"} {
		p.call("SELECT", db)
		assert.Equal(t, "0", p.ours.Do("EXISTS other"))
		for _, n := range []string{"3", "3000"} {
			for _, line := range []string{
				"GET l:string$", "GET l:count$", "GET l:empty", "HGETALL l:hash3", "HLEN l:hash$", "HGET l:hash$ f$", "LRANGE l:list$ 0 -1", "SMEMBERS l:set$",
				"ZRANGE l:zset$ 0 -1 WITHSCORES", "PTTL l:hash$",
			} {
				words := strings.Fields(strings.ReplaceAll(line, "$", n))
				ours, theirs := p.call(words...)
				assert.Equal(t, normal(words, theirs).String(), normal(words, ours).String(), words)
			}
			for _, key := range []string{"l:string" + n, "l:zset" + n} {
				ours, theirs := p.call("PEXPIRETIME", key)
				want, err := strconv.ParseFloat(theirs.String(), 64)
				require.NoError(t, err)
				got, _ := strconv.ParseFloat(ours.String(), 64)
				assert.InDelta(t, want, got, 2000, key)
			}
		}
	}
}

func TestImportNamesTheKeysOfRedisThatItCannotTake(t *testing.T) {
	redis, to := start(t, "redis-server", "--save", "", "--databases", "32"), start(t, rlserver)
	c, large := redis.dial(), strings.Repeat("x", 4<<20+1)
	for _, words := range [][]string{
		{"SET", "good", "1"},
		{"XADD", "stream\x1b", "*", "a", "1"},
		{"SET", "large", large},
		{"RPUSH", "large element", large},
		{"SET", strings.Repeat("k", 4097), "1"},
		{"HSETEX", "fields", "EX", "3600", "FIELDS", "1", "a", "1"},
		{"SELECT", "16"},
		{"SET", "far", "1"},
	} {
		require.NotEqual(t, byte('-'), c.Call(words...).Kind, words[0])
	}
	log, code := importFrom(t, to, redis.url())
	assert.Equal(t, 3, code)
	for _, want := range []string{
		`'stream\x1b' in database 0: a key of type stream`, "'large' in database 0: it holds a value of over 4 MiB", "'large element'",
		"kkk...' in database 0: key is longer than 4096", "'fields' in database 0: its fields expire", "'far' in database 16",
		"imported 1 key: 1 added", "6 keys could not be copied",
	} {
		assert.Contains(t, log, want)
	}
	assert.Equal(t, `["good"]`, to.dial().Do("KEYS *"))
}

func TestImportCopiesAllOfARedisCluster(t *testing.T) {
	var nodes []*server
	firstBus := ""
	for _, slots := range []string{"0 8000", "8001 16383"} {
		bus := resptest.FreePort(t)
		node := start(t, "redis-server", "--save", "", "--dir", t.TempDir(), "--cluster-enabled", "yes", "--cluster-port", bus)
		require.Equal(t, "+OK", node.dial().Do("CLUSTER ADDSLOTSRANGE "+slots))
		if nodes = append(nodes, node); firstBus == "" {
			firstBus = bus
		} else {
			require.Equal(t, "+OK", node.dial().Call("CLUSTER", "MEET", loopback, nodes[0].port, firstBus).String())
		}
	}
	const keys = 50
	for _, node := range nodes {
		c := node.dial()
		require.Eventually(t, func() bool { return strings.Contains(c.Do("CLUSTER INFO"), "cluster_state:ok") }, resptest.Patience, 50*time.Millisecond)
		for i := range keys {
			c.Do(fmt.Sprint("INCR ", i)) // the other node answers MOVED
		}
		require.NotEqual(t, "0", c.Do("DBSIZE"))
	}
	to := start(t, rlserver)
	log, code := importFrom(t, to, nodes[0].url())
	assert.Zero(t, code, log)
	assert.Equal(t, fmt.Sprint(keys), to.dial().Do("DBSIZE"))
}
