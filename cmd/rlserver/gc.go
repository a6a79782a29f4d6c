package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// collectLessOften lets some garbage gather however small the heap is, until ctx ends.
//
// Keys are outside the heap, so Go would collect after every few megabytes. That is every
// thousand requests of net/http, and a tenth of the throughput in bench's "http" table.
// The memory limit that holdHeapDown sets still comes first.
func collectLessOften(ctx context.Context) {
	const garbageBytes, usualPercent, mostPercent = 24 << 20, 100, 800
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := uint64(usualPercent)
	for ticks := time.Tick(250 * time.Millisecond); ; {
		metrics.Read(live)
		// Setting it stops the world, so it moves only in whole steps.
		percent := usualPercent * min(max(garbageBytes/max(live[0].Value.Uint64(), 1), 1), mostPercent/usualPercent)
		if percent != current {
			debug.SetGCPercent(int(percent))
			current = percent
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
