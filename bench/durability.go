//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	loadTargetMs     = 1000 // for each million keys
	failoverTargetMs = 2000
	// writtenTarget is the most that a call on a large key may write, in calls on a small one.
	writtenTarget = 2
)

// loading times a start after kill -9, from the new process to its first reply.
func (b *bench) loading(ctx context.Context) error {
	t := b.report.section("Starting from disk", "keys", "calls a key", "ms to the first reply")
	for _, f := range []fill{{ours: rlSliding, keys: 1_000_000, calls: 1}, {ours: rlSliding, keys: 1_000_000, calls: 5}, {ours: rlSliding, keys: 10_000_000, calls: 1}} {
		name := fmt.Sprintf("loading keys=%d calls=%d", f.keys, f.calls)
		if !b.selected(name) {
			continue
		}
		var times []float64
		err := b.with(ctx, b.rlserver.With("--dir", dataDir), func(p *proc.Process) error {
			if err := cmp.Or(fillKeys(ctx, p, f.ours, f.keys, f.calls), p.Client.Save(ctx).Err()); err != nil {
				return err
			}
			for range b.Rounds {
				took, err := p.Restart(ctx)
				if keys := p.Client.DBSize(ctx).Val(); err != nil || keys != int64(f.keys) {
					return cmp.Or(err, fmt.Errorf("%d keys came back", keys))
				}
				times = append(times, millis(took))
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		t.row(fmt.Sprint(f.keys), fmt.Sprint(f.calls), b.report.atMost(name, "%.0f", median(times), float64(loadTargetMs*f.keys/1e6)))
	}
	return nil
}

// latency times one call at a time, where each waits for a disk or a cluster.
func (b *bench) latency(ctx context.Context) error {
	t := b.report.section("One call at a time", "RL.SLIDING with", "p50 µs", "p99 µs")
	for _, s := range []setup{syncAlways, threeNodes, viaFollower} {
		if !b.selected(s.name) {
			continue
		}
		results, err := b.round(ctx, 1, shape{connections: 1}, subject{s, rlSliding})
		if err != nil {
			return err
		}
		t.row(s.name, fmt.Sprintf("%.0f", results[0].p50), fmt.Sprintf("%.0f", results[0].p99))
	}
	return nil
}

// failover times from a signal to the leader until a follower's client gets a decision.
func (b *bench) failover(ctx context.Context) error {
	t := b.report.section("Losing the leader", "by", "median ms", "longest ms")
	for _, loss := range []struct {
		name   string
		signal syscall.Signal
	}{{"kill -9", syscall.SIGKILL}, {"SIGSTOP", syscall.SIGSTOP}} {
		name := "failover " + loss.name
		if !b.selected(name) {
			continue
		}
		var times []float64
		for range 2 * b.Rounds {
			took, err := b.loseLeader(ctx, loss.signal)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			log.Printf("%s: %v", name, took)
			times = append(times, millis(took))
		}
		t.row(loss.name, fmt.Sprintf("%.0f", median(times)), b.report.atMost(name, "%.0f", slices.Max(times), failoverTargetMs))
	}
	return nil
}

func (b *bench) loseLeader(ctx context.Context, signal syscall.Signal) (time.Duration, error) {
	d, err := b.deploy(ctx, viaFollower)
	if err != nil {
		return 0, err
	}
	defer d.stop()
	if err := fillKeys(ctx, d.processes[0], rlSliding, hotKeys, 1); err != nil {
		return 0, err
	}
	options := *d.processes[0].Client.Options()
	client := redis.NewClient(&redis.Options{Addr: options.Addr, ReadTimeout: options.ReadTimeout, MaxRetries: -1})
	defer client.Close()
	start := time.Now()
	if err := d.processes[len(d.processes)-1].Signal(signal); err != nil {
		return 0, err
	}
	for time.Sleep(10 * time.Millisecond); time.Since(start) < time.Minute; time.Sleep(time.Millisecond) {
		var decision []int64
		if decision, err = client.Do(ctx, "RL.SLIDING", "key:0000000000", quota, "1h", "PEEK").Int64Slice(); err == nil {
			if decision[2] != quota-1 {
				return 0, fmt.Errorf("a charge was lost: %v", decision)
			}
			return time.Since(start), nil
		}
	}
	return 0, err
}

// bytesWritten measures all that the first process writes, to disks and sockets, for calls that
// are each synced alone. The size of the key must make no difference.
func (b *bench) bytesWritten(ctx context.Context) error {
	t := b.report.section("Bytes written for one call", "with", "call", "on a key of 1,000", "of 100,000", "ratio")
	for _, s := range []setup{syncAlways, threeNodes} {
		for _, line := range []string{"ZADD z " + load.Unique + " " + load.Number, "RL.SLIDING t 1000000 1h ID " + load.Number} {
			name := fmt.Sprintf("written %s, %.10s", s.name, line)
			if !b.selected(name) {
				continue
			}
			small, errSmall := b.bytesPerCall(ctx, s, line, smallSet)
			large, errLarge := b.bytesPerCall(ctx, s, line, largeSet)
			if err := cmp.Or(errSmall, errLarge); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			call := map[bool]string{true: "ZADD", false: "RL.SLIDING with ID"}[line[0] == 'Z']
			t.row(s.name, call, fmt.Sprintf("%.0f", small), fmt.Sprintf("%.0f", large), b.report.atMost(name, "%.2fx", large/small, writtenTarget))
		}
	}
	return nil
}

func (b *bench) bytesPerCall(ctx context.Context, s setup, line string, size int) (float64, error) {
	const calls = 500
	d, err := b.deploy(ctx, s)
	if err != nil {
		return 0, err
	}
	defer d.stop()
	p, next := d.processes[0], load.EachKey(size+calls)
	plan := load.Plan{
		Port: p.Port, Connections: 1, Pipeline: 1000, Request: load.NewRequest(line), NextKey: load.Take(size, next),
		Check: func(_ int, reply []int64) error {
			if reply[0] != 1 {
				return fmt.Errorf("nothing was added: %v", reply)
			}
			return nil
		},
	}
	if _, err := plan.Run(time.Minute); err != nil {
		return 0, err
	}
	time.Sleep(time.Second) // for Pebble to finish with the filling
	plan.Pipeline, plan.NextKey = 1, next
	before, errBefore := p.Written()
	_, errRun := plan.Run(time.Minute)
	after, errAfter := p.Written()
	return float64(after-before) / calls, cmp.Or(errBefore, errRun, errAfter)
}
