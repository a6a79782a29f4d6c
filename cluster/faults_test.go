package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster"
	"rlserver/internal/history"
	"rlserver/internal/resptest"
)

func TestHistoriesUnderFaultsAreThoseOfOneCounter(t *testing.T) {
	for seed, shards := range []int{1, 3} {
		t.Run(fmt.Sprint("shards=", shards), func(t *testing.T) {
			f, rng := newFixture(t, shards), rand.New(rand.NewPCG(uint64(seed), 0))
			h := history.Record(t, uint64(seed), f.clientAddrs)
			cutOff := func(n *node) {
				f.isolate(n)
				defer f.rejoin(n)
				f.leader()
				time.Sleep(500 * time.Millisecond)
			}
			faults := []func(){
				func() { cutOff(f.leader()) },
				func() { cutOff(f.follower()) },
				func() {
					n := f.replaceUntilItVotes()
					n.wipe()
					n.start()
					f.eventually(func() bool { return n.Shards() != nil && n.Shards()[0].HasVote() }, "the shard is wedged")
				},
				func() {
					n := f.leader()
					n.kill()
					f.leader()
					n.start()
				},
				func() {
					for _, n := range f.nodes {
						f.isolate(n)
					}
					for _, n := range f.nodes {
						n.kill()
					}
					for _, n := range f.nodes {
						n.start()
					}
				},
			}
			for _, i := range rng.Perm(len(faults)) {
				f.settle()
				h.AwaitDecision(t)
				f.awaitTruncation(h)
				faults[i]()
			}
			f.settle()
			h.Check(t)
		})
	}
}

// awaitTruncation moves the clocks on until every node has truncated the log of the first shard.
func (f *fixture) awaitTruncation(h *history.History) {
	f.t.Helper()
	written := f.leader().Shards()[0].LogStats().Last
	f.eventually(func() bool {
		h.AwaitDecision(f.t)
		for _, n := range f.nodes {
			n.clock.Advance(time.Second)
		}
		return !slices.ContainsFunc(f.nodes, func(n *node) bool { return n.Shards()[0].LogStats().First < written })
	}, "a log is not truncated")
}

func TestACutOffLeaderConfirmsNothingAndForgetsWhatItDid(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	old := f.leader()
	c := old.dial()
	require.Equal(t, "1", f.do(c, "INCR n"))
	f.isolate(old)
	assert.Regexp(t, "^-(UNCERTAIN|CLUSTERDOWN) ", c.Do("INCRBY n 100"))
	assert.Regexp(t, "^-CLUSTERDOWN ", c.Do("GET n"))
	assert.Error(t, old.service.Ready())
	assert.Equal(t, "+PONG", c.Do("PING"))
	require.Equal(t, "+OK", f.do(f.leader().dial(), "SET other 1"))

	f.rejoin(old)
	f.makeLeader(old)
	assert.Equal(t, `["1" "1"]`, f.do(c, "MGET n other"))
}

func TestALeaderGoesOnAfterTransfersToASilentNode(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	leader, silent := f.leader(), f.follower()
	c := leader.dial()
	f.isolate(silent)
	for range 3 {
		f.eventually(func() bool { return c.Do("SET k 1") == "+OK" }, "it takes entries again")
		leader.Shards()[0].TryToTransfer(silent.addr)
	}
	f.eventually(func() bool { return c.Do("SET k 1") == "+OK" }, "it takes entries again")
}

func TestARollingRestartShowsNoErrors(t *testing.T) {
	f := newFixture(t, 3)
	f.settle()
	h := history.Record(t, 1, f.clientAddrs)
	for _, n := range f.nodes {
		h.AwaitDecision(t)
		n.stop()
		h.AwaitDecision(t)
		n.start()
		f.settle()
	}
	errors := h.Check(t)
	assert.Zero(t, errors["CLUSTERDOWN"]+errors["UNCERTAIN"])
}

func TestAnEmptiedNodeNeitherFoundsNorWipes(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	require.Equal(t, "+OK", f.do(f.nodes[0].dial(), "SET k kept"))
	emptied := f.leader()
	for _, n := range f.nodes {
		n.kill()
	}
	emptied.wipe()
	emptied.start()
	c := emptied.dial()
	assert.Regexp(t, "^-CLUSTERDOWN ", c.Do("GET k"))

	// One that remembers and one that does not are no majority: the first may be behind.
	var others []*node
	for _, n := range f.nodes {
		if n != emptied {
			others = append(others, n)
		}
	}
	others[0].start()
	f.eventually(func() bool { return emptied.Shards() != nil }, "it does not find the cluster")
	assert.Regexp(t, "^-CLUSTERDOWN ", c.Do("GET k"))

	others[1].start()
	f.settle()
	assert.Len(t, emptied.View().Nodes, cluster.Copies)
	others[0].kill()
	assert.Equal(t, `"kept"`, f.do(emptied.dial(), "GET k"), "it is a full member again")
}

// replaceUntilItVotes empties a follower's disk, and returns the node as soon as it is a voter again.
func (f *fixture) replaceUntilItVotes() *node {
	n := f.follower()
	n.wipe()
	n.start()
	require.Eventually(f.t, func() bool {
		shards := n.Shards()
		return shards != nil && shards[0].HasVote()
	}, resptest.Patience, time.Millisecond, "it gets no vote")
	return n
}

func TestEmptiedNodesThatListOnlyEachOtherFoundNoSecondCluster(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	founders, later := slices.Clone(f.nodes), f.newNode()
	later.start()
	admin, ctx := f.admin()
	_, err := admin.AwaitNode(ctx, later.addr)
	require.NoError(t, err)
	f.eventually(func() bool { return len(later.View().Nodes) == len(f.nodes) && later.InMembership() }, "it does not join")
	for _, n := range founders {
		n.wipe()
	}
	for _, n := range founders {
		n.start()
	}
	for _, n := range founders {
		f.eventually(func() bool { return n.Shards() != nil }, "it finds no cluster")
		assert.Equal(t, later.ClusterID(), n.ClusterID())
	}
}
