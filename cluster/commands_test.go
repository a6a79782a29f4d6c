package cluster_test

import (
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/persist"
	"rlserver/server"
)

func single(t *testing.T, e *engine.Engine) *resptest.Client {
	t.Helper()
	t.Cleanup(e.Close)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	srv := server.New(service.New(e, service.Config{}), server.Config{})
	go srv.Serve(l, nil)
	t.Cleanup(func() { _ = srv.Shutdown(t.Context()) }) // which has ended, so clients are cut off
	return resptest.Dial(t, "tcp", l.Addr().String())
}

func TestAClusterRepliesAsASingleServerDoes(t *testing.T) {
	clock := new(enginetest.Clock)
	f := newFixture(t, 1, func(_ int, n *node) { n.clock = clock })
	control, stream := single(t, engine.New(engine.Options{Clock: clock})), resptest.NewStream(1)
	play := func(c *resptest.Client, protocol string) {
		control.Do("HELLO " + protocol)
		c.Do("HELLO " + protocol)
		for range 100 {
			var step resptest.Step // a pipeline, with the connection's own commands in between
			for range 12 {
				next := stream.Next()
				step.Wait, step.Commands = step.Wait+next.Wait, slices.Concat(step.Commands, next.Commands, [][]string{{"ECHO", "x"}})
			}
			clock.Advance(step.Wait)
			require.Equal(t, control.Play(step), c.Play(step))
		}
	}
	for _, protocol := range []string{"2", "3", "2"} {
		f.settle()
		play(f.follower().dial(), protocol)
		leader := f.leader()
		leader.stop()
		leader.start()
	}

	// The follower misses the last commands, and gets SAVE as it comes back.
	f.settle()
	saver := f.follower()
	f.isolate(saver)
	play(f.leader().dial(), "2")
	f.rejoin(saver)
	require.Equal(t, "+OK", saver.dial().Do("SAVE"))
	restored := engine.New(engine.Options{Clock: clock})
	disk, err := persist.Open(t.Context(), restored, persist.Options{Dir: filepath.Join(saver.dir, "backup"), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	play(single(t, restored), "2")
	require.NoError(t, disk.Close(t.Context()))
}

func TestTransactionsAndMessagesThroughAFollower(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	via := f.follower()
	c, other := via.dial(), f.leader().dial()
	exec := func(lines ...string) string {
		c.Do("MULTI")
		for _, line := range lines {
			c.Do(line)
		}
		return c.Do("EXEC")
	}
	require.Equal(t, "+OK", f.do(c, "WATCH a"))
	c.Do("WATCH b")
	assert.Equal(t, "[1]", exec("INCR a"))
	c.Do("WATCH a")
	other.Do("INCR a")
	assert.Equal(t, "*nil", exec("INCR a"))
	c.Do("WATCH a")
	c.Do("UNWATCH")
	other.Do("INCR a")
	assert.Equal(t, "[4 +OK 1]", exec("INCR a", "SELECT 2", "INCR a"))
	assert.Equal(t, `"1"`, c.Do("GET a"), "the database that a transaction selects stays selected")
	assert.Contains(t, exec("SUBSCRIBE x"), "-EXECABORT")

	var listeners []*resptest.Client
	for _, n := range f.nodes {
		listeners = append(listeners, n.dial())
		listeners[len(listeners)-1].Do("SUBSCRIBE news")
	}
	assert.Equal(t, "3", c.Do("PUBLISH news 0"))
	c.Call("EVAL", "for i=1,3 do redis.call('PUBLISH','news',i) end", "0")
	for _, l := range listeners {
		for i := range 4 {
			assert.Equal(t, fmt.Sprintf(`["message" "news" "%d"]`, i), l.Receive().String())
		}
	}

	c.Do("WATCH a")
	f.leader().stop()
	assert.Equal(t, "*nil", exec("INCR a"), "nobody knows what happened to a key that a lost leader watched")
}

func TestTheLeadersMemoryCapHoldsForAll(t *testing.T) {
	f := newFixture(t, 1, func(_ int, n *node) { n.memory = 1 << 20 })
	f.settle()
	c, kept := f.follower().dial(), 0
	for ; c.Call("SET", fmt.Sprint(kept), strings.Repeat("x", 50_000)).Text == "OK"; kept++ {
		require.Less(t, kept, 100)
	}
	f.leader().stop()
	assert.Equal(t, fmt.Sprint(kept), f.do(c, "DBSIZE"))
	assert.Regexp(t, "^-OOM ", c.Call("SET", "more", strings.Repeat("x", 50_000)).String())
}

func TestSeveralShards(t *testing.T) {
	f := newFixture(t, 3)
	f.eventually(func() bool { _, leads := shares(f.nodes[0].View()); return slices.Equal(leads, []int{1, 1, 1}) }, "leaders do not spread")
	f.settle()
	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.clientAddrs()[:1]})
	defer stock.Close()
	var names []string
	for i := range 60 {
		names = append(names, fmt.Sprint("key:", i))
		for range 1 + i/59*3 {
			require.NoError(t, stock.Do(t.Context(), "RL.FIXED", names[i], 1, "1m").Err())
		}
	}
	for _, n := range f.nodes {
		assert.Positive(t, n.service.Status().Keys.Decisions[limit.Fixed].Admitted, "every node has a share")
	}
	shards, err := stock.ClusterShards(t.Context()).Result()
	require.NoError(t, err)
	assert.Len(t, shards[2].Nodes, 3)
	assert.Equal(t, []redis.SlotRange{{Start: 10923, End: 16383}}, shards[2].Slots)

	c := f.nodes[0].dial()
	assert.Contains(t, c.Do("CLUSTER INFO"), "cluster_state:ok")
	assert.Regexp(t, `myself,master - 0 0 0 connected \d+-\d+`, c.Do("CLUSTER NODES"))
	assert.Regexp(t, `shard2:slots=10923-16383,leader=127`, c.Do("INFO cluster"))
	for _, line := range []string{"MSET a 1 b 2", "EVAL return 2 a b"} {
		assert.Regexp(t, "^-CROSSSLOT ", c.Do(line), line)
	}
	assert.Equal(t, []string{"+OK", "+QUEUED", "+QUEUED", "-CROSSSLOT Keys in request don't hash to the same slot"},
		c.Play(resptest.Step{Commands: [][]string{{"MULTI"}, {"INCR", "a"}, {"INCR", "b"}, {"EXEC"}}}))
	assert.Contains(t, c.Call("EVAL", "return redis.call('INCR','b')", "1", "a").Text, "non local key")
	assert.Equal(t, "60", c.Do("DBSIZE"), "nothing was charged")
	assert.Regexp(t, `^\[\[1 `, c.Do("RL.ALL {u}a FIXED 1 1m AND {u}b FIXED 1 1m"))
	assert.Equal(t, "2", c.Do("DEL {u}a {u}b"))

	var scanned []string
	for cursor := "0"; scanned == nil || cursor != "0"; {
		reply := c.Call("SCAN", cursor, "COUNT", "7")
		for _, key := range reply.Items[1].Items {
			scanned = append(scanned, key.Text)
		}
		cursor = reply.Items[0].Text
	}
	assert.ElementsMatch(t, names, scanned)
	assert.Len(t, c.Call("KEYS", "*").Items, len(names))
	assert.Equal(t, `["key:59" 3]`, c.Do("RL.TOP"))
	sha := c.Call("SCRIPT", "LOAD", "return KEYS[1]").Text
	assert.Equal(t, "[1 0]", f.nodes[1].dial().Do("SCRIPT EXISTS "+sha+" 0"))
	for _, name := range names[:10] {
		assert.Equal(t, name, c.Call("EVALSHA", sha, "1", name).Text)
	}
	assert.Equal(t, "+OK", c.Do("FLUSHALL"))
	assert.Equal(t, "0", c.Do("DBSIZE"))
}

func TestAWatchIsLostWithTheLinkToItsLeader(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	via := f.follower()
	c := via.dial()
	require.Equal(t, "+OK", f.do(c, "WATCH a"))
	f.rejoin(via) // this closes its connections
	f.eventually(func() bool { return c.Do("EXISTS a") == "0" }, "it does not connect again")
	c.Do("MULTI")
	c.Do("INCR a")
	assert.Equal(t, "*nil", c.Do("EXEC"))
	assert.Equal(t, "0", c.Do("EXISTS a"))
}
