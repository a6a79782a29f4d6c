//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

const (
	shortLog      = 10
	longLog       = 100_000
	longLogTarget = 2 // the most that a call on the long log may cost, in calls on the short one
	entryGap      = 100 * time.Millisecond
)

// A logCall is a kind of call on a full log.
type logCall struct {
	name    string
	wait    time.Duration // before each call
	cost    func(entries, call int64) int64
	allowed bool
}

var logCalls = []logCall{
	{"admitted as the oldest entry leaves", entryGap, func(_, _ int64) int64 { return 1 }, true},
	{"refused", 0, func(_, _ int64) int64 { return 1 }, false},
	{"refused, costing any part of the limit", 0, func(entries, call int64) int64 { return 1 + call*7919%entries }, false},
}

// longLog calls the engine in this process: only an injected clock can fill so long
// a log quickly, and the network would hide the difference.
func (b *bench) longLog(context.Context) error {
	t := b.report.section("A long log, in process", "call", "ns with 10 entries", "ns with 100,000", "ratio")
	for _, call := range logCalls {
		name := "long log, " + call.name
		if !b.selected(name) {
			continue
		}
		times := map[int64][]float64{}
		for range b.Rounds {
			for _, entries := range []int64{shortLog, longLog} {
				ns, err := call.time(entries)
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
				times[entries] = append(times[entries], ns)
			}
		}
		short, long := median(times[shortLog]), median(times[longLog])
		t.row(call.name, fmt.Sprintf("%.0f", short), fmt.Sprintf("%.0f", long), b.report.atMost(name, "%.2fx", long/short, longLogTarget))
	}
	return nil
}

// time returns the nanoseconds that the call takes on a log of this length.
func (c logCall) time(entries int64) (float64, error) {
	var clock enginetest.Clock
	e := engine.New(engine.Options{Clock: &clock})
	defer e.Close()
	lim := limit.Limit{Algorithm: limit.Sliding, Max: entries, Window: time.Duration(entries) * entryGap}
	for range entries {
		clock.Advance(entryGap)
		if _, err := e.Decide("key", lim, 1); err != nil {
			return 0, err
		}
	}

	const calls = 1_000_000
	start := time.Now()
	for i := range int64(calls) {
		clock.Advance(c.wait)
		d, err := e.Decide("key", lim, c.cost(entries, i))
		if err != nil {
			return 0, err
		}
		if d.Allowed != c.allowed || d.Remaining != 0 {
			return 0, fmt.Errorf("wrong decision %+v", d)
		}
	}
	return float64(time.Since(start)) / calls, nil
}
