//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"time"

	"rlserver/bench/internal/grpcload"
	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const doorShards = 16

// doorRules has a window so long that nothing leaves it while the table is measured.
var doorRules = fmt.Appendf(nil, `[rules]
'ip:*' = 'sliding %[1]d %[2]v'
'by*' = 'sliding %[1]d %[2]v'
[[routes]]
match = '/api/*'
keys = ['ip:$ip']
`, quota, fillWindow.Seconds())

var checkOfThree = workload{
	name: "RL.CHECK of three keys", read: readDecision,
	request: plain(fmt.Sprintf("RL.CHECK byuser%[1]s AND byteam%[1]s AND byorg%[1]s", load.Key)),
}

// clusterDoors times each way into a cluster, with and without a delay between its nodes.
func (b *bench) clusterDoors(ctx context.Context) error {
	t := b.report.section("Each way into three nodes with 16 shards", "delay between nodes", "keys", "way in", "thousands a second", "p50 ms", "p99 ms")
	for _, delay := range []time.Duration{0, relayDelay} {
		if !b.selected(fmt.Sprint("delay of ", delay)) {
			continue
		}
		if err := b.measureDoors(ctx, delay, t); err != nil {
			return fmt.Errorf("with a delay of %v: %w", delay, err)
		}
	}
	t.note("All load goes to one node. The delay is in each direction, and comes from relays that share the two cores. "+
		"RL.SLIDING asks about all the keys, and the other rows about %d of their own. The export's figure counts keys.", hotKeys)
	return nil
}

// A doorCluster is a cluster whose first node serves every protocol.
type doorCluster struct {
	nodes, relays deployment
	apiPort       int
	grpcAddr      string
}

func (c *doorCluster) start(ctx context.Context, b *bench, delayed bool) error {
	api, errAPI := c.nodes.reservePort()
	grpc, errGRPC := c.nodes.reservePort()
	if err := cmp.Or(errAPI, errGRPC); err != nil {
		return err
	}
	c.apiPort, c.grpcAddr = api.Number, grpc.Addr()
	node := b.withRuleFile(doorRules)
	node.Files["bench.yaml"] = envoyLimits
	first := node.With("--api", api.Addr(), "--grpc", grpc.Addr(), "--envoy-config", "bench.yaml")

	var addrs []string
	for range clusterNodes {
		addr, err := c.peerAddr(ctx, b, delayed)
		if err != nil {
			return err
		}
		addrs = append(addrs, addr)
	}
	if delayed {
		first, node = first.With("--cluster-bind", behindRelay), node.With("--cluster-bind", behindRelay)
	}
	_, err := b.startNodes(ctx, &c.nodes, doorShards, addrs, first, node, node)
	return err
}

// peerAddr returns an address for the next node's peers, which is a relay's if there is to be a delay.
func (c *doorCluster) peerAddr(ctx context.Context, b *bench, delayed bool) (string, error) {
	if !delayed {
		port, err := c.nodes.reservePort()
		if err != nil {
			return "", err
		}
		return port.Addr(), nil
	}
	relay := proc.Program{Name: "relay", Path: "/proc/self/exe", Args: []string{"--relay"}, Under: b.Dir, NoPing: true}
	if err := c.relays.add(ctx, relay, b.cores); err != nil {
		return "", err
	}
	return c.relays.lastAddr(), nil
}

