package cluster_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/service"
)

// statusOf returns what one node's overview says of another, or nil if it lacks that one.
func (n *node) statusOf(other *node, keyPattern string) *service.NodeStatus {
	nodes := n.service.Overview([][]byte{[]byte(keyPattern)}).Nodes
	return nodes[slices.IndexFunc(nodes, func(listed service.Node) bool { return listed.Addr == other.addr })].Status
}

func TestAFollowersOverviewHasTheLeadersRefusalsUntilThatIsCutOff(t *testing.T) {
	f := newFixture(t, 1, func(_ int, n *node) { n.openRules(1) })
	f.settle()
	leader, follower := f.leader(), f.follower()
	c := follower.dial()
	for _, key := range []string{"a:\xff", "a:\xff", "a:\xff", "b:1", "b:1"} {
		c.Call("RL.CHECK", key)
	}
	c.Do("XADD a * b c")

	var seen *service.NodeStatus
	f.eventually(func() bool { seen = follower.statusOf(leader, "a:*"); return seen != nil }, "the leader does not answer")
	assert.Equal(t, []service.TopKey{{Key: []byte("a:\xff"), Count: 2}}, seen.Refused)
	assert.InDelta(t, 3, seen.Counts.Refused, 0)
	assert.EqualValues(t, 3, seen.Rules["*"].Refused)
	f.eventually(func() bool { seen = leader.statusOf(follower, "*"); return seen != nil }, "the follower does not answer")
	assert.Equal(t, []string{"xadd"}, seen.UnknownCommands)

	key, err := follower.service.LookUp(0, []byte("b:1"))
	require.NoError(t, err)
	assert.False(t, key.Next.Allowed)
	assert.EqualValues(t, 1, key.Limits[0].Used)

	f.isolate(leader)
	f.eventually(func() bool { return follower.statusOf(leader, "a:*") == nil }, "a node that is cut off is still shown")
	assert.NotNil(t, follower.statusOf(follower, "a:*"))
}

func TestCrossSlotOnOneNodeIsInEveryOverview(t *testing.T) {
	f := newFixture(t, 3)
	f.settle()
	require.Contains(t, f.do(f.nodes[0].dial(), "RENAME a b"), "CROSSSLOT")
	f.eventually(func() bool {
		seen := f.nodes[1].statusOf(f.nodes[0], "*")
		return seen != nil && seen.CrossSlot
	}, "no other node is told")
}
