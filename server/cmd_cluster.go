package server

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"rlserver/cluster"
	"rlserver/internal/resp"
)

func clusterCommands() []*command {
	return []*command{
		{
			name: "cluster", arity: -2, flags: notInScripts | staysHere, summary: "Describes the cluster, in the words of Redis Cluster.",
			subcommands: []*command{
				{name: "slots", arity: 2, run: withView(clusterSlots), summary: "Lists each range of slots, with its leader first."},
				{name: "shards", arity: 2, run: withView(clusterShards), summary: "Lists each shard and its copies."},
				{name: "nodes", arity: 2, run: withView(clusterNodes), summary: "Lists each node, with the slots that it leads."},
				{name: "info", arity: 2, run: withView(clusterInfo), summary: "Says whether every slot can be reached."},
				{name: "myid", arity: 2, run: withView(clusterMyID), summary: "Returns this node's ID."},
				{name: "keyslot", arity: 3, run: inCluster(clusterKeySlot), syntax: "key", summary: "Returns the slot of a key."},
			},
		},
		{name: "readonly", arity: 1, run: inCluster(readMode), summary: "Changes nothing: leaders answer every command."},
		{name: "readwrite", arity: 1, run: inCluster(readMode), summary: "Changes nothing."},
	}
}

// Clients take these words to mean that this is a single node.
var errNoCluster = errors.New("This instance has cluster support disabled")

func inCluster(run handler) handler {
	return func(c *conn, args [][]byte) error {
		if c.server.config.Cluster == nil {
			return errNoCluster
		}
		return run(c, args)
	}
}

func withView(write func(resp.Replier, *cluster.View)) handler {
	return inCluster(func(c *conn, _ [][]byte) error {
		write(c.out, new(c.server.config.Cluster.View()))
		return nil
	})
}

func clusterKeySlot(c *conn, args [][]byte) error {
	c.out.Int(int64(cluster.SlotOf(args[2])))
	return nil
}

func readMode(c *conn, _ [][]byte) error {
	c.out.OK()
	return nil
}

// servers returns where clients should send a shard's commands, best first. A
// shard with no leader has this node, which will wait for one.
func servers(view *cluster.View, shard *cluster.ShardView) []cluster.CopyView {
	copies := slices.DeleteFunc(slices.Clone(shard.Copies), func(c cluster.CopyView) bool { return !c.Up || !c.Voter })
	if len(copies) > 0 && copies[0].Leader {
		return copies
	}
	self := slices.IndexFunc(view.Nodes, func(n cluster.NodeView) bool { return n.ID == view.Self })
	return []cluster.CopyView{{NodeView: view.Nodes[self], Leader: true}}
}

func hostAndPort(addr string) (string, int64) {
	host, digits, _ := net.SplitHostPort(addr) // one that is unknown is empty
	port, _ := strconv.ParseInt(digits, 10, 64)
	return host, port
}

func clusterSlots(w resp.Replier, view *cluster.View) {
	w.Array(len(view.Shards))
	for i, shard := range view.Shards {
		copies := servers(view, &view.Shards[i])
		w.Array(2 + len(copies))
		w.Int(int64(shard.FirstSlot))
		w.Int(int64(shard.LastSlot))
		for _, c := range copies {
			host, port := hostAndPort(c.Announce)
			w.Array(4)
			w.String(host)
			w.Int(port)
			w.String(c.ID)
			w.Map(0)
		}
	}
}

func clusterShards(w resp.Replier, view *cluster.View) {
	shards := make([]fields, len(view.Shards))
	for i, shard := range view.Shards {
		var nodes []fields
		for _, c := range servers(view, &view.Shards[i]) {
			var f fields
			host, port := hostAndPort(c.Announce)
			f.text("id", c.ID)
			f.number("port", port)
			f.text("ip", host)
			f.text("endpoint", host)
			f.text("role", map[bool]string{true: "master", false: "replica"}[c.Leader])
			f.number("replication-offset", int64(c.Applied))
			f.text("health", "online")
			nodes = append(nodes, f)
		}
		shards[i].add("slots", func(w resp.Replier) { w.Ints(int64(shard.FirstSlot), int64(shard.LastSlot)) })
		shards[i].add("nodes", func(w resp.Replier) { writeMaps(w, nodes) })
	}
	writeMaps(w, shards)
}

// clusterNodes calls every node a master: in Redis's terms, one that leads some
// slots cannot follow for others.
func clusterNodes(w resp.Replier, view *cluster.View) {
	var text []byte
	for _, node := range view.Nodes {
		flags, link := "master", "connected"
		if node.ID == view.Self {
			flags = "myself,master"
		} else if !node.Up {
			flags, link = "master,fail", "disconnected"
		}
		host, port := hostAndPort(node.Announce)
		_, peerPort := hostAndPort(node.Addr)
		text = fmt.Appendf(text, "%s %s:%d@%d %s - 0 0 0 %s", node.ID, host, port, peerPort, flags, link)
		for i, shard := range view.Shards {
			if servers(view, &view.Shards[i])[0].ID == node.ID {
				text = fmt.Appendf(text, " %d-%d", shard.FirstSlot, shard.LastSlot)
			}
		}
		text = append(text, '\n')
	}
	w.Text(text)
}

func clusterInfo(w resp.Replier, view *cluster.View) {
	var r report
	r.clusterState(view)
	w.Text(r.text)
}

func clusterMyID(w resp.Replier, view *cluster.View) { w.String(view.Self) }

func (r *report) clusterState(view *cluster.View) {
	var assigned, led int
	var terms uint64
	for _, shard := range view.Shards {
		slots := shard.LastSlot - shard.FirstSlot + 1
		if assigned, terms = assigned+slots, terms+shard.Term; len(shard.Copies) > 0 && shard.Copies[0].Leader {
			led += slots
		}
	}
	r.line("cluster_state:%s", map[bool]string{true: "ok", false: "fail"}[view.Problem == ""])
	r.line("cluster_slots_assigned:%d", assigned)
	r.line("cluster_slots_ok:%d", led)
	r.line("cluster_slots_pfail:0")
	r.line("cluster_slots_fail:%d", assigned-led)
	r.line("cluster_known_nodes:%d", len(view.Nodes))
	r.line("cluster_size:%d", len(view.Shards))
	r.line("cluster_current_epoch:%d", terms)
}

// cluster is the section of INFO.
func (r *report) cluster() {
	view := r.Status.Cluster
	if r.line("cluster_enabled:%d", oneIf(view != nil)); view == nil {
		return
	}
	r.clusterState(view)
	for i, n := range view.Nodes {
		r.line("node%d:id=%s,addr=%s,announce=%s,up=%d,self=%d,removed=%d", i, n.ID, n.Addr, n.Announce, oneIf(n.Up), oneIf(n.ID == view.Self), oneIf(n.Removed))
	}
	for i, shard := range view.Shards {
		leader, lag := "none", uint64(0)
		var copies []string
		for _, c := range shard.Copies {
			if copies, lag = append(copies, c.Addr), max(lag, c.Lag); c.Leader {
				leader = c.Addr
			}
		}
		r.line("shard%d:slots=%d-%d,leader=%s,term=%d,copies=%s,lag=%d", i, shard.FirstSlot, shard.LastSlot, leader, shard.Term, strings.Join(copies, "|"), lag)
	}
}
