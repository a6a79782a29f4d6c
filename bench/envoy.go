//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"rlserver/bench/internal/grpcload"
	"rlserver/bench/internal/load"
)

// envoy loads Envoy's RateLimitService, as rlserver and envoyproxy/ratelimit serve it.
func (b *bench) envoy(ctx context.Context) error {
	const row, target = "ShouldRateLimit", 5
	t := b.report.section("Envoy's rate-limit service", "server", "thousands a second", "ratio", "CPU µs each", "p50 µs", "p99 µs")
	if !b.selected(row) {
		return nil
	}
	servers := []envoyServer{envoyService, envoyRlserver, envoyFloor}
	rounds := make([][]sample, len(servers))
	for round := range b.Rounds {
		results, err := b.envoyRound(ctx, servers)
		if err != nil {
			return err
		}
		for i, s := range results {
			rounds[i] = append(rounds[i], s)
			log.Printf("  round %d of %d: %.0f thousand a second (%s)", round+1, b.Rounds, s.perSecond/1e3, servers[i].name)
		}
	}

	p99 := func(i int) float64 { return medianOf(rounds[i], func(s sample) float64 { return s.p99 }) }
	for i, server := range servers {
		var ratios []float64
		for round, s := range rounds[i] {
			ratios = append(ratios, s.perSecond/rounds[0][round].perSecond)
		}
		ratioCell, p99Cell := fmt.Sprintf("%.2fx", median(ratios)), fmt.Sprintf("%.0f", p99(i))
		if server.name == envoyRlserver.name {
			ratioCell = b.report.atLeast(row, "%.2fx", median(ratios), target)
			p99Cell = b.report.judge(row+", p99", fmt.Sprintf("%.0f (< %.0f)", p99(i), p99(0)), p99(i) < p99(0))
		}
		t.row(server.name, fmt.Sprintf("%.0f", medianOf(rounds[i], perSecond)/1e3), ratioCell, fmt.Sprintf("%.2f", medianOf(rounds[i], cpuEach)),
			fmt.Sprintf("%.0f", medianOf(rounds[i], func(s sample) float64 { return s.p50 })), p99Cell)
	}
	t.note("One descriptor of 100,000, on %d connections with %d calls in flight on each, and no deadline. envoyproxy/ratelimit has its "+
		"default settings but no statistics, and shares the core with its Redis.", envoyConnections, envoyInFlight)
	return nil
}

const envoyConnections, envoyInFlight = 4, 16

// An envoyTrial is a server during one round.
type envoyTrial struct {
	deployment deployment
	ledger     envoyLedger
	load       *grpcload.Load
	cpu        time.Duration
}

// envoyRound starts new servers and loads them in turns, as round does.
func (b *bench) envoyRound(ctx context.Context, servers []envoyServer) ([]sample, error) {
	trials := make([]envoyTrial, len(servers))
	for i, server := range servers {
		t := &trials[i]
		defer t.deployment.stop()
		addr, err := server.start(ctx, b, &t.deployment)
		if err == nil {
			t.load, err = grpcload.Plan{
				Addr: addr, Method: shouldRateLimit, Connections: envoyConnections, InFlight: envoyInFlight,
				AppendRequest: t.ledger.appendRequest, Check: t.ledger.record,
			}.Open()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", server.name, err)
		}
		defer t.load.Close()
		if err := t.load.Run(2 * turn); err != nil {
			return nil, fmt.Errorf("%s: %w", server.name, err)
		}
		t.load.Result = load.Result{}
	}
	for left := b.Duration; left > 0; left -= turn {
		for i := range trials {
			if err := trials[i].takeTurn(min(turn, left)); err != nil {
				return nil, fmt.Errorf("%s: %w", servers[i].name, err)
			}
		}
	}
	var results []sample
	for i := range trials {
		t := &trials[i]
		if err := t.ledger.balance(); err != nil && servers[i].counts {
			return nil, fmt.Errorf("%s: %w", servers[i].name, err)
		}
		results = append(results, sample{
			perSecond: t.load.PerSecond(), cpu: micros(t.cpu) / float64(t.load.Requests),
			p50: micros(t.load.Latency.Quantile(0.5)), p99: micros(t.load.Latency.Quantile(0.99)),
		})
	}
	return results, nil
}

func (t *envoyTrial) takeTurn(length time.Duration) error {
	before, errBefore := t.deployment.cpu()
	errRun := t.load.Run(length)
	after, errAfter := t.deployment.cpu()
	t.cpu += after - before
	return cmp.Or(errRun, errBefore, errAfter)
}
