//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	fillWindow = time.Hour
	// fillGap is the least time between two calls on one key. Closer entries
	// would take a byte less each than they do in most real logs.
	fillGap = 100 * time.Millisecond
)

// A fill is a number of calls on each of a number of keys: one row of the memory table.
type fill struct {
	ours, theirs workload
	keys, calls  int
	target       float64 // the most bytes a key; with 0, no more than Redis takes
}

var fills = []fill{
	{rlFixed, increx, 1_000_000, 1, 58},
	{rlCounter, counterLua, 1_000_000, 1, 58},
	{rlSliding, slidingLua, 100_000, 10, 118},
	{rlSliding, slidingLua, 25_000, 100, 470},

	{incr, incr, 1_000_000, 1, 0},
	{setEx, setEx, 1_000_000, 1, 0},
	{multiLog, multiLog, 100_000, 10, 0},
	{multiLog, multiLog, 5_000, 100, 0},
}

func (f fill) String() string { return fmt.Sprintf("memory %s calls=%d", f.ours.name, f.calls) }

// memory has one round, because sizes do not change with the speed of the machine.
func (b *bench) memory(ctx context.Context) error {
	t := b.report.section("Memory", "rlserver", "Redis", "keys", "calls a key", "resident bytes a key", "Redis's", "ratio")
	for _, f := range fills {
		if !b.selected(f.String()) {
			continue
		}
		ours, errOurs := b.bytesPerKey(ctx, b.rlserver, f.ours, f)
		theirs, errTheirs := b.bytesPerKey(ctx, b.redis, f.theirs, f)
		if err := cmp.Or(errOurs, errTheirs); err != nil {
			return fmt.Errorf("%v: %w", f, err)
		}
		t.row(f.ours.name, f.theirs.name, fmt.Sprint(f.keys), fmt.Sprint(f.calls),
			b.report.atMost(f.String(), "%.0f", ours, cmp.Or(f.target, math.Floor(theirs))),
			fmt.Sprintf("%.0f", theirs), fmt.Sprintf("%.2f", ours/theirs))
	}
	return nil
}

// bytesPerKey returns how much a new process grows for each key of a fill.
func (b *bench) bytesPerKey(ctx context.Context, program proc.Program, w workload, f fill) (perKey float64, err error) {
	err = b.with(ctx, program, func(p *proc.Process) error {
		before, errBefore := p.Resident()
		errFill := fillKeys(ctx, p, w, f.keys, f.calls)
		after, errAfter := p.Resident()
		perKey = float64(after-before) / float64(f.keys)
		return cmp.Or(errBefore, errFill, errAfter)
	})
	return perKey, err
}

// fillKeys makes a number of calls on each of a number of keys.
func fillKeys(ctx context.Context, p *proc.Process, w workload, keys, calls int) error {
	request, err := w.request(ctx, p, fillWindow)
	if err != nil {
		return err
	}
	start, ledger := time.Now(), w.newLedger(keys)
	l, err := load.Plan{Port: p.Port, Connections: 2, Pipeline: 64, Request: request, Check: ledger.record}.Open()
	if err != nil {
		return err
	}
	defer l.Close()
	for range calls {
		next := time.Now().Add(fillGap)
		l.NextKey = load.EachKey(keys)
		if err := l.Run(fillWindow); err != nil {
			return err
		}
		time.Sleep(time.Until(next))
	}
	return ledger.balance(time.Since(start).Seconds() / fillWindow.Seconds())
}
