//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"rlserver/bench/internal/load"
)

const (
	connections = 50
	hotKeys     = 100_000
	hotWindow   = time.Minute
	// turn is how long one server is loaded before the next is.
	turn = 100 * time.Millisecond
	// longTurn is the time between the disk writes of a server with --dir. Each of its
	// turns then includes one write. A pause follows, so that no other server's turn does.
	longTurn    = 500 * time.Millisecond
	maxDuration = hotWindow / 12 // a round of up to nine servers must end within one window, or the ledgers would not balance
)

// A sample is what one round measured of one subject, or the medians of several rounds.
type sample struct {
	perSecond     float64
	busy          float64 // CPU time as a share of the time under load
	cpu, p50, p99 float64 // microseconds
}

func perSecond(s sample) float64 { return s.perSecond }
func cpuEach(s sample) float64   { return s.cpu }

// A subjectID tells the subjects of a round apart.
type subjectID struct {
	name  string
	redis bool
}

func (s subject) id() subjectID { return subjectID{s.String(), s.setup.redis} }

// samples has one sample of each subject for each round.
type samples map[subjectID][]sample

func (m samples) median(s subject) sample {
	rounds := m[s.id()]
	return sample{
		perSecond: medianOf(rounds, perSecond),
		busy:      medianOf(rounds, func(s sample) float64 { return s.busy }),
		cpu:       medianOf(rounds, cpuEach),
		p50:       medianOf(rounds, func(s sample) float64 { return s.p50 }),
		p99:       medianOf(rounds, func(s sample) float64 { return s.p99 }),
	}
}

// ratio divides a's figure by b's within each round, and returns the median.
func (m samples) ratio(a, b subject, figure func(sample) float64) float64 {
	var ratios []float64
	for round, s := range m[a.id()] {
		ratios = append(ratios, figure(s)/figure(m[b.id()][round]))
	}
	return median(ratios)
}

// measureTogether runs the subjects of some rows, and any others, in the same
// rounds, at the pipeline and shape of the first row.
func (b *bench) measureTogether(ctx context.Context, rows []comparison, others ...subject) (samples, error) {
	subjects := slices.Clone(others)
	for _, c := range rows {
		for _, s := range []subject{c.ours, c.theirs} {
			if !slices.ContainsFunc(subjects, func(listed subject) bool { return listed.id() == s.id() }) {
				subjects = append(subjects, s)
			}
		}
	}
	measured := samples{}
	for round := range b.Rounds {
		results, err := b.round(ctx, rows[0].pipeline, rows[0].shape, subjects...)
		if err != nil {
			return nil, err
		}
		progress := fmt.Appendf(nil, "  round %d of %d, thousands a second:", round+1, b.Rounds)
		for i, s := range subjects {
			measured[s.id()] = append(measured[s.id()], results[i])
			progress = fmt.Appendf(progress, " %.0f (%v)", results[i].perSecond/1e3, s)
		}
		log.Printf("%s", progress)
	}
	return measured, nil
}

// round starts new servers and loads them in short turns. The speed of a shared
// machine changes from second to second, and this way the changes affect them equally.
func (b *bench) round(ctx context.Context, pipeline int, shape shape, subjects ...subject) ([]sample, error) {
	var trials []*trial
	length := turn
	for _, s := range subjects {
		d, err := b.deploy(ctx, s.setup)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", s, err)
		}
		defer d.stop()
		t := &trial{subject: s, deployment: d, ledger: s.workload.newLedger(hotKeys)}
		if err := t.connect(ctx, pipeline, shape); err != nil {
			return nil, fmt.Errorf("%v: %w", s, err)
		}
		defer t.load.Close()
		trials = append(trials, t)
		if s.setup.writesLater {
			length = longTurn
		}
	}
	start := time.Now()
	for _, t := range trials {
		if err := t.warmUp(); err != nil {
			return nil, fmt.Errorf("%v: %w", t.subject, err)
		}
	}
	for left := b.Duration; left > 0; left -= length {
		for _, t := range trials {
			if err := t.takeTurn(ctx, min(length, left)); err != nil {
				return nil, fmt.Errorf("%v: %w", t.subject, err)
			}
		}
	}
	var results []sample
	for _, t := range trials {
		if err := t.ledger.balance(time.Since(start).Seconds() / hotWindow.Seconds()); err != nil {
			return nil, err
		}
		if audit := t.workload.audit; audit != nil {
			if err := audit(ctx, t.deployment.processes[0], t.ledger.calls); err != nil {
				return nil, fmt.Errorf("%v: %w", t.subject, err)
			}
		}
		results = append(results, t.sample())
	}
	return results, nil
}

// A trial is a subject during one round.
type trial struct {
	subject
	deployment *deployment
	ledger     *ledger
	load       *load.Load
	cpu        time.Duration
}

func (t *trial) connect(ctx context.Context, pipeline int, shape shape) error {
	process := t.deployment.processes[0]
	request, err := t.workload.request(ctx, process, hotWindow)
	if err != nil {
		return err
	}
	if t.workload.stored {
		if err := fillKeys(ctx, process, setEx, hotKeys, 1); err != nil {
			return err
		}
	}
	plan := load.Plan{
		Port: cmp.Or(t.deployment.loadPort, process.Port), Connections: cmp.Or(shape.connections, connections),
		Pipeline: cmp.Or(t.workload.pipeline, pipeline), SharesCore: process.SharesCore(),
		Request: request, NextKey: load.RandomKeys(hotKeys), Check: t.ledger.record, ConstantReply: t.workload.constantReply,
	}
	if shape.keys != nil {
		plan.NextKey = shape.keys()
	}
	t.load, err = plan.Open()
	return err
}

func (t *trial) warmUp() error {
	err := t.load.Run(turn)
	t.load.Result = load.Result{}
	return err
}

func (t *trial) takeTurn(ctx context.Context, length time.Duration) error {
	before, errBefore := t.deployment.cpu()
	var errScrape error
	if scrape := t.deployment.beforeEachTurn; scrape != nil {
		// The load generator never sleeps, so it would delay a scrape on its core. The
		// scrape runs first, and the server's CPU time for it is added to the turn.
		errScrape = scrape(ctx)
		after, _ := t.deployment.cpu() // the call below reports the same error
		t.load.Elapsed += after - before
	}
	errRun := t.load.Run(length)
	after, errAfter := t.deployment.cpu()
	t.cpu += after - before
	if t.setup.writesLater {
		time.Sleep(length + turn)
	}
	return cmp.Or(errRun, errScrape, errBefore, errAfter)
}

func (t *trial) sample() sample {
	return sample{
		perSecond: t.load.PerSecond(),
		busy:      t.cpu.Seconds() / t.load.Elapsed.Seconds(),
		cpu:       micros(t.cpu) / float64(t.load.Requests),
		p50:       micros(t.load.Latency.Quantile(0.5)),
		p99:       micros(t.load.Latency.Quantile(0.99)),
	}
}

func micros(d time.Duration) float64 { return d.Seconds() * 1e6 }
