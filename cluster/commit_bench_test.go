package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster"
)

// BenchmarkCommit measures replication alone, with three nodes in one process. An
// operation is a batch that touches up to 16 shards, and waits for all their commits.
func BenchmarkCommit(b *testing.B) {
	const clients, shardsInBatch = 50, 16
	for _, shards := range []int{1, 16, 64} {
		b.Run(fmt.Sprint("shards=", shards), func(b *testing.B) {
			nodes := startBareNodes(b, shards)
			var next atomic.Int64
			var running sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range clients {
				running.Go(func() {
					commits := make([]*cluster.Commit, min(shards, shardsInBatch))
					for op := int(next.Add(1)); op <= b.N; op = int(next.Add(1)) {
						for i := range commits {
							commits[i] = runOnLeader(nodes, (op*len(commits)+i)%shards)
						}
						awaitOn(nodes, func() {
							for _, commit := range commits {
								assert.NoError(b, commit.Wait())
							}
						})
					}
				})
			}
			running.Wait()
			b.StopTimer()
		})
	}
}

// awaitOn calls wait as a caller of every node.
func awaitOn(nodes []*cluster.Node, wait func()) {
	if len(nodes) == 0 {
		wait()
		return
	}
	nodes[0].AwaitCommits(func() { awaitOn(nodes[1:], wait) })
}

func runOnLeader(nodes []*cluster.Node, shard int) *cluster.Commit {
	for ; ; time.Sleep(time.Millisecond) {
		for _, n := range nodes {
			if commit := n.Shards()[shard].Run(func() {}); commit != nil {
				return commit
			}
		}
	}
}

// startBareNodes starts a cluster with no servers on top, and waits until its leaders are spread.
func startBareNodes(b *testing.B, shards int) (nodes []*cluster.Node) {
	b.Helper()
	var listeners []net.Listener
	var addrs []string
	for range cluster.Copies {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(b, err)
		listeners, addrs = append(listeners, l), append(addrs, l.Addr().String())
	}
	for i, l := range listeners {
		n, err := cluster.Open(cluster.Config{
			Dir: b.TempDir(), Addr: addrs[i], Listener: l, Peers: addrs, Secret: secret, Shards: shards, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(b, err)
		n.Start(nil) // nothing is forwarded or published
		b.Cleanup(func() { assert.NoError(b, n.Close(context.Background())) })
		nodes = append(nodes, n)
	}
	require.Eventually(b, func() bool {
		if slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return n.Ready() != nil }) {
			return false
		}
		_, leads := shares(nodes[0].View())
		return slices.Max(leads)-slices.Min(leads) <= 1
	}, time.Minute, 50*time.Millisecond)
	return nodes
}
