package server

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"rlserver/cluster"
	"rlserver/engine"
	"rlserver/internal/command"
	"rlserver/persist"
	"rlserver/rules"
)

// Status is what a server can tell an operator. INFO, the metrics and the status
// page all show this.
type Status struct {
	Version string
	Uptime  time.Duration
	// NotReady is why commands on keys would fail now, or nil.
	NotReady error
	// ClockDoubt is how far the wall clock is ahead of the date that is believed,
	// or zero. In a cluster it is that of the shard that differs most.
	ClockDoubt time.Duration

	Keys engine.Stats
	// MaxMemory is the most that keys may take, or zero with no cap.
	// OutOfMemory counts the calls that it refused.
	MaxMemory, OutOfMemory int64

	Clients, MaxClients int
	// Accepted and Rejected count connections.
	Accepted, Rejected int64
	// ClientBytes is the memory that clients have in flight, and WaitingForMemory
	// is how many of them wait for more.
	ClientBytes      int64
	WaitingForMemory int
	command.Stats
	Latency Latency

	// Disk is nil if there is none, as is Cluster. In a cluster, all else is about
	// this node: the keys that it has copies of, and the decisions that it made.
	Cluster *cluster.View
	Disk    *persist.Status
	// Rules are those in force. RulesErr is why their file, as it is now, is not.
	Rules    []*rules.Rule
	RulesErr error
}

// ErrorCodes name the counts in Status.Errors.
var ErrorCodes = command.ErrorCodes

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

// sampleEvery is how many of a connection's batches there are to one sample.
const sampleEvery = 32

type counters struct {
	accepted atomic.Int64
	rejected atomic.Int64

	latencies  [len(LatencyBounds) + 1]atomic.Int64
	latencySum atomic.Int64
}

func (c *counters) sample(latency time.Duration) {
	i, _ := slices.BinarySearch(LatencyBounds[:], latency)
	c.latencies[i].Add(1)
	c.latencySum.Add(int64(latency))
}

// Status locks one shard at a time, each for a moment.
func (s *Server) Status() Status { return s.status(s.txs()) }

// txs returns a Tx on each engine that this process has.
func (s *Server) txs() []*engine.Tx {
	if s.config.Cluster == nil {
		return []*engine.Tx{s.engine.NewTx()}
	}
	var txs []*engine.Tx
	for _, shard := range s.config.Cluster.Shards() {
		txs = append(txs, shard.Engine().NewTx())
	}
	return txs
}

func (s *Server) status(txs []*engine.Tx) Status {
	memory, counters := s.engine.Memory(), &s.counters
	status := Status{
		Version: s.config.Version, Uptime: time.Since(s.started),
		MaxMemory: memory.Limit(), OutOfMemory: memory.Refused(),
		MaxClients: s.config.MaxClients, Accepted: counters.accepted.Load(), Rejected: counters.rejected.Load(),
		ClockDoubt: s.engine.ClockDoubt(),
		ClientBytes: s.memory.Used(), WaitingForMemory: s.memory.Waiting(),
		Stats: s.commands.Stats(), NotReady: s.Ready(), Rules: s.rules(),
	}
	for _, tx := range txs {
		tx.AddStats(&status.Keys)
		if doubt := tx.Engine().ClockDoubt(); doubt.Abs() > status.ClockDoubt.Abs() {
			status.ClockDoubt = doubt
		}
	}
	if s.config.Cluster != nil {
		status.Cluster = new(s.config.Cluster.View())
	}
	for i := range status.Latency.Counts {
		status.Latency.Counts[i] = counters.latencies[i].Load()
	}
	status.Latency.Sum = time.Duration(counters.latencySum.Load())
	if s.config.Disk != nil {
		status.Disk = new(s.config.Disk.Status())
	}
	if s.config.Rules != nil {
		status.RulesErr = s.config.Rules.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Clients = len(s.conns)
	return status
}

var errStopping = errors.New("the server is stopping")

// Ready returns why commands on keys would fail now, or nil. It waits for nothing.
func (s *Server) Ready() error {
	switch {
	case s.closing.Load():
		return errStopping
	case s.config.Cluster != nil:
		return s.config.Cluster.Ready()
	}
	return s.local.Err()
}

// MostRefused is RL.TOP, of the decisions that this process made.
func (s *Server) MostRefused(n int, shadow bool) []engine.KeyCount {
	var counts []engine.KeyCount
	for _, tx := range s.txs() {
		counts = append(counts, tx.Top(n, shadow)...)
	}
	return engine.MostRefused(counts, n)
}

func (s *Server) rules() []*rules.Rule {
	if s.config.Rules == nil {
		return nil
	}
	return s.config.Rules.Rules().All()
}
