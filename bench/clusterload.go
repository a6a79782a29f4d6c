//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"path/filepath"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	manyShards        = 64
	heavyPipeline     = 50
	idleNodeCPUTarget = 2 // percent of a core
	idleNodeSettling  = 2 * time.Second
	peakSampleEvery   = 100 * time.Millisecond
)

// clusterLoad measures three nodes at the extremes: with no load, and with far too much.
func (b *bench) clusterLoad(ctx context.Context) error {
	t := b.report.section("Three nodes, idle and overloaded", "load", "measure", "result")
	for _, scenario := range []struct {
		name    string
		shards  int
		measure func(ctx context.Context, d *deployment, row func(measure, result string)) error
	}{
		{"none, 64 shards", manyShards, b.idleNodes},
		{"1,000 connections at pipeline 50 to one node, 64 shards", manyShards, b.overload},
		{"200 connections at pipeline 50, one shard", 1, b.raftLogSize},
	} {
		if !b.selected(scenario.name) {
			continue
		}
		d, err := b.deploy(ctx, setup{start: startCluster(scenario.shards, 0)})
		if err == nil {
			err = scenario.measure(ctx, d, func(measure, result string) { t.row(scenario.name, measure, result) })
			d.stop()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", scenario.name, err)
		}
	}
	return nil
}

func (b *bench) idleNodes(_ context.Context, d *deployment, row func(measure, result string)) error {
	time.Sleep(idleNodeSettling)
	percent, err := busiestPercent(d.processes...)
	if err != nil {
		return err
	}
	row("percent of a core, the busiest node", b.report.atMost("idle node with 64 shards", "%.2f", percent, idleNodeCPUTarget))
	return nil
}

func (b *bench) overload(ctx context.Context, d *deployment, row func(measure, result string)) error {
	before, err := sumOfTerms(ctx, d.processes, manyShards)
	if err != nil {
		return err
	}
	result, descriptors, err := loadHeavily(ctx, d, 1000, 5*b.Duration, (*proc.Process).Descriptors)
	if err != nil {
		return err
	}
	after, err := sumOfTerms(ctx, d.processes, manyShards)
	if err != nil {
		return err
	}
	row("errors", b.report.atMost("errors under overload", "%.0f", float64(result.Errors), 0))
	row("elections", b.report.atMost("elections under overload", "%.0f", float64(after-before), 0))
	row("ms to the first reply", fmt.Sprintf("%.0f", millis(result.FirstReply)))
	row("ms for the slowest batch", fmt.Sprintf("%.0f", millis(result.Latency.Max)))
	row("most descriptors in a node", fmt.Sprint(descriptors))
	row("thousands a second", fmt.Sprintf("%.0f", result.PerSecond()/1e3))
	return nil
}

func (b *bench) raftLogSize(ctx context.Context, d *deployment, row func(measure, result string)) error {
	result, bytes, err := loadHeavily(ctx, d, 200, 10*b.Duration, func(p *proc.Process) (int64, error) {
		return p.DiskUsage(filepath.Join(dataDir, "raft"))
	})
	if err != nil {
		return err
	}
	row("errors", b.report.atMost("errors while the Raft log grows", "%.0f", float64(result.Errors), 0))
	row(fmt.Sprintf("most MB of Raft log on a node's disk, in %.0f s", result.Elapsed.Seconds()), fmt.Sprintf("%.0f", float64(bytes)/1e6))
	row("thousands a second", fmt.Sprintf("%.0f", result.PerSecond()/1e3))
	return nil
}

// loadHeavily sends RL.SLIDING to the first node, and returns the highest value of a gauge on any node meanwhile.
func loadHeavily(ctx context.Context, d *deployment, connections int, length time.Duration, gauge func(*proc.Process) (int64, error)) (_ *load.Result, peak int64, err error) {
	request, err := rlSliding.request(ctx, d.processes[0], fillWindow)
	if err != nil {
		return nil, 0, err
	}
	sampling, stopSampling := context.WithCancel(ctx)
	sampled := make(chan error)
	go func() {
		var err error
		for ; sampling.Err() == nil && err == nil; time.Sleep(peakSampleEvery) {
			for _, p := range d.processes {
				value, errGauge := gauge(p)
				peak, err = max(peak, value), cmp.Or(err, errGauge)
			}
		}
		sampled <- err
	}()
	ledger := rlSliding.newLedger(hotKeys)
	result, errRun := load.Plan{
		Port: d.processes[0].Port, Connections: connections, Pipeline: heavyPipeline, CountErrors: true, SharesCore: true,
		Request: request, NextKey: load.RandomKeys(hotKeys), Check: ledger.record,
	}.Run(length)
	stopSampling()
	if err := cmp.Or(errRun, <-sampled); err != nil {
		return nil, 0, err
	}
	if result.Errors > 0 { // a call that got an error may have been charged, so the ledger cannot balance
		log.Printf("%d errors, the first of them: %s", result.Errors, result.FirstError)
		return result, peak, nil
	}
	return result, peak, ledger.balance(0)
}
