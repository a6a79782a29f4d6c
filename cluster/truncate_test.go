package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/cluster"
)

func (n *node) logStats() (stats cluster.LogStats) {
	for _, shard := range n.Shards() {
		one := shard.LogStats()
		stats.Bytes, stats.Largest = stats.Bytes+one.Bytes, max(stats.Largest, one.Largest)
	}
	return stats
}

func TestTheLogIsBoundedUnderLoadAndTruncatedWhenIdle(t *testing.T) {
	const valueBytes, bound = 512 << 10, 40 << 20
	f := newFixture(t, 1)
	f.settle()
	leader, late := f.leader(), f.follower()
	c, value := leader.dial(), strings.Repeat("x", valueBytes)
	write := func() {
		f.write(c, "SET", "k", value)
	}
	within := func(bytes int) func() bool {
		return func() bool {
			return !slices.ContainsFunc(f.running(), func(n *node) bool { return n.logStats().Bytes > bytes })
		}
	}
	late.kill()
	for range 2 * bound / valueBytes {
		write()
	}
	f.eventually(within(bound), "a node that is down keeps the log from being truncated")

	late.start()
	f.eventually(func() bool {
		write()
		return late.Ready() == nil && late.service.Status().Keys.Keys() == 1
	}, "it does not catch up under load")

	for range 5 {
		write()
	}
	f.eventually(func() bool {
		for _, n := range f.nodes {
			n.clock.Advance(time.Second)
		}
		return within(2 * valueBytes)()
	}, "an idle node keeps its log")
}

func TestALargeTransactionSpansEntriesAndSurvivesItsLeader(t *testing.T) {
	const keys = 5
	f := newFixture(t, 1)
	f.settle()
	leader := f.leader()
	words := []string{"MSET"}
	for i := range keys {
		words = append(words, fmt.Sprint(i), strings.Repeat(fmt.Sprint(i), 900_000))
	}
	f.write(leader.dial(), words...)
	stats := leader.logStats()
	assert.Greater(t, stats.Bytes, 4<<20)
	assert.Less(t, stats.Largest, 1<<20+100)

	leader.kill()
	c := f.leader().dial()
	assert.Equal(t, fmt.Sprint(keys), f.do(c, "DBSIZE"))
	for i := 1; i < len(words); i += 2 {
		assert.True(t, words[i+1] == c.Call("GET", words[i]).Text, "key %s", words[i]) //nolint:testifylint // a diff would be megabytes
	}
}
