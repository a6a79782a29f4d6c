package service

import (
	"slices"
	"time"

	"rlserver/cluster/slotmap"
)

// longestStep is the longest time over which a rate still says what is happening now.
const longestStep = 5 * time.Second

// Traffic is either counts, or their rates for a second.
type Traffic struct {
	Admitted, Refused, WouldRefuse float64
	Commands, Errors               float64
}

// plus returns t with a multiple of other added.
func (t Traffic) plus(factor float64, other Traffic) Traffic {
	return Traffic{
		Admitted:    t.Admitted + factor*other.Admitted,
		Refused:     t.Refused + factor*other.Refused,
		WouldRefuse: t.WouldRefuse + factor*other.WouldRefuse,
		Commands:    t.Commands + factor*other.Commands,
		Errors:      t.Errors + factor*other.Errors,
	}
}

func countsOf(status *Status) Traffic {
	counts := Traffic{Commands: float64(status.Commands)}
	for _, o := range &status.Keys.Decisions {
		counts.Admitted += float64(o.Admitted)
		counts.Refused += float64(o.Refused)
		counts.WouldRefuse += float64(o.WouldRefuse)
	}
	for _, n := range &status.Errors {
		counts.Errors += float64(n)
	}
	return counts
}

// rateBetween returns nil unless both are of one process, and close in time. It
// goes by that process's uptime, so a slow reply does not bend the rate.
func rateBetween(before, after *NodeStatus) *Traffic {
	if before == nil || after == nil || before.RunID != after.RunID {
		return nil
	}
	step := after.Uptime - before.Uptime
	if step <= 0 || step > longestStep {
		return nil
	}
	return new(Traffic{}.plus(1/step.Seconds(), after.Counts.plus(-1, before.Counts)))
}

// measure sets the rates in o from the Overview before it.
//
// Each node's rate is worked out first, and then they are added up. A sum of counts
// would fall when a node restarts or is silent, and leap when it is heard again.
func (o *Overview) measure(before *Overview) {
	var total Traffic
	complete := true
	for i := range o.Nodes {
		node := &o.Nodes[i]
		if at := slices.IndexFunc(before.Nodes, func(n Node) bool { return n.ID == node.ID }); at >= 0 {
			node.Rate = rateBetween(before.Nodes[at].Status, node.Status)
		}
		if node.Rate != nil {
			total = total.plus(1, *node.Rate)
		} else if mayDecide(before.Local.Cluster, node.ID) || mayDecide(o.Local.Cluster, node.ID) {
			complete = false
		}
	}
	if complete {
		o.Rate = &total
	}
}

// mayDecide reports whether a node leads a shard, or could, for all that the view knows.
func mayDecide(view *slotmap.View, id string) bool {
	return view == nil || len(view.Shards) == 0 || slices.ContainsFunc(view.Shards, func(shard slotmap.ShardView) bool {
		return !shard.Led() || shard.Copies[0].ID == id
	})
}
