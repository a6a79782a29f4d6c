//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	longCommandKeys     = 2_000_000
	longCommandMembers  = 1_000_000
	longCommandTargetMs = 20 // the scheduler gives a goroutine 10 ms at a time
)

// slowCommands have much to do. They run in this order, on the same server.
var slowCommands = []struct {
	name  string
	words []any
}{
	{"nothing", []any{"PING"}},
	{"KEYS", []any{"KEYS", "*none"}},
	{"SCAN with a COUNT of all", []any{"SCAN", 0, "MATCH", "*none", "COUNT", longCommandKeys}},
	{"SAVE", []any{"SAVE"}},
	{"DEL of a million members", []any{"DEL", "z"}},
	{"FLUSHALL", []any{"FLUSHALL"}},
}

// longCommands reports the longest that a call on another key waits during each slow command, and just after it.
func (b *bench) longCommands(ctx context.Context) error {
	if !b.selected("two million keys") {
		return nil
	}
	ours, errOurs := b.waitsDuringLongCommands(ctx, b.rlserver.With("--dir", dataDir))
	theirs, errTheirs := b.waitsDuringLongCommands(ctx, b.redis)
	if err := cmp.Or(errOurs, errTheirs); err != nil {
		return err
	}
	t := b.report.section("Long commands", "on two million keys, with --dir", "longest wait of another client, ms", "Redis's")
	for i, command := range slowCommands {
		t.row(command.name, b.report.atMost("wait during "+command.name, "%.1f", ours[i], longCommandTargetMs), fmt.Sprintf("%.1f", theirs[i]))
	}
	return nil
}

func (b *bench) waitsDuringLongCommands(ctx context.Context, program proc.Program) (waits []float64, err error) {
	err = b.with(ctx, program, func(p *proc.Process) error {
		members := workload{request: plain(addMember), check: equals(1)}
		if err := cmp.Or(fillKeys(ctx, p, setEx, longCommandKeys, 1), fillKeys(ctx, p, members, longCommandMembers, 1)); err != nil {
			return err
		}
		time.Sleep(3 * time.Second) // for the disk to catch up
		for _, command := range slowCommands {
			wait, err := longestWait(p, func() error { return p.Client.Do(ctx, command.words...).Err() })
			if err != nil {
				return fmt.Errorf("%s: %w", command.name, err)
			}
			waits = append(waits, millis(wait))
		}
		return nil
	})
	return waits, err
}

// longestWait makes one call at a time, from before command starts until a second after it ends.
func longestWait(p *proc.Process, command func() error) (time.Duration, error) {
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	result := make(chan error, 1)
	time.AfterFunc(turn, func() {
		result <- command()
		time.AfterFunc(time.Second, finish)
	})
	probed, err := load.Plan{
		Port: p.Port, SharesCore: p.SharesCore(), Connections: 1, Pipeline: 1, Request: load.NewRequest("INCR probe" + load.Number),
		NextKey: func() (int, bool) { return rand.IntN(1000), ctx.Err() == nil },
		Check:   workload{check: arePositive(1)}.newLedger(0).record,
	}.Run(time.Hour)
	if err = cmp.Or(err, <-result); err != nil {
		return 0, err
	}
	return probed.Latency.Max, nil
}
