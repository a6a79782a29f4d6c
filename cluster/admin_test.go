package cluster

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/internal/peer"
	"rlserver/cluster/slotmap"
	"rlserver/internal/resptest"
)

// A stillCluster answers an Admin. Its shards never move, so a removed node stays in its view.
type stillCluster struct {
	mu         sync.Mutex
	nodes      []slotmap.NodeView
	removals   int
	leaderless int // how many more views have a shard with no leader
}

func (c *stillCluster) view(context.Context, struct{}) (slotmap.View, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := slotmap.View{Nodes: slices.Clone(c.nodes)}
	if c.leaderless > 0 {
		c.leaderless--
		view.Problem = "shard 0 has no leader"
	}
	return view, nil
}

func (c *stillCluster) change(_ context.Context, change MembershipChange) (struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removals++
	for i := range c.nodes {
		if c.nodes[i].Addr == change.Remove {
			c.nodes[i].Removed = true
		}
	}
	return struct{}{}, nil
}

// admin serves the cluster until the test ends.
func (c *stillCluster) admin(t *testing.T) (*Admin, context.Context) {
	t.Helper()
	const secret = "only for tests, and long enough"
	network, err := peer.NewNetwork([]string{secret}, new(net.Dialer).DialContext)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), resptest.Patience)
	server := network.NewServer(ctx, slog.New(slog.DiscardHandler))
	viewCall.name.Handle(server, c.view)
	membershipCall.name.Handle(server, c.change)
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, server.Serve(listener)) })
	t.Cleanup(serving.Wait)
	t.Cleanup(cancel)

	admin, err := NewAdmin([]string{listener.Addr().String()}, secret)
	require.NoError(t, err)
	return admin, ctx
}

func TestRemoveTellsANodeFromARemovedOneAtItsAddress(t *testing.T) {
	const addr = "node:7379"
	c := &stillCluster{nodes: []slotmap.NodeView{{ID: "old", Addr: addr, Removed: true}, {ID: "new", Addr: addr}}}
	admin, ctx := c.admin(t)
	for range 2 {
		_, err := admin.Remove(ctx, addr)
		require.NoError(t, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	assert.Equal(t, 1, c.removals, "the second try only waits")
}

func TestAwaitNodeOutlastsAChangeOfLeader(t *testing.T) {
	const addr = "node:7379"
	c := &stillCluster{nodes: []slotmap.NodeView{{Addr: addr, Up: true}}, leaderless: 2}
	admin, ctx := c.admin(t)
	view, err := admin.AwaitNode(ctx, addr)
	require.NoError(t, err)
	assert.Equal(t, slotmap.View{Nodes: c.nodes}, view)
}
