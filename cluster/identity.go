package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"
)

// An identity names a node. It is created with the node's directory, so a node that
// has lost its disk comes back as a new node. Messages for the old one do not reach
// it, and it cannot cast the old one's vote after forgetting what that acknowledged.
type identity struct {
	ID, Addr string
	// Cluster is empty until the node has founded or found one.
	Cluster string
	Shards  int
	// Joined is set once it has been in the membership. It does not ask again.
	Joined bool
}

func newID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// A Stamp is a place in a group's log.
type Stamp struct{ Term, Index uint64 }

func (s Stamp) compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Term, other.Term), cmp.Compare(s.Index, other.Index))
}

// A Member is a node's place in one group. A node deletes its copy when it is
// removed. If it is added again it is another member, for the same reason that an
// emptied node is another node.
type Member struct {
	Node, Addr string
	// Since is where it was added. It is zero for a founder.
	Since Stamp
	Voter bool
}

// String is both the member's ID and its address, to Raft.
func (m Member) String() string {
	return fmt.Sprintf("%s %d %d %s", m.Node, m.Since.Term, m.Since.Index, m.Addr)
}

// parseMember reverses Member.String. For an empty text it returns the zero Member.
func parseMember(text string) (m Member) {
	var term, index string
	m.Node, text, _ = strings.Cut(text, " ")
	term, text, _ = strings.Cut(text, " ")
	index, m.Addr, _ = strings.Cut(text, " ")
	m.Since.Term, _ = strconv.ParseUint(term, 10, 64)
	m.Since.Index, _ = strconv.ParseUint(index, 10, 64)
	return m
}

func (m Member) id() raft.ServerID           { return raft.ServerID(m.String()) }
func (m Member) address() raft.ServerAddress { return raft.ServerAddress(m.String()) }

func (m Member) is(other Member) bool { return m.Node == other.Node && m.Since == other.Since }

func membersOf(configuration raft.Configuration) []Member {
	members := slices.Grow([]Member(nil), len(configuration.Servers))
	for _, server := range configuration.Servers {
		m := parseMember(string(server.ID))
		m.Voter = server.Suffrage == raft.Voter
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Addr, b.Addr) })
	return members
}

func hasNode(members []Member, id string) bool {
	return slices.ContainsFunc(members, func(m Member) bool { return m.Node == id })
}
