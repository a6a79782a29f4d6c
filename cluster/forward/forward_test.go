package forward

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/keyspace"
)

func TestOneConnectionCarriesEveryClientAndShardInOrder(t *testing.T) {
	t.Parallel()
	const shards, clients, batches = 6, 40, 5
	f := newFixture(t, shards)
	f.eventually(func() bool { // at first, one node may lead them all
		return !slices.ContainsFunc(f.hosts, func(h *host) bool { return h.leads() != shards/len(f.hosts) })
	}, "the leaders do not spread")
	via := f.hosts[0]
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			for batch := range batches {
				var tasks []keyspace.Task
				for shard := range shards {
					tasks = append(tasks, keyspace.Task{Shard: shard, Job: f.newJob(fmt.Sprint(client, shard, batch), 0)})
				}
				via.doAll(tasks)
				for _, task := range tasks {
					j := task.Job.(*testJob)
					assert.NoError(t, task.Err)
					assert.Equal(t, j.name, string(j.reply))
				}
			}
		})
	}
	running.Wait()

	require.Len(t, f.ran, clients*shards*batches)
	next := make(map[[2]int]int)
	for _, name := range f.ran {
		var client, shard, batch int
		_, err := fmt.Sscan(name, &client, &shard, &batch)
		require.NoError(t, err)
		require.Equal(t, next[[2]int{client, shard}], batch, name)
		next[[2]int{client, shard}]++
	}
	assert.Empty(t, via.accepted(), "a shard that the node leads is a function call")
	assert.LessOrEqual(t, len(f.hosts[1].accepted()), 1)
	assert.LessOrEqual(t, len(f.hosts[2].accepted()), 1)
	assert.Positive(t, via.linkCount())
}

func TestALargeReplyWaitsForRoomAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	leader, via := f.ends()
	hoard, overdraft := via.memory.NewAccount(nil).NewClaim(), via.memory.NewAccount(nil).NewClaim()
	hoard.Set(memoryBytes)
	require.NoError(t, overdraft.Await(maxPadding)) // a pool lets one claim go over

	large, done := f.newJob("large", maxPadding), make(chan error, 1)
	go func() { done <- via.do(large) }()
	f.eventually(func() bool { return via.memory.Waiting() == 1 }, "the reply is not offered")
	require.NoError(t, via.do(f.newJob("small", 0)))
	assert.Empty(t, done)
	assert.Greater(t, leader.memory.Used(), int64(maxPadding), "the leader counts the reply that it keeps")

	hoard.Set(0)
	overdraft.Set(0)
	require.NoError(t, <-done)
	assert.Equal(t, "large"+strings.Repeat(".", maxPadding), string(large.reply))
	f.eventually(func() bool { return leader.memory.Used()+via.memory.Used() == 0 }, "memory is not given back")
}

func TestJobsUnderWayOnABrokenLinkAreUncertainAndNotSentAgain(t *testing.T) {
	t.Parallel()
	const clients = 3
	f := newFixture(t, 1)
	leader, via := f.ends()
	resume, done := make(chan struct{}), make(chan error, clients)
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	f.during.Store(new(func() { <-resume }))
	for range clients {
		go func() { done <- via.do(f.newJob("cut off", 0)) }()
	}
	f.eventually(func() bool { return f.timesRun("cut off") == clients }, "the jobs do not run side by side")

	leader.breakLinks()
	for range clients {
		require.ErrorIs(t, <-done, keyspace.ErrUncertain)
	}
	assert.Zero(t, leader.closedHandler.Load(), "the handler outlives its jobs")
	release()
	f.eventually(func() bool { return leader.closedHandler.Load() == 1 }, "the handler is not closed")
	require.NoError(t, via.do(f.newJob("later", 0)))
	assert.Equal(t, clients, f.timesRun("cut off"))
}

func TestAJobThatWasNotSentIsTriedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	leader, via := f.ends()
	via.refusesDials.Store(true)
	leader.breakLinks()
	f.eventually(func() bool { return via.linkCount() == 0 }, "the link does not notice")

	done := make(chan error, 1)
	go func() { done <- via.do(f.newJob("patient", 0)) }()
	f.eventually(func() bool { return via.refusedDials.Load() >= 2 }, "it does not dial again")
	assert.Zero(t, f.timesRun("patient"))
	via.refusesDials.Store(false)
	require.NoError(t, <-done)
	assert.Equal(t, 1, f.timesRun("patient"))
}
