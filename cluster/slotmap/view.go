package slotmap

import (
	"fmt"
	"net"
	"strconv"
)

// A View is the cluster as one node sees it.
type View struct {
	// Self is that node's ID, and Problem is why some keys are out of its reach, if they are.
	Self, Problem string
	Nodes         []NodeView
	Shards        []ShardView
	// Moving is set while copies are being added or removed, or should be.
	Moving bool
	// RulesDigest is that of the rules in force on that node, or empty if there are none.
	RulesDigest string
}

// A NodeView is a node that is in the membership, or still holds a copy.
type NodeView struct {
	// Announce is its address for clients, if it has been heard from.
	ID, Addr, Announce string
	Up, Removed        bool
	// AnnounceTLS is its address for clients that speak TLS, if it has one.
	AnnounceTLS string
	// RulesDigest is that of its own rules file, if it has one.
	RulesDigest string
}

// AddrFor returns the node's address for a client that does or does not speak TLS. A node
// with only one kind of port gives that to all.
func (n NodeView) AddrFor(tls bool) string {
	if tls && n.AnnounceTLS != "" {
		return n.AnnounceTLS
	}
	return n.Announce
}

// State says in a word or two how the node is doing.
func (n NodeView) State() string {
	state := "down"
	if n.Up {
		state = "up"
	}
	if n.Removed {
		state += ", removed"
	}
	return state
}

// A ShardView is a shard and its copies.
type ShardView struct {
	FirstSlot, LastSlot int
	Term                uint64
	// Copies has the leader first, if there is one.
	Copies []CopyView
}

// A CopyView is a node's copy of a shard.
type CopyView struct {
	NodeView
	Leader, Voter bool
	// Applied is its place in the log. Lag is how many entries that is behind the
	// leader's, as of the last poll of each.
	Applied, Lag uint64
}

// Led reports whether the shard has a leader that is up.
func (s *ShardView) Led() bool { return len(s.Copies) > 0 && s.Copies[0].Leader && s.Copies[0].Up }

// WithOtherRules returns the addresses of the nodes that are up, and whose own rules
// file is not the one in force.
func (v *View) WithOtherRules() (addrs []string) {
	for _, node := range v.Nodes {
		if node.Up && node.RulesDigest != v.RulesDigest {
			addrs = append(addrs, node.Addr)
		}
	}
	return addrs
}

// AppendInfo appends the lines of Redis's CLUSTER INFO.
func (v *View) AppendInfo(b []byte) []byte {
	var assigned, led int
	var terms uint64
	for _, shard := range v.Shards {
		slots := shard.LastSlot - shard.FirstSlot + 1
		assigned, terms = assigned+slots, terms+shard.Term
		if shard.Led() {
			led += slots
		}
	}
	state := "ok"
	if v.Problem != "" {
		state = "fail"
	}
	return fmt.Appendf(b, "cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\n"+
		"cluster_slots_pfail:0\r\ncluster_slots_fail:%d\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:%d\r\n",
		state, assigned, led, assigned-led, len(v.Nodes), len(v.Shards), terms)
}

// HostAndPort splits an address of a view.
func HostAndPort(addr string) (string, int64) {
	host, digits, _ := net.SplitHostPort(addr) // one that is unknown is empty
	port, _ := strconv.ParseInt(digits, 10, 64)
	return host, port
}
