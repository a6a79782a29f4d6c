//go:build linux

package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rlserver/bench/internal/proc"
)

const clusterNodes = 3

// The nodes of a cluster, and Redis with its replicas, share both cores with the load.
var (
	threeNodes    = setup{name: "three nodes", start: startCluster(1, 0)}
	viaFollower   = setup{name: "through a follower", start: startCluster(1, 1)}
	sixteenShards = setup{name: "16 shards, through one node", start: startCluster(16, 0)}
	twoReplicas   = setup{name: "two replicas", redis: true, start: startReplicas}
)

var clusterThroughput = comparisonTable{title: "Three nodes, beside Redis with two replicas", rows: []comparison{
	at(16, 6, subject{threeNodes, rlSliding}, subject{twoReplicas, slidingLua}),
	at(1, 1, subject{threeNodes, rlSliding}, subject{twoReplicas, slidingLua}),
	at(16, 4, subject{viaFollower, rlSliding}, subject{twoReplicas, slidingLua}),
	at(16, 2, subject{sixteenShards, rlSliding}, subject{twoReplicas, slidingLua}),
}}

// startCluster starts three nodes with the default flags. The load goes to the node
// that is offset places after the leader of shard 0, so an offset of 1 puts that leader last.
func startCluster(shards, offset int) func(context.Context, *bench, *deployment) error {
	return func(ctx context.Context, b *bench, d *deployment) error {
		var addrs []string
		for range clusterNodes {
			port, err := d.reservePort()
			if err != nil {
				return err
			}
			addrs = append(addrs, port.Addr())
		}
		states, err := b.startNodes(ctx, d, shards, addrs, b.rlserver, b.rlserver, b.rlserver)
		if err != nil {
			return err
		}
		first := slices.Index(addrs, states[0].leader) + offset
		d.processes = slices.Concat(d.processes[first:], d.processes[:first])
		return nil
	}
}

// startNodes runs each program as the node with one of the addresses, and waits until the leaders are spread evenly.
func (b *bench) startNodes(ctx context.Context, d *deployment, shards int, addrs []string, programs ...proc.Program) (states []shardState, err error) {
	for i, program := range programs {
		node := program.With("--dir", dataDir, "--cluster-addr", addrs[i], "--cluster-peers", strings.Join(addrs, ","),
			"--cluster-shards", strconv.Itoa(shards), "--cluster-secret", "only for the benchmark")
		if err := d.add(ctx, node, b.cores); err != nil {
			return nil, err
		}
	}
	err = d.await(ctx, "cluster", func(info string) bool {
		states = parseShards(info)
		return len(states) == shards && balanced(states, addrs) && d.processes[0].Client.DBSize(ctx).Err() == nil
	})
	return states, err
}

// A shardState is a line of INFO cluster.
type shardState struct {
	leader   string
	term     int
	caughtUp bool
}

var shardLine = regexp.MustCompile(`(?m)^shard\d+:.*,leader=([^,]*),term=(\d+),.*lag=(\w*)`)

func parseShards(info string) (states []shardState) {
	for _, match := range shardLine.FindAllStringSubmatch(info, -1) {
		term, _ := strconv.Atoi(match[2]) // the pattern matched digits
		states = append(states, shardState{match[1], term, match[3] == "0"})
	}
	return states
}

// balanced reports whether every shard has a leader and no lag, and no node leads two more than another.
func balanced(states []shardState, addrs []string) bool {
	led := make([]int, len(addrs))
	for _, s := range states {
		node := slices.Index(addrs, s.leader)
		if node < 0 || !s.caughtUp {
			return false
		}
		led[node]++
	}
	return slices.Max(led)-slices.Min(led) <= 1
}

// sumOfTerms adds up the latest Raft term of each shard. Every election raises it.
func sumOfTerms(ctx context.Context, nodes []*proc.Process, shards int) (sum int, err error) {
	latest := make([]int, shards)
	for _, node := range nodes {
		info, err := node.Client.Info(ctx, "cluster").Result()
		if err != nil {
			return 0, err
		}
		states := parseShards(info)
		if len(states) != shards {
			return 0, fmt.Errorf("INFO does not list %d shards:\n%s", shards, info)
		}
		for i, s := range states {
			latest[i] = max(latest[i], s.term)
		}
	}
	for _, term := range latest {
		sum += term
	}
	return sum, nil
}

func startReplicas(ctx context.Context, b *bench, d *deployment) error {
	program := b.redis.With("--repl-diskless-sync-delay", "0")
	for range clusterNodes {
		if err := d.add(ctx, program, b.cores); err != nil {
			return err
		}
		program = b.redis.With("--replicaof", "127.0.0.1", strconv.Itoa(d.processes[0].Port))
	}
	return d.await(ctx, "replication", func(info string) bool { return strings.Count(info, "state=online") == clusterNodes-1 })
}
