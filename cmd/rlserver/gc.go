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

// tuneCollector sets the garbage collector's memory limit if there is a cap, and its percentage
// if a door makes garbage, until ctx ends. offHeap returns the memory that small keys take,
// of which Go does not know.
func tuneCollector(ctx context.Context, memoryCap int64, offHeap func() int64, makesGarbage bool) {
	setsLimit, setsPercent := memoryCap > 0, makesGarbage && os.Getenv("GOGC") == ""
	if !setsLimit && !setsPercent {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	current, lastLive := usualPercent, int64(0)
	for ticks := time.Tick(tuneEvery); ; {
		metrics.Read(samples)
		live, stacks := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
		if setsLimit {
			// The lesser of two samples, so that the buffers of one write to disk do not raise the limit.
			debug.SetMemoryLimit(heapLimit(memoryCap-offHeap(), min(live, lastLive), stacks))
			lastLive = live
		}
		if percent := gcPercent(live); setsPercent && percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// heapLimit keeps the process within the room that it has. Left alone, Go lets its heap grow to twice what is live.
func heapLimit(room, live, stacks int64) int64 {
	// codeBytes is the part of the executable that is resident, as RssFile in /proc/PID/status.
	// runtimeBytes is what Go counts toward the limit besides objects and stacks.
	// garbageBytes is the least garbage that may gather between two collections.
	const codeBytes, runtimeBytes, garbageBytes = 32 << 20, 8 << 20, 4 << 20
	// A limit below what is in use would only have the collector run without a pause.
	return max(room-codeBytes, live+stacks+runtimeBytes+max(live/8, garbageBytes))
}

const usualPercent = 100

// gcPercent lets some garbage gather however small the heap is. The memory limit still comes first.
//
// Keys are outside the heap, so Go would collect after every few megabytes. That is every
// thousand requests of net/http or grpc-go, which costs a tenth of the throughput in bench's
// "http" table and a quarter in "envoy".
func gcPercent(live int64) int {
	const garbageBytes, mostSteps = 24 << 20, 8
	// Setting the percentage stops the world, so it moves only in whole steps.
	return usualPercent * int(min(max(garbageBytes/max(live, 1), 1), mostSteps))
}
