package cluster

import (
	"context"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// A Pace is how promptly a node's process gets to run.
//
// A leader that is stopped most of the time, by a CPU quota or a hypervisor, still
// sends enough heartbeats to stay leader. It hands over if it is stalled and a peer
// is prompt. When a whole machine is busy, no node on it is prompt.
type Pace int32

const (
	// Middling is a node that is neither prompt nor stalled, such as a busy one.
	Middling Pace = iota
	// Prompt is a node whose timers nearly all fire on time.
	Prompt
	// Stalled is a node whose timers are mostly late, although it uses little CPU.
	Stalled
)

const (
	paceSamples = 24 // about 3 s
	lateAfter   = 10 * time.Millisecond
)

// stalled reports whether clients would do better on a peer. When every node is
// stalled, none says so, or a load balancer would have nowhere to send them.
func (n *Node) stalled() bool {
	return n.pace.load() == Stalled && slices.ContainsFunc(n.peers.reports(n.self.Load().Cluster), func(peer *Report) bool {
		return peer.Pace == Prompt && !peer.Leaving
	})
}

// A paceMeter keeps a node's Pace.
type paceMeter struct {
	pace atomic.Int32

	late    uint32 // a bit for each of the latest samples
	samples int
	history [paceSamples]struct{ elapsed, cpu time.Duration }
}

func (m *paceMeter) load() Pace { return Pace(m.pace.Load()) }

// run samples until ctx ends. The waits are random, so that they cannot fall in step with a quota's period.
func (m *paceMeter) run(ctx context.Context) {
	start := time.Now()
	for {
		wait, from := tick/2+rand.N(tick), time.Now()
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		lateBy := time.Since(from) - wait
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
		cpu := time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) / time.Duration(runtime.GOMAXPROCS(0))
		m.add(lateBy, time.Since(start), cpu)
	}
}

// add takes how late a timer was, the time so far, and the CPU time so far for each core.
func (m *paceMeter) add(lateBy, elapsed, cpu time.Duration) {
	m.late = m.late << 1 & (1<<paceSamples - 1)
	if lateBy > lateAfter {
		m.late |= 1
	}
	oldest := &m.history[m.samples%paceSamples]
	// Timers are late in a process that is busy, too, and handing over would only move its load.
	starved := cpu-oldest.cpu < (elapsed-oldest.elapsed)/5
	oldest.elapsed, oldest.cpu = elapsed, cpu
	m.samples++

	pace, late := Middling, bits.OnesCount32(m.late)
	switch {
	case late >= paceSamples*3/5 && starved, late > paceSamples/4 && m.load() == Stalled:
		pace = Stalled
	case late <= paceSamples/8 && m.samples >= paceSamples:
		pace = Prompt
	}
	m.pace.Store(int32(pace))
}
