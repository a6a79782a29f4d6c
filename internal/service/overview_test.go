package service

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/cluster/slotmap"
)

// overviewOf has the nodes a and b, with one shard. Either status may be nil, and leader empty.
func overviewOf(leader string, a, b *NodeStatus) *Overview {
	shard := slotmap.ShardView{Copies: []slotmap.CopyView{{NodeView: slotmap.NodeView{ID: leader, Up: true}, Leader: leader != ""}}}
	return &Overview{
		Local: Status{Cluster: &slotmap.View{Shards: []slotmap.ShardView{shard}}},
		Nodes: []Node{{NodeView: slotmap.NodeView{ID: "a"}, Status: a}, {NodeView: slotmap.NodeView{ID: "b"}, Status: b}},
	}
}

func TestARateIsTrueOrUnknown(t *testing.T) {
	up := func(seconds int, admitted float64) *NodeStatus {
		return &NodeStatus{Uptime: time.Duration(seconds) * time.Second, Counts: Traffic{Admitted: admitted}}
	}
	restarted := &NodeStatus{RunID: "another", Uptime: 11 * time.Second}
	hundred := &Traffic{Admitted: 100}
	for name, c := range map[string]struct {
		before, after *Overview
		want          *Traffic
	}{
		"steady":                    {overviewOf("a", up(10, 1000), up(50, 7)), overviewOf("a", up(12, 1200), up(52, 7)), hundred},
		"leadership moves":          {overviewOf("a", up(10, 1000), up(10, 0)), overviewOf("b", up(11, 1040), up(11, 60)), hundred},
		"an old leader goes":        {overviewOf("a", up(10, 0), up(10, 9000)), overviewOf("a", up(11, 100), nil), hundred},
		"an old leader is back":     {overviewOf("a", up(10, 0), nil), overviewOf("a", up(11, 100), up(60, 9000)), hundred},
		"an old leader restarts":    {overviewOf("a", up(10, 0), up(10, 9000)), overviewOf("a", up(11, 100), restarted), hundred},
		"nobody leads":              {overviewOf("", up(10, 5), up(10, 5)), overviewOf("", up(11, 5), up(11, 5)), new(Traffic)},
		"the leader is silent":      {overviewOf("b", up(10, 0), up(10, 9000)), overviewOf("b", up(11, 0), nil), nil},
		"the leader has just gone":  {overviewOf("b", up(10, 0), up(10, 9000)), overviewOf("a", up(11, 20), nil), nil},
		"the leader is heard again": {overviewOf("b", up(10, 0), nil), overviewOf("b", up(11, 0), up(11, 9000)), nil},
		"the leader has restarted":  {overviewOf("b", up(10, 0), up(10, 9000)), overviewOf("b", up(11, 0), restarted), nil},
		"this node is cut off":      {overviewOf("", up(10, 0), nil), overviewOf("", up(11, 0), nil), nil},
		"nobody looked for a while": {overviewOf("a", up(10, 0), up(10, 0)), overviewOf("a", up(70, 6000), up(70, 0)), nil},
	} {
		c.after.measure(c.before)
		assert.Equal(t, c.want, c.after.Rate, name)
	}
}

func TestManyPagesShareOneOverviewASecond(t *testing.T) {
	var cache overviews
	at, gathered := time.Now(), 0
	get := func(audience string) *Overview {
		return cache.get(audience, func() time.Time { return at }, func() *Overview {
			gathered++
			return new(Overview)
		})
	}
	for range 3 {
		var pages sync.WaitGroup
		for range 50 {
			pages.Go(func() { get("all") })
		}
		pages.Wait()
		at = at.Add(time.Second)
	}
	assert.Equal(t, 3, gathered)
	assert.NotSame(t, get("all"), get("a team"))

	at = at.Add(time.Minute)
	get("all")
	assert.Len(t, cache.byAudience, 1)
}
