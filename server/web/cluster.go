package web

import "rlserver/internal/service"

type clusterSection struct {
	Shards int       `json:"shards"`
	Nodes  []nodeRow `json:"nodes"`
}

type nodeRow struct {
	Address string `json:"address"`
	Self    bool   `json:"self,omitempty"`
	// State is up, not ready, not answering or down.
	State   string `json:"state"`
	Removed bool   `json:"removed,omitempty"`
	// Leads and Follows are the numbers of shards, and Lag is in log entries. A node
	// that is down has none of them.
	Leads   []int  `json:"leads,omitempty"`
	Follows []int  `json:"follows,omitempty"`
	Lag     uint64 `json:"lag,omitempty"`
	// Figures is nil for a node that did not answer.
	Figures *nodeFigures `json:"figures,omitempty"`
}

type nodeFigures struct {
	Version       string   `json:"version"`
	UptimeSeconds float64  `json:"uptimeSeconds"`
	UsedBytes     int64    `json:"usedBytes"`
	Clients       int      `json:"clients"`
	PerSecond     *traffic `json:"perSecond"`
}

func clusterOf(o *service.Overview) *clusterSection {
	view := o.Local.Cluster
	if view == nil {
		return nil
	}
	section := &clusterSection{Shards: len(view.Shards)}
	for _, node := range o.Nodes {
		row := nodeRow{Address: visible(node.Addr), Self: node.ID == view.Self, State: nodeState(&node), Removed: node.Removed}
		if s := node.Status; s != nil {
			row.Figures = &nodeFigures{s.Version, s.Uptime.Seconds(), s.Memory.Used, s.Clients.Open, (*traffic)(node.Rate)}
		}
		for i, shard := range view.Shards {
			for _, c := range shard.Copies {
				switch {
				case c.ID != node.ID || !node.Up:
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

func nodeState(node *service.Node) string {
	switch {
	case !node.Up:
		return "down"
	case node.Status == nil:
		return "not answering"
	case node.Status.NotReady != "":
		return "not ready"
	}
	return "up"
}
