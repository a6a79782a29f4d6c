package web

import (
	"fmt"
	"strings"

	"rlserver/cluster/slotmap"
)

type clusterSection struct {
	Shards int       `json:"shards"`
	Nodes  []nodeRow `json:"nodes"`
}

type nodeRow struct {
	Address string `json:"address"`
	State   string `json:"state"`
	// Leads and Follows are the numbers of shards, and Lag is in log entries.
	Leads   []int  `json:"leads,omitempty"`
	Follows []int  `json:"follows,omitempty"`
	Lag     uint64 `json:"lag"`
}

func clusterOf(view *slotmap.View) *clusterSection {
	if view == nil {
		return nil
	}
	section := &clusterSection{Shards: len(view.Shards)}
	for _, node := range view.Nodes {
		row := nodeRow{Address: visible(node.Addr), State: node.State()}
		if node.ID == view.Self {
			row.State += " (this node)"
		}
		for i, shard := range view.Shards {
			for _, c := range shard.Copies {
				switch {
				case c.ID != node.ID:
				case c.Leader:
					row.Leads = append(row.Leads, i)
				default:
					row.Follows, row.Lag = append(row.Follows, i), max(row.Lag, c.Lag)
				}
			}
		}
		section.Nodes = append(section.Nodes, row)
	}
	return section
}

func nodesDown(view *slotmap.View) error {
	if view == nil {
		return nil
	}
	var down []string
	for _, node := range view.Nodes {
		if !node.Up && !node.Removed {
			down = append(down, node.Addr)
		}
	}
	if down == nil {
		return nil
	}
	return fmt.Errorf("this node cannot reach %s", strings.Join(down, " or "))
}

func rulesDiffer(view *slotmap.View) error {
	if view == nil {
		return nil
	}
	different := view.WithOtherRules()
	if different == nil {
		return nil
	}
	return fmt.Errorf("the file in force is not that of %s, so the rules may change at the next election: give every node the same file", strings.Join(different, " or "))
}
