package service

import (
	"slices"
	"sync/atomic"
	"time"
)

// LatencyBounds are the upper ends of the buckets of a Latency.
var LatencyBounds = [...]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond,
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 100 * time.Millisecond, time.Second,
}

// Latency is a sample of the time from reading a batch of commands to having
// sent its replies, any wait for the disk or the cluster included.
type Latency struct {
	// Counts has a last bucket for all that is above the bounds.
	Counts [len(LatencyBounds) + 1]int64
	Sum    time.Duration
}

type latencies struct {
	counts [len(LatencyBounds) + 1]atomic.Int64
	sum    atomic.Int64
}

// Sample adds to Status.Latency.
func (s *Service) Sample(latency time.Duration) {
	i, _ := slices.BinarySearch(LatencyBounds[:], latency)
	s.latencies.counts[i].Add(1)
	s.latencies.sum.Add(int64(latency))
}

func (l *latencies) load() (latency Latency) {
	for i := range latency.Counts {
		latency.Counts[i] = l.counts[i].Load()
	}
	latency.Sum = time.Duration(l.sum.Load())
	return latency
}
