//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	stallKeys     = 10_000_000
	stallTargetMs = 5
	growTime      = 30 * time.Second // from the start until the keys expire
	watchTime     = 15 * time.Second
)

// stalls watches one connection while the keyspace grows and then expires all
// at once. The same calls on an idle server show the machine's own pauses.
func (b *bench) stalls(ctx context.Context) error {
	if !b.selected("ten million keys") {
		return nil
	}
	t := b.report.section("Ten million keys", "while", "seconds", "p99 ms", "p99.99 ms", "longest ms", "keys after", "resident MB after")
	return b.with(ctx, b.rlserver, func(p *proc.Process) error {
		watch := func(phase string, plan load.Plan, length time.Duration, judged bool) error {
			log.Print("stalls, ", phase)
			plan.Port, plan.Connections, plan.Check = p.Port, 1, isAllowed
			result, errRun := plan.Run(length)
			keys, errKeys := p.Client.DBSize(ctx).Result()
			resident, errResident := p.Resident()
			if err := cmp.Or(errRun, errKeys, errResident); err != nil {
				return err
			}
			longest := fmt.Sprintf("%.2f", millis(result.Latency.Max))
			if judged {
				longest = b.report.atMost("stalls, "+phase, "%.2f", millis(result.Latency.Max), stallTargetMs)
			}
			t.row(phase, fmt.Sprintf("%.0f", result.Elapsed.Seconds()),
				fmt.Sprintf("%.2f", millis(result.Latency.Quantile(0.99))), fmt.Sprintf("%.2f", millis(result.Latency.Quantile(0.9999))),
				longest, fmt.Sprint(keys), fmt.Sprintf("%.0f", float64(resident)/1e6))
			return nil
		}

		probe := load.Plan{
			Pipeline: 1, NextKey: load.RandomKeys(stallKeys),
			Request: load.NewRequest(fmt.Sprintf("RL.FIXED %s %d 1s PEEK", load.Key, quota)),
		}
		if err := watch("idle", probe, watchTime, false); err != nil {
			return err
		}
		expiry := time.Now().Add(growTime)
		window, end := windowEndingNear(expiry)
		grow := load.Plan{
			Pipeline: 64, NextKey: load.EachKey(stallKeys),
			Request: load.NewRequest(fmt.Sprintf("RL.FIXED %s %d %s ALIGNED", load.Key, quota, window)),
		}
		if err := watch("growing", grow, growTime, true); err != nil {
			return err
		}
		if time.Now().After(expiry) {
			return fmt.Errorf("%d keys were not made in %v", stallKeys, growTime)
		}
		time.Sleep(time.Until(end) - 100*time.Millisecond)
		return watch("expiring", probe, watchTime, true)
	})
}

// windowEndingNear returns the length of an aligned window that has no boundary
// from now until just after t, and the time of that boundary.
func windowEndingNear(t time.Time) (window string, end time.Time) {
	for ms := 2 * time.Until(t).Milliseconds(); ; ms++ {
		if left := ms - t.UnixMilli()%ms; left < 1000 {
			return fmt.Sprint(ms, "ms"), time.UnixMilli(t.UnixMilli() + left)
		}
	}
}

func isAllowed(_ int, reply []int64) error {
	allowed, _, err := readDecision(reply)
	if err == nil && !allowed {
		return errors.New("refused")
	}
	return err
}

func millis(d time.Duration) float64 { return d.Seconds() * 1e3 }