func (b *bench) measureDoors(ctx context.Context, delay time.Duration, t *section) error {
	var c doorCluster
	defer c.relays.stop()
	defer c.nodes.stop()
	if err := c.start(ctx, b, delay > 0); err != nil {
		return err
	}
	node := c.nodes.processes[0]
	// RESP and REST charge the same keys, so they share a ledger.
	sliding, checks, visitors, descriptors := rlSliding.newLedger(10*hotKeys), checkOfThree.newLedger(hotKeys), forwardAuth.newLedger(hotKeys), new(envoyLedger)
	run := func(w workload, l *ledger, port, pipeline int, keys func() (int, bool), length time.Duration) (*load.Result, error) {
		request, err := w.request(ctx, node, fillWindow)
		if err != nil {
			return nil, err
		}
		result, err := load.Plan{
			Port: port, SharesCore: true, Connections: connections, Pipeline: pipeline, Request: request, NextKey: keys, Check: l.record,
		}.Run(length)
		return result, cmp.Or(err, l.balance(0))
	}

	// Two calls on the same keys may reach their shards in different orders, and then both report
	// the lower remainder. Taking the keys in turn keeps them apart, and the ledger exact.
	turns := 0
	inTurn := func() (int, bool) {
		turns++
		return turns % hotKeys, true
	}

	for _, keys := range []int{hotKeys, 10 * hotKeys} {
		const fillPipeline = 256
		if _, err := run(rlSliding, sliding, node.Port, fillPipeline, load.EachKey(keys), fillWindow); err != nil {
			return err
		}
		timed := func(w workload, l *ledger, port, pipeline int, keys func() (int, bool)) func() (*load.Result, error) {
			return func() (*load.Result, error) { return run(w, l, port, pipeline, keys, b.Duration) }
		}
		for _, door := range []struct {
			name    string
			measure func() (*load.Result, error)
		}{
			{"export", func() (*load.Result, error) { return b.timeExport(ctx, node) }},
			{"RL.SLIDING", timed(rlSliding, sliding, node.Port, 1, load.RandomKeys(keys))},
			{"RL.SLIDING, pipeline 16", timed(rlSliding, sliding, node.Port, 16, load.RandomKeys(keys))},
			{"RL.SLIDING, " + restCommand.name, timed(restCommand, sliding, c.apiPort, 1, load.RandomKeys(keys))},
			{"RL.SLIDING, " + restPipeline.name + " of 16", timed(restPipeline, sliding, c.apiPort, 16, load.RandomKeys(keys))},
			{checkOfThree.name, timed(checkOfThree, checks, node.Port, 1, inTurn)},
			{checkOfThree.name + ", pipeline 16", timed(checkOfThree, checks, node.Port, 16, inTurn)},
			{forwardAuth.name, timed(forwardAuth, visitors, c.apiPort, 1, load.RandomKeys(hotKeys))},
			{"gRPC", func() (*load.Result, error) { return b.timeGRPC(c.grpcAddr, descriptors) }},
		} {
			result, err := door.measure()
			if err != nil {
				return fmt.Errorf("%s: %w", door.name, err)
			}
			p50, p99 := "", ""
			if result.Latency.Max > 0 {
				p50, p99 = fmt.Sprintf("%.1f", millis(result.Latency.Quantile(0.5))), fmt.Sprintf("%.1f", millis(result.Latency.Quantile(0.99)))
			}
			t.row(delay.String(), fmt.Sprint(keys), door.name, fmt.Sprintf("%.1f", result.PerSecond()/1e3), p50, p99)
		}
	}
	return nil
}

func (b *bench) timeGRPC(addr string, ledger *envoyLedger) (*load.Result, error) {
	l, err := grpcload.Plan{
		Addr: addr, Method: shouldRateLimit, Connections: envoyConnections, InFlight: envoyInFlight,
		AppendRequest: ledger.appendRequest, Check: ledger.record,
	}.Open()
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return &l.Result, cmp.Or(l.Run(b.Duration), ledger.balance())
}

// timeExport returns a result whose requests are the keys that were exported.
func (b *bench) timeExport(ctx context.Context, node *proc.Process) (*load.Result, error) {
	keys, err := node.Client.DBSize(ctx).Result()
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if _, err := exec.CommandContext(ctx, b.rlserver.Path, "export", "redis://"+node.Client.Options().Addr).Output(); err != nil {
		return nil, err
	}
	return &load.Result{Requests: keys, Elapsed: time.Since(start)}, nil
}
