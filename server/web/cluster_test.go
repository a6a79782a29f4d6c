package web

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/service"
)

// threeNodes is a healthy cluster of one shard, which the first node leads and looks at.
func threeNodes() *service.Overview {
	view := &slotmap.View{Self: "a", Shards: make([]slotmap.ShardView, 1)}
	o := &service.Overview{Local: service.Status{Cluster: view}}
	for _, id := range []string{"a", "b", "c"} {
		node := slotmap.NodeView{ID: id, Addr: id + ":1", Up: true}
		view.Nodes = append(view.Nodes, node)
		view.Shards[0].Copies = append(view.Shards[0].Copies, slotmap.CopyView{NodeView: node, Leader: id == "a"})
		o.Nodes = append(o.Nodes, service.Node{NodeView: node, Status: new(service.NodeStatus)})
	}
	return o
}

func TestADeadNodeIsDownAndTheFiguresSayThatTheyLackIt(t *testing.T) {
	o := threeNodes()
	copies := o.Local.Cluster.Shards[0].Copies
	copies[1].Lag, copies[2].Lag = 3, 21
	o.Nodes[1].Status = nil
	o.Nodes[2].Status, o.Nodes[2].Up = nil, false
	snap := snapshotOf(o, admin)
	assert.Equal(t, []nodeRow{
		{Address: "a:1", Self: true, State: "up", Leads: []int{0}, Figures: new(nodeFigures)},
		{Address: "b:1", State: "not answering", Follows: []int{0}, Lag: 3},
		{Address: "c:1", State: "down"},
	}, snap.Cluster.Nodes)
	assert.Equal(t, []string{"b:1", "c:1"}, snap.Lacking)
	require.Len(t, snap.Problems, 1)
	assert.Equal(t, "this node cannot reach c:1", snap.Problems[0].Cause)

	o.Nodes[2].Removed = true
	assert.Equal(t, []string{"b:1"}, snapshotOf(o, admin).Lacking)
}

func TestTheNodesFiguresAreAddedUpWithEachKeyCountedOnce(t *testing.T) {
	o := threeNodes()
	o.Local.Rules = numberedRules(t, 2, nil)
	top := func(key string, count int64) service.TopKey { return service.TopKey{Key: []byte(key), Count: count} }
	o.Nodes[0].Status = &service.NodeStatus{
		ShardKeys: []int{10, 0}, Memory: service.MemoryStatus{Used: 50, Max: 1000}, Clients: service.ClientsStatus{Open: 1, Max: 10},
		Refused: []service.TopKey{top("ada", 5), top("\xff", 4)}, Rules: map[string]engine.Outcomes{"1:*": {Refused: 4}},
	}
	o.Nodes[1].Status = &service.NodeStatus{
		ShardKeys: []int{10, 7}, Memory: service.MemoryStatus{Used: 40, Max: 48, Process: 64}, Clients: service.ClientsStatus{Open: 2, Max: 10},
		Refused: []service.TopKey{top("\xff", 3)}, Rules: map[string]engine.Outcomes{"1:*": {Admitted: 1, Refused: 3}},
	}
	snap := snapshotOf(o, admin)
	assert.Equal(t, &memorySection{Node: "b:1", UsedBytes: 40, MaxBytes: 48, ProcessBytes: 64, Keys: 17}, snap.Memory)
	assert.Equal(t, &clientsSection{Connected: 3, Max: 20}, snap.Clients)
	assert.Equal(t, []keyRow{{Key: `"\xff"`, Count: 7}, {Key: "ada", Count: 5}}, snap.Refused.Keys)
	assert.Equal(t, []ruleRow{{Pattern: "1:*", Limits: []string{"sliding 1 1d"}, Admitted: 1, Refused: 7}}, snap.Rules.Ranked)
	assert.Equal(t, []string{"0:*"}, snap.Rules.FirstUnused)
}

func TestAClusterHasMetricsOfItsMembersLeadersAndLag(t *testing.T) {
	a, b := slotmap.NodeView{ID: "1", Addr: "a:1", Up: true}, slotmap.NodeView{ID: "2", Addr: "b:1"}
	source := &fakeSource{status: service.Status{Cluster: &slotmap.View{Self: a.ID, Nodes: []slotmap.NodeView{a, b}, Shards: []slotmap.ShardView{
		{Term: 20, Copies: []slotmap.CopyView{{NodeView: a, Leader: true}, {NodeView: b, Lag: 21}}},
	}}}}
	series := []string{
		`cluster_node_up{id="2",node="b:1"} 0`, `cluster_term{shard="0"} 20`,
		`cluster_leader{id="1",node="a:1",shard="0"} 1`, `cluster_lag_entries{id="2",node="b:1",shard="0"} 21`,
	}
	assert.Subset(t, ownMetrics(showing(source, Config{})), series)

	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	for _, line := range series {
		name, _, _ := strings.Cut(line, "{")
		assert.Contains(t, string(manual), "`"+name+"`")
	}
}

func TestRulesFilesThatDifferHaveABannerAndAMetric(t *testing.T) {
	view := &slotmap.View{RulesDigest: "new", Nodes: []slotmap.NodeView{
		{ID: "1", Addr: "a:1", Up: true, RulesDigest: "new"}, {ID: "2", Addr: "b:1", Up: true, RulesDigest: "old"}, {ID: "3", Addr: "c:1", Up: true},
	}}
	source := &fakeSource{status: service.Status{Cluster: view}}
	assert.Contains(t, ownMetrics(showing(source, Config{})), "cluster_rules_files_different 2")
	problems := problemsOf(&service.Overview{Local: source.status}, admin)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].Cause, "not that of b:1 or c:1")

	view.Nodes[1].RulesDigest, view.Nodes[2].RulesDigest = "new", "new"
	assert.Empty(t, problemsOf(&service.Overview{Local: source.status}, admin))
}
