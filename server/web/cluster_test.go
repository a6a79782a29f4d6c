package web

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/slotmap"
	"rlserver/internal/service"
)

func TestAClusterShowsItsMembersLeadersAndLag(t *testing.T) {
	a, b := slotmap.NodeView{ID: "1", Addr: "a:1", Up: true}, slotmap.NodeView{ID: "2", Addr: "b:1"}
	source := &fakeSource{status: service.Status{Cluster: &slotmap.View{Self: a.ID, Nodes: []slotmap.NodeView{a, b}, Shards: []slotmap.ShardView{
		{Term: 20, Copies: []slotmap.CopyView{{NodeView: a, Leader: true}, {NodeView: b, Lag: 21}}},
	}}}}
	series := []string{
		`cluster_node_up{id="2",node="b:1"} 0`, `cluster_term{shard="0"} 20`,
		`cluster_leader{id="1",node="a:1",shard="0"} 1`, `cluster_lag_entries{id="2",node="b:1",shard="0"} 21`,
	}
	assert.Subset(t, ownMetrics(showing(source, Config{})), series)
	assert.Equal(t, &clusterSection{Shards: 1, Nodes: []nodeRow{
		{Address: "a:1", State: "up (this node)", Leads: []int{0}},
		{Address: "b:1", State: "down", Follows: []int{0}, Lag: 21},
	}}, takeSnapshot(source).Cluster)
	assert.Equal(t, []problem{{"The cluster is short of a node.", "this node cannot reach b:1"}}, takeSnapshot(source).Problems)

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
	problems := takeSnapshot(source).Problems
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].Cause, "not that of b:1 or c:1")

	view.Nodes[1].RulesDigest, view.Nodes[2].RulesDigest = "new", "new"
	assert.Empty(t, takeSnapshot(source).Problems)
}
