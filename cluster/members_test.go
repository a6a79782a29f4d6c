package cluster_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster"
	"rlserver/cluster/slotmap"
	"rlserver/internal/history"
	"rlserver/internal/resptest"
)

func (f *fixture) admin() (*cluster.Admin, context.Context) {
	admin, err := cluster.NewAdmin(f.addrs(), secret)
	require.NoError(f.t, err)
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*resptest.Patience)
	f.t.Cleanup(cancel)
	return admin, ctx
}

// shares returns how many shards each node holds and leads, sorted.
func shares(view slotmap.View) (holds, leads []int) {
	holds, leads = make([]int, len(view.Nodes)), make([]int, len(view.Nodes))
	for _, shard := range view.Shards {
		for _, c := range shard.Copies {
			i := slices.Index(view.Nodes, c.NodeView)
			if holds[i]++; c.Leader {
				leads[i]++
			}
		}
	}
	slices.Sort(holds)
	slices.Sort(leads)
	return holds, leads
}

func TestShardsMoveUnderLoad(t *testing.T) {
	f := newFixture(t, 4)
	f.settle()
	f.eventually(func() bool { _, leads := shares(f.nodes[0].View()); return slices.Equal(leads, []int{1, 1, 2}) }, "leaders do not spread")
	admin, ctx := f.admin()
	_, err := admin.Remove(ctx, f.nodes[0].addr)
	require.ErrorContains(t, err, "start another")
	_, err = admin.Remove(ctx, "127.0.0.1:1")
	require.ErrorContains(t, err, "no node of the cluster is at")

	h := history.Record(t, 1, f.clientAddrs)
	h.AwaitDecision(t)
	fourth := f.newNode()
	fourth.peers = fourth.peers[:1]
	fourth.start()
	_, err = admin.AwaitNode(ctx, fourth.addr)
	require.NoError(t, err)
	f.settle()
	holds, _ := shares(fourth.View())
	assert.Equal(t, []int{3, 3, 3, 3}, holds)

	// The node goes while it is up, and leads. Another is then replaced while it is down.
	removed := f.leader()
	_, err = admin.Remove(ctx, removed.addr)
	require.NoError(t, err)
	f.eventually(func() bool {
		left, _ := filepath.Glob(filepath.Join(removed.dir, "shard*"))
		return len(left) == 0 && removed.service.Status().Keys.Keys() == 0
	}, "it keeps its copies")
	removed.kill()
	dead, fifth := f.leader(), f.newNode()
	dead.kill()
	fifth.start()
	admin, ctx = f.admin()
	_, err = admin.AwaitNode(ctx, fifth.addr)
	require.NoError(t, err)
	_, err = admin.Remove(ctx, dead.addr)
	require.NoError(t, err)
	f.settle()
	assert.Len(t, fifth.View().Nodes, cluster.Copies)

	dead.start() // it has old copies, and must not get to lead with them
	removed.start()
	f.eventually(func() bool { return dead.service.Status().Keys.Keys() == 0 && dead.Ready() == nil }, "it does not learn that it was removed")
	h.Check(t)
	assert.Len(t, fifth.View().Nodes, cluster.Copies, "those that were removed do not join again")
}

func TestLogsAreCutAndALateNodeGetsASnapshot(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	late := f.follower()
	late.kill()
	c := f.leader().dial()
	const calls = 1000
	for i := range calls {
		f.write(c, "ZADD", "z", fmt.Sprint(i), fmt.Sprint(i))
		c.Do(fmt.Sprintf("SET big %02000d", i))
	}
	for _, n := range f.nodes {
		n.clock.Advance(11 * time.Second)
	}
	hasSnapshot := func(n *node) func() bool {
		return func() bool {
			files, _ := filepath.Glob(filepath.Join(n.dir, "shard0", "snapshots", "*[0-9]", "state.bin"))
			info, err := os.Stat(append(files, "")[0])
			return err == nil && info.Size() < 100<<10
		}
	}
	f.eventually(hasSnapshot(f.leader()), "the leader takes no snapshot")
	f.eventually(hasSnapshot(f.follower()), "the follower takes no snapshot")

	unfinished := filepath.Join(late.dir, "shard0", "snapshots", "2-9-1.tmp")
	require.NoError(t, os.Mkdir(unfinished, 0o700))
	late.start()
	assert.NoDirExists(t, unfinished, "a crash leaves no snapshot half written")
	f.eventually(func() bool { return late.Ready() == nil }, "it does not catch up")
	assert.Positive(t, late.service.Status().Keys.Keys(), "it is ready only once it has the keys")
	f.eventually(hasSnapshot(late), "none is sent")
	f.makeLeader(late)
	assert.Equal(t, fmt.Sprint(calls), f.do(late.dial(), "ZCARD z"))

	late.kill()
	require.NoError(t, os.RemoveAll(filepath.Join(late.dir, "shard0")))
	_, err := late.open()
	assert.ErrorContains(t, err, "is missing")
}

func TestUnauthenticatedPeersAreKeptOut(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	wrong, err := cluster.NewAdmin(f.addrs(), "a guess")
	require.NoError(t, err)
	_, err = wrong.View(t.Context())
	assert.ErrorContains(t, err, "another --cluster-secret")

	plain := resptest.Dial(t, "tcp", f.nodes[0].addr)
	plain.Send("FLUSHALL\r\n")
	plain.RequireClosed()

	unauthenticated := f.newNode()
	unauthenticated.secret = "a guess"
	unauthenticated.start()
	assert.Regexp(t, "^-CLUSTERDOWN ", unauthenticated.dial().Do("GET k"))
	assert.Len(t, f.nodes[0].View().Nodes, cluster.Copies)
}

func TestANodeKeepsItsAddressAndItsShards(t *testing.T) {
	f := newFixture(t, 2)
	f.settle()
	n := f.nodes[0]
	n.kill()
	f.shards = 3
	_, err := n.open()
	assert.ErrorContains(t, err, "founded with --cluster-shards 2")
	f.shards, n.addr = 0, "127.0.0.1:"+resptest.FreePort(t)
	_, err = n.open()
	assert.ErrorContains(t, err, "is the directory of the node at")
}
