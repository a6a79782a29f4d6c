//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"rlserver/bench/internal/proc"
)

const (
	clientGoroutines = 64
	clientQuota      = 60 // a minute
	clientTarget     = 2  // the least ratio of our decisions a second to redis_rate's
	middlewareTarget = 1  // the most time that we may add to a request, over what httprate adds

	// The calls are made by a program in the interop module, where the other
	// limiters are. It inherits this process's core.
	driverModule = "interop"
	driverPath   = "bin/clientbench"
)

// A clientLoad is so many calls, spread evenly over so many keys.
type clientLoad struct {
	name        string
	calls, keys int
}

var (
	remoteLoad      = clientLoad{"admitted", 300_000, hotKeys}
	middlewareLoads = []clientLoad{{"admitted", 2_000_000, hotKeys}, {"refused", 2_000_000, 100}}
)

// A clientSample is what the driver prints, or the medians of several.
type clientSample struct {
	Admitted                 int
	Nanoseconds, Allocations float64 // for each call
}

// A goLimiter is a limiter that the driver knows, and its server if it has one.
type goLimiter struct {
	name   string
	server *proc.Program
}

// goClient measures the client on rlserver beside redis_rate on Redis, which is
// a token bucket.
func (b *bench) goClient(ctx context.Context) error {
	const name = "Go client"
	if !b.selected(name) {
		return nil
	}
	limiters := []goLimiter{{"redis_rate", &b.redis}, {"client bucket", &b.rlserver}, {"client sliding", &b.rlserver}}
	samples, err := b.compareClients(ctx, name, remoteLoad, limiters)
	if err != nil {
		return err
	}
	t := b.report.section(fmt.Sprintf("The Go client beside redis_rate, %d goroutines", clientGoroutines),
		"ours", "thousands a second", "ratio", "allocations each")
	for i, ours := range samples[1:] {
		theirs, limit := samples[0], limiters[i+1].name
		t.row(limit, fmt.Sprintf("%.0f / %.0f", 1e6/ours.Nanoseconds, 1e6/theirs.Nanoseconds),
			b.report.atLeast(name+": "+limit, "%.2fx", theirs.Nanoseconds/ours.Nanoseconds, clientTarget),
			fmt.Sprintf("%.1f / %.1f", ours.Allocations, theirs.Allocations))
	}
	return nil
}

// middleware measures the time that httplimit and httprate add to a bare handler,
// each counting in its own process. Counter is the algorithm that httprate has,
// and sliding is our default.
func (b *bench) middleware(ctx context.Context) error {
	t := b.report.section(fmt.Sprintf("Embedded middleware beside httprate, %d goroutines", clientGoroutines),
		"requests", "ours", "ns added", "ratio", "allocations each")
	limiters := []goLimiter{{name: bareHandler}, {name: "httprate"}, {name: "httplimit counter"}, {name: "httplimit sliding"}}
	for _, load := range middlewareLoads {
		name := "middleware, " + load.name
		if !b.selected(name) {
			continue
		}
		samples, err := b.compareClients(ctx, name, load, limiters)
		if err != nil {
			return err
		}
		bare, theirs := samples[0], samples[1]
		for i, ours := range samples[2:] {
			limit := limiters[i+2].name
			ourAdded, theirAdded := ours.Nanoseconds-bare.Nanoseconds, theirs.Nanoseconds-bare.Nanoseconds
			t.row(load.name, limit, fmt.Sprintf("%.0f / %.0f", ourAdded, theirAdded),
				b.report.atMost(name+": "+limit, "%.2fx", ourAdded/theirAdded, middlewareTarget),
				fmt.Sprintf("%.1f / %.1f", ours.Allocations, theirs.Allocations))
		}
	}
	return nil
}

// bareHandler is the driver's name for a handler with no limiter in front of it.
const bareHandler = "handler"

// compareClients runs the limiters in turn in each round, and returns their medians.
func (b *bench) compareClients(ctx context.Context, name string, load clientLoad, limiters []goLimiter) ([]clientSample, error) {
	if err := buildDriver(ctx); err != nil {
		return nil, err
	}
	samples := make([][]clientSample, len(limiters))
	for round := range b.Rounds {
		for i, s := range limiters {
			sample, err := b.runClient(ctx, load, s)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", name, s.name, err)
			}
			log.Printf("%s, round %d of %d: %s takes %.0f ns a call", name, round+1, b.Rounds, s.name, sample.Nanoseconds)
			samples[i] = append(samples[i], sample)
		}
	}
	medians := make([]clientSample, len(limiters))
	for i := range medians {
		medians[i].Nanoseconds = medianOf(samples[i], func(l clientSample) float64 { return l.Nanoseconds })
		medians[i].Allocations = medianOf(samples[i], func(l clientSample) float64 { return l.Allocations })
	}
	return medians, nil
}

func buildDriver(ctx context.Context) error {
	path, err := filepath.Abs(driverPath)
	if err != nil {
		return err
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", driverModule, "-o", path, "./clientbench").CombinedOutput(); err != nil {
		return fmt.Errorf("building %s, which needs the repository's root as the working directory: %w\n%s", driverPath, err, out)
	}
	return nil
}

func (b *bench) runClient(ctx context.Context, load clientLoad, s goLimiter) (sample clientSample, err error) {
	if s.server == nil {
		return load.drive(ctx, s.name)
	}
	err = b.with(ctx, *s.server, func(p *proc.Process) (err error) {
		sample, err = load.drive(ctx, s.name, fmt.Sprint("-addr=127.0.0.1:", p.Port))
		return err
	})
	return sample, err
}

// drive runs the driver once, and checks that the limiter really counted.
func (l clientLoad) drive(ctx context.Context, limiter string, args ...string) (sample clientSample, err error) {
	cmd := exec.CommandContext(ctx, driverPath, slices.Concat(args, []string{
		"-subject=" + limiter, fmt.Sprint("-calls=", l.calls), fmt.Sprint("-keys=", l.keys),
		fmt.Sprint("-quota=", clientQuota), fmt.Sprint("-goroutines=", clientGoroutines),
	})...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return sample, err
	}
	if err := json.Unmarshal(out, &sample); err != nil {
		return sample, err
	}
	// A counter frees some of its limit if the run crosses into a new window.
	least := min(l.calls, l.keys*clientQuota)
	share := sample.Nanoseconds * float64(l.calls) / float64(time.Minute)
	if most := least + int(math.Ceil(share*float64(least))); limiter != bareHandler && (sample.Admitted < least || sample.Admitted > most) {
		return sample, fmt.Errorf("it miscounted: it admitted %d, not %d", sample.Admitted, least)
	}
	return sample, nil
}
