package command

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"rlserver/cluster/slotmap"
	"rlserver/internal/resp"
)

func clusterCommands() []*command {
	return []*command{
		{
			name: "cluster", arity: -2, flags: notInScripts, route: toSession, summary: "Describes the cluster, in the words of Redis Cluster.",
			subcommands: []*command{
				{name: "slots", arity: 2, run: inCluster(clusterSlots), summary: "Lists each range of slots, with its leader first."},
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
	return func(c *Context, args [][]byte) error {
		if c.service.config.Cluster == nil {
			return errNoCluster
		}
		return run(c, args)
	}
}

func withView(write func(resp.Replier, *slotmap.View)) handler {
	return inCluster(func(c *Context, _ [][]byte) error {
		write(c.out, viewFor(c))
		return nil
	})
}

// viewFor returns the cluster with each node announced at the port of the client's own kind.
func viewFor(c *Context) *slotmap.View {
	view, tls := c.service.config.Cluster(), c.session.client.TLS()
	for i := range view.Nodes {
		view.Nodes[i].Announce = view.Nodes[i].AddrFor(tls)
	}
	for _, shard := range view.Shards {
		for i := range shard.Copies {
			shard.Copies[i].Announce = shard.Copies[i].AddrFor(tls)
		}
	}
	return view
}

func clusterKeySlot(c *Context, args [][]byte) error {
	c.out.Int(int64(slotmap.SlotOf(args[2])))
	return nil
}

func readMode(c *Context, _ [][]byte) error {
	c.out.OK()
	return nil
}

// servers returns where clients should send a shard's commands, leader first. A
// shard with no leader has none: this node may be cut off from the others.
func servers(shard *slotmap.ShardView) []slotmap.CopyView {
	if !shard.Led() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(shard.Copies), func(c slotmap.CopyView) bool { return !c.Up || !c.Voter })
}

// electionWait is how long CLUSTER SLOTS waits for every shard to have a leader.
const electionWait = 2 * time.Second

// clusterSlots fails if no shard has a leader. Clients then ask another node,
// where they would believe an empty list.
func clusterSlots(c *Context, _ [][]byte) error {
	var led []slotmap.ShardView
	for start := time.Now(); ; time.Sleep(electionWait / 40) {
		view := viewFor(c)
		led = slices.DeleteFunc(view.Shards, func(shard slotmap.ShardView) bool { return !shard.Led() })
		if len(led) > 0 && len(led) == len(view.Shards) || time.Since(start) >= electionWait {
			break
		}
	}
	if len(led) == 0 {
		return codedError("CLUSTERDOWN this node knows of no leader: ask another")
	}
	writeSlots(c.out, led)
	return nil
}

func writeSlots(w resp.Replier, shards []slotmap.ShardView) {
	w.Array(len(shards))
	for _, shard := range shards {
		copies := servers(&shard)
		w.Array(2 + len(copies))
		w.Int(int64(shard.FirstSlot))
		w.Int(int64(shard.LastSlot))
		for _, c := range copies {
			host, port := slotmap.HostAndPort(c.Announce)
			w.Array(4)
			w.String(host)
			w.Int(port)
			w.String(c.ID)
			w.Map(0)
		}
	}
}

func clusterShards(w resp.Replier, view *slotmap.View) {
	shards := make([]fields, len(view.Shards))
	for i, shard := range view.Shards {
		var nodes []fields
		for _, c := range servers(&shard) {
			var f fields
			host, port := slotmap.HostAndPort(c.Announce)
			f.text("id", c.ID)
			f.number("port", port)
			if _, tlsPort := slotmap.HostAndPort(c.AnnounceTLS); tlsPort != 0 {
				f.number("tls-port", tlsPort)
			}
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
func clusterNodes(w resp.Replier, view *slotmap.View) {
	var text []byte
	for _, node := range view.Nodes {
		flags, link := "master", "connected"
		if node.ID == view.Self {
			flags = "myself,master"
		} else if !node.Up {
			flags, link = "master,fail", "disconnected"
		}
		host, port := slotmap.HostAndPort(node.Announce)
		_, peerPort := slotmap.HostAndPort(node.Addr)
		text = fmt.Appendf(text, "%s %s:%d@%d %s - 0 0 0 %s", node.ID, host, port, peerPort, flags, link)
		for _, shard := range view.Shards {
			if shard.Led() && shard.Copies[0].ID == node.ID {
				text = fmt.Appendf(text, " %d-%d", shard.FirstSlot, shard.LastSlot)
			}
		}
		text = append(text, '\n')
	}
	w.Text(text)
}

func clusterInfo(w resp.Replier, view *slotmap.View) { w.Text(view.AppendInfo(nil)) }

func clusterMyID(w resp.Replier, view *slotmap.View) { w.String(view.Self) }
