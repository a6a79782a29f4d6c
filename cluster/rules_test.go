package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/rules"
)

func (n *node) rulesPath() string {
	return filepath.Join(filepath.Dir(n.dir), filepath.Base(n.dir)+".toml")
}

func (n *node) writeRules(limit int) {
	require.NoError(n.f.t, os.WriteFile(n.rulesPath(), fmt.Appendf(nil, "[rules]\n'*' = 'sliding %d 1h'\n", limit), 0o600))
}

func (n *node) openRules(limit int) {
	n.writeRules(limit)
	var err error
	n.rules, err = rules.Open(n.rulesPath())
	require.NoError(n.f.t, err)
	go n.rules.Watch(n.f.t.Context(), nil, n.logger())
}

// awaitRules waits for every node to list a limit, and to enforce it on keys of every shard.
func (f *fixture) awaitRules(limit func() int) {
	f.t.Helper()
	var clients []func(string) string
	for _, n := range f.running() {
		c := n.dial()
		clients = append(clients, func(line string) string { return f.do(c, line) })
	}
	f.eventually(func() bool {
		want := limit()
		for _, do := range clients {
			if !strings.Contains(do("RL.RULES"), fmt.Sprintf("sliding %d 1h", want)) {
				return false
			}
			for _, key := range []string{"a", "b", "c"} { // one in each third of the slots
				if !strings.HasPrefix(do("RL.CHECK "+key+" PEEK"), fmt.Sprintf("[1 %d ", want)) {
					return false
				}
			}
		}
		return true
	}, "the nodes do not agree on the rules")
}

func TestNodesWithDifferentRulesFilesAgreeAndSaySo(t *testing.T) {
	f := newFixture(t, 3, func(i int, n *node) { n.openRules(10 + i) })
	f.settle()
	f.awaitRules(func() int { return 10 + slices.Index(f.nodes, f.leader()) })
	for _, n := range f.nodes {
		assert.Contains(t, n.dial().Do("INFO"), "rules_files_differ:1")
		assert.Len(t, new(n.View()).WithOtherRules(), 2)
	}

	for _, n := range f.nodes {
		n.writeRules(500)
	}
	f.awaitRules(func() int { return 500 })
	for _, n := range f.nodes {
		f.eventually(func() bool { return new(n.View()).WithOtherRules() == nil }, "a difference is still reported")
	}
}

func TestALeaderWithNoRulesFileEnforcesAnothers(t *testing.T) {
	f := newFixture(t, 1, func(i int, n *node) {
		if i == 1 {
			n.openRules(7)
		}
	})
	f.makeLeader(f.nodes[0])
	f.awaitRules(func() int { return 7 })
	f.nodes[1].writeRules(80)
	f.awaitRules(func() int { return 80 })

	f.nodes[1].stop()
	f.awaitRules(func() int { return 80 })
}
