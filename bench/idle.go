//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	idleConnections = 5000
	idleSettling    = 5 * time.Second // in which Redis trims its buffers
	idleWatch       = 5 * time.Second
	idleBytesTarget = 8994 // for each connection: what the first release took
	idleCPUTarget   = 1    // percent of a core
)

// idle measures a server whose clients have each asked for one decision, and stay connected.
func (b *bench) idle(ctx context.Context) error {
	if !b.selected("5,000 connections") {
		return nil
	}
	ourBytes, ourCPU, errOurs := b.restingCost(ctx, b.rlserver, rlFixed)
	theirBytes, theirCPU, errTheirs := b.restingCost(ctx, b.redis, increx)
	if err := cmp.Or(errOurs, errTheirs); err != nil {
		return err
	}
	t := b.report.section("At rest", "with 5,000 idle connections", "rlserver", "Redis")
	t.row("resident bytes a connection", b.report.atMost("idle connection", "%.0f", ourBytes, idleBytesTarget), fmt.Sprintf("%.0f", theirBytes))
	t.row("percent of a core", b.report.atMost("idle CPU", "%.2f", ourCPU, idleCPUTarget), fmt.Sprintf("%.2f", theirCPU))
	return nil
}

func (b *bench) restingCost(ctx context.Context, program proc.Program, w workload) (bytesEach, percentCPU float64, err error) {
	err = b.with(ctx, program, func(p *proc.Process) error {
		request, errRequest := w.request(ctx, p, fillWindow)
		before, errBefore := p.Resident()
		l, errOpen := load.Plan{
			Port: p.Port, Connections: idleConnections, Pipeline: 1, Request: request,
			NextKey: load.Take(idleConnections, load.RandomKeys(1)), Check: w.newLedger(1).record,
		}.Open()
		if err := cmp.Or(errRequest, errBefore, errOpen); err != nil {
			return err
		}
		defer l.Close()
		errRun := l.Run(fillWindow)

		time.Sleep(idleSettling)
		var errCPU error
		percentCPU, errCPU = busiestPercent(p)
		after, errAfter := p.Resident()
		bytesEach = float64(after-before) / idleConnections
		return cmp.Or(errRun, errCPU, errAfter)
	})
	return bytesEach, percentCPU, err
}

// busiestPercent watches some processes for idleWatch, and returns the most of a core that any of them used.
func busiestPercent(processes ...*proc.Process) (percent float64, err error) {
	before := make([]time.Duration, len(processes))
	for i, p := range processes {
		if before[i], err = p.CPU(); err != nil {
			return 0, err
		}
	}
	time.Sleep(idleWatch)
	for i, p := range processes {
		after, err := p.CPU()
		if err != nil {
			return 0, err
		}
		percent = max(percent, 100*(after-before[i]).Seconds()/idleWatch.Seconds())
	}
	return percent, nil
}
