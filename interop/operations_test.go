package interop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// slotTags has a hash tag for each of three shards.
var slotTags = []string{"{b}", "{c}", "{a}"}

// underLoad calls operate while clients of some nodes count on every shard. None may
// see an error or a count that is off, and none tries anything twice.
func (c *cluster) underLoad(nodes []*node, operate func()) {
	t := c.t
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	var rounds atomic.Int64
	run := time.Now().UnixNano()
	for i, n := range slices.Repeat(nodes, 2) {
		client := redis.NewClient(&redis.Options{Addr: n.addr(), Password: c.password, MaxRetries: -1, ReadTimeout: time.Minute})
		clients.Go(func() {
			defer client.Close()
			for want := int64(1); ctx.Err() == nil; want++ {
				replies, err := client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
					for _, tag := range slotTags {
						p.Incr(t.Context(), fmt.Sprint(tag, run, ":", i))
					}
					return nil
				})
				miscounted := func(reply redis.Cmder) bool { return reply.(*redis.IntCmd).Val() != want }
				if !assert.NoError(t, err) || !assert.False(t, slices.ContainsFunc(replies, miscounted), "want %d: %v", want, replies) {
					return
				}
				rounds.Add(1)
				time.Sleep(time.Millisecond) // a starved node would be taken for a lost one
			}
		})
	}
	goesOn := func() {
		from := rounds.Load()
		c.await("the clients go on", func() bool { return rounds.Load() > from+20 || t.Failed() })
	}
	goesOn()
	operate()
	goesOn()
}

func TestARollingRestartShowsNoErrorOnTheNodesThatStayUp(t *testing.T) {
	withOneShardAndThree(t, func(t *testing.T, shards int) {
		c := startCluster(t, shards)
		for _, n := range c.nodes {
			c.underLoad(c.others(n), func() {
				n.stop()
				n.start()
				c.await("it is ready", n.ready)
			})
		}
	})
}

func TestNodesAreAddedReplacedAndRemovedUnderLoad(t *testing.T) {
	c := startCluster(t, 3)
	removed, replaced, stays := c.nodes[0], c.nodes[1], c.nodes[2]
	added, replacement := c.add(thisMachine), c.add(thisMachine)
	spend := func(n *node, tag string) string { return n.call("RL.FIXED", tag+"spent", "1", "1h").Items[0].Text }
	for _, tag := range slotTags {
		require.Equal(t, "1", spend(stays, tag))
	}

	c.underLoad([]*node{stays}, func() {
		added.start()
		assert.Regexp(t, `(?s)FOLLOWERS.*`+added.peerAddr, c.manage("add", added.peerAddr))
		assert.NotRegexp(t, `(?s)FOLLOWERS.*`+removed.peerAddr, c.manage("remove", removed.peerAddr))
		removed.stop()
	})
	c.underLoad([]*node{stays, added}, func() {
		replaced.stop()
		replacement.start()
		c.manage("replace", replaced.peerAddr, replacement.peerAddr)
	})
	c.settle()
	status := c.manage("status")
	for _, n := range c.nodes {
		if n.up {
			assert.Regexp(t, n.peerAddr+` +`+n.addr()+` +up `, status)
		} else {
			assert.NotContains(t, status, n.peerAddr)
		}
	}

	stays.stop() // the last of the founders
	for _, tag := range slotTags {
		assert.Equal(t, "0", spend(replacement, tag))
	}
}

func TestAFollowerForwardsForThousandsOfClients(t *testing.T) {
	const clients, calls = "2000", "20000"
	c := startCluster(t, 1)
	follower := c.others(c.leader(0))[0]
	run(t, "sh", "-c", `ulimit -n 4096 && exec "$@"`, "sh", "redis-benchmark", "-p", follower.port, "-q", "-c", clients, "-n", calls, "INCR", "n")
	assert.Equal(t, calls, follower.call("GET", "n").Text)
}

func TestANodeWithNoQuorumSaysSoAndRunsNothing(t *testing.T) {
	c := startCluster(t, 1)
	alone := c.leader(0)
	for _, n := range c.others(alone) {
		n.signal(syscall.SIGSTOP)
	}
	c.await("it is not ready", func() bool { return !alone.ready() })
	assert.Regexp(t, "^-CLUSTERDOWN ", alone.call("INCR", "n").String())
	for _, n := range c.others(alone) {
		n.signal(syscall.SIGCONT)
	}
	c.settle()
	assert.Equal(t, "1", alone.call("INCR", "n").String())
}
