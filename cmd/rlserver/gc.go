package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneEvery is how often the collector's settings follow the heap.
const tuneEvery = 250 * time.Millisecond

// holdHeapDown keeps the process near its cap, until ctx ends. Left alone, Go
// lets its heap grow to twice what is live; and it does not know of the memory
// that small keys take, which offHeap returns.
func holdHeapDown(ctx context.Context, memoryCap int64, offHeap func() int64) {
	// codeBytes is the part of the executable that is resident, as RssFile in /proc/PID/status.
	const codeBytes, garbageBytes = 32 << 20, 12 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for ticks := time.Tick(tuneEvery); ; {
		// A limit below what is in use would only have the collector run without a pause.
		metrics.Read(samples)
		floor := int64(samples[0].Value.Uint64()*9/8+samples[1].Value.Uint64()) + garbageBytes
		debug.SetMemoryLimit(max(memoryCap-codeBytes-offHeap(), floor))
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// collectLessOften lets some garbage gather however small the heap is, until ctx ends.
//
// Keys are outside the heap, so Go would collect after every few megabytes. That is every
// thousand requests of net/http or grpc-go, which costs a tenth of the throughput in bench's
// "http" table and a quarter in "envoy".
// The memory limit that holdHeapDown sets still comes first.
func collectLessOften(ctx context.Context) {
	const garbageBytes, usualPercent, mostPercent = 24 << 20, 100, 800
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := uint64(usualPercent)
	for ticks := time.Tick(tuneEvery); ; {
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
