package web

import (
	"strconv"

	"rlserver/cluster/slotmap"
)

// cluster labels a node by its ID too: for a moment, an old one and its replacement have one address.
func (out scrape) cluster(view *slotmap.View) {
	up := out.gauge("cluster_node_up", "Whether this node can reach a node.", "node", "id")
	for _, node := range view.Nodes {
		up.flag(node.Up, visible(node.Addr), node.ID)
	}
	out.gauge("cluster_rules_files_different", "Nodes that are up, and whose rules file is not the one in force.")(float64(len(view.WithOtherRules())))
	term := out.gauge("cluster_term", "A shard's Raft term, which rises with each election.", "shard")
	leader := out.gauge("cluster_leader", "Whether a copy of a shard leads it.", "shard", "node", "id")
	lag := out.gauge("cluster_lag_entries", "Log entries that a copy of a shard is behind its leader.", "shard", "node", "id")
	for i, shard := range view.Shards {
		term(float64(shard.Term), strconv.Itoa(i))
		for _, c := range shard.Copies {
			leader.flag(c.Leader, strconv.Itoa(i), visible(c.Addr), c.ID)
			lag(float64(c.Lag), strconv.Itoa(i), visible(c.Addr), c.ID)
		}
	}
}
