package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPace(t *testing.T) {
	var m paceMeter
	var elapsed, cpu time.Duration
	after := func(samples, lateInTen, cpuPercent int) Pace {
		for i := range samples {
			elapsed, cpu = elapsed+tick, cpu+tick*time.Duration(cpuPercent)/100
			lateBy := time.Millisecond
			if i%10 < lateInTen {
				lateBy = 45 * time.Millisecond
			}
			m.add(lateBy, elapsed, cpu)
		}
		return m.load()
	}
	assert.Equal(t, Middling, after(5, 0, 0), "it has only just started")
	assert.Equal(t, Prompt, after(30, 0, 0))
	assert.Equal(t, Prompt, after(2, 10, 0), "a pause is no stall")
	assert.Equal(t, Middling, after(30, 10, 90), "it is busy with its own work")
	assert.Equal(t, Stalled, after(30, 8, 10))
	assert.Equal(t, Stalled, after(30, 4, 10), "it has to recover well before it leads again")
	assert.Equal(t, Prompt, after(30, 0, 10))
}

func TestAStalledNodeIsNotReadyWhileAPeerIsPrompt(t *testing.T) {
	n, peer := new(Node), new(remote)
	n.self.Store(&identity{Cluster: "c"})
	n.shards.Store(&[]*Shard{})
	n.peers.byAddr.Store(&map[string]*remote{"peer": peer})
	n.caughtUp.Store(true)
	ready := func(own, theirs Pace) error {
		n.pace.pace.Store(int32(own))
		peer.report.Store(&Report{Cluster: "c", Pace: theirs})
		return n.Ready()
	}
	assert.ErrorContains(t, ready(Stalled, Prompt), "hardly being run")
	assert.NoError(t, ready(Stalled, Stalled), "clients have nowhere better to go")
	assert.NoError(t, ready(Middling, Prompt))
}
