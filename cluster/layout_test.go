package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// named reads members from their nodes' names. One in brackets has no vote.
func named(names string) (members []Member) {
	for name := range strings.FieldsSeq(names) {
		node := strings.Trim(name, "()")
		members = append(members, Member{Node: node, Voter: node == name})
	}
	return members
}

// layoutOf has the first member of each shard lead it. The nodes in up have caught
// up with every shard, except those in behind.
func layoutOf(membership []Member, up, behind []string, shards ...[]Member) layout {
	l := layout{membership: membership, nodes: make(map[string]*Report)}
	for _, node := range up {
		l.nodes[node] = &Report{Groups: make(map[int]*GroupReport)}
	}
	for i, members := range shards {
		l.shards = append(l.shards, &GroupReport{Self: members[0], Members: members})
		for _, m := range members {
			if l.up(m) && !slices.Contains(behind, m.Node) {
				l.nodes[m.Node].Groups[i] = &GroupReport{Self: m, Applied: 1}
			}
		}
	}
	return l
}

func TestPlanning(t *testing.T) {
	for name, c := range map[string]struct {
		membership, up, behind, stalled, prompt string
		shards                                  string // the plan is for the first
		action                                  action
		on                                      string
	}{
		"all is well":                          {membership: "a b c", up: "a b c", shards: "a b c"},
		"nothing moves off a node that's down": {membership: "a b c d", up: "a b d", shards: "a b c"},
		"a removed node is replaced":           {membership: "a b d", up: "a b d", shards: "a b c", action: add, on: "d"},
		"but not by one that is down":          {membership: "a b d", up: "a b", shards: "a b c"},
		"a new copy catches up first":          {membership: "a b d", up: "a b d", behind: "d", shards: "a b c (d)"},
		"a dead voter goes before the vote":    {membership: "a b d", up: "a b d", shards: "a b c (d)", action: remove, on: "c"},
		"and then the new copy gets it":        {membership: "a b d", up: "a b d", shards: "a b (d)", action: promote, on: "d"},
		"a live voter goes after the vote":     {membership: "a b d", up: "a b c d", shards: "a b c (d)", action: promote, on: "d"},
		"as it does here":                      {membership: "a b d", up: "a b c d", shards: "a b c d", action: remove, on: "c"},
		"two silent voters both stay":          {membership: "a b d", up: "a d", shards: "a b c (d)"},
		"two voters never become one":          {membership: "a b d", up: "a d", shards: "a b (d)"},
		"a new copy that dies is dropped":      {membership: "a b d", up: "a b", shards: "a b (d)", action: remove, on: "d"},
		"two copies get a third":               {membership: "a b e", up: "a b e", shards: "a b", action: add, on: "e"},
		"a new node gets its share":            {membership: "a b c d", up: "a b c d", shards: "a b c,b c a", action: add, on: "d"},
		"leaders spread":                       {membership: "a b c", up: "a b c", shards: "a b c,a b c,b a c", action: transfer, on: "c"},
		"but not to a stalled node":            {membership: "a b c", up: "a b c", stalled: "c", shards: "a b c,a b c,b a c"},
		"a stalled leader hands over":          {membership: "a b c", up: "a b c", stalled: "a b", prompt: "c", shards: "a b c", action: transfer, on: "c"},
		"to whichever peer is prompt":          {membership: "a b c", up: "a b c", stalled: "a", prompt: "c", shards: "a b c", action: transfer, on: "c"},
		"not on a machine that is busy":        {membership: "a b c", up: "a b c", stalled: "a b", shards: "a b c"},
		"nor to a node that is behind":         {membership: "a b c", up: "a b c", behind: "c", stalled: "a", prompt: "c", shards: "a b c"},
	} {
		t.Run(name, func(t *testing.T) {
			var shards [][]Member
			for members := range strings.SplitSeq(c.shards, ",") {
				shards = append(shards, named(members))
			}
			l := layoutOf(named(c.membership), strings.Fields(c.up), strings.Fields(c.behind), shards...)
			for pace, nodes := range map[Pace]string{Stalled: c.stalled, Prompt: c.prompt} {
				for node := range strings.FieldsSeq(nodes) {
					l.nodes[node].Pace = pace
				}
			}
			next := l.plan(0, shards[0][0])
			assert.Equal(t, c.action, next.action)
			assert.Equal(t, c.on, next.member.Node)
			assert.False(t, l.atRest() && next.action != wait, "a layout at rest is not planned for")
		})
	}
}

func TestBalancingMakesNoMoreTransfersThanItMust(t *testing.T) {
	for _, c := range []struct{ a, b, c, transfers, mostSteps int }{
		{22, 22, 20, 1, 1}, {23, 22, 19, 2, 1}, {22, 21, 21, 0, 0}, {64, 0, 0, 42, 6}, {32, 32, 0, 21, 3}, {1, 0, 0, 0, 0},
	} {
		shards := slices.Concat(
			slices.Repeat([][]Member{named("a b c")}, c.a), slices.Repeat([][]Member{named("b c a")}, c.b), slices.Repeat([][]Member{named("c a b")}, c.c))
		transfers := 0
		for steps := 0; ; steps++ {
			// Every leader plans from the same reports, before it hears of the others' steps.
			l := layoutOf(named("a b c"), strings.Fields("a b c"), nil, shards...)
			if l.atRest() {
				break
			}
			require.Less(t, steps, c.mostSteps, "%+v", c)
			for i, members := range shards {
				if next := l.plan(i, members[0]); next.action == transfer {
					shards[i] = append([]Member{next.member}, without(members, next.member.Node)...)
					transfers++
				}
			}
		}
		assert.Equal(t, c.transfers, transfers, "%+v", c)
	}
}

// A world is a model of one shard and the membership group. Node "a" leads both. One
// other node loses its disk, and so may each node that is started to replace it.
type world struct {
	membership, shard []Member
	sound             []string // the nodes that have their disks
	behind            []string // of those, the ones whose copy has not caught up
	unnoticed         string   // a lost node that its peers still take to be up
	victim            string   // the node that may be lost next, or "" until one is started
	lost              string   // the last one that was
	sameAddress       bool     // the victim was started at its address
	losses            int
}

func (w world) layout() layout {
	up := slices.Clone(w.sound)
	if w.unnoticed != "" {
		up = append(up, w.unnoticed)
	}
	return layoutOf(w.membership, up, w.behind, w.shard)
}

func without(members []Member, node string) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.Node == node })
}

func afterStep(members []Member, s step) []Member {
	members = without(members, s.member.Node)
	if s.action != remove {
		members = append(members, Member{Node: s.member.Node, Voter: s.action == promote})
	}
	return members
}

// repairs returns the worlds that can come next, by the event that leads to each, if no disk is lost.
func (w world) repairs() map[string]world {
	next, l := make(map[string]world), w.layout()
	event := func(name string, possible bool, change func(w *world)) {
		if after := w; possible {
			change(&after)
			next[name] = after
		}
	}
	event("notice the loss", w.unnoticed != "", func(w *world) { w.unnoticed = "" })
	event("catch up", len(w.behind) > 0, func(w *world) { w.behind = nil })
	for _, same := range []bool{false, true} {
		event(fmt.Sprint("start a node; same address: ", same), w.victim == "" && w.unnoticed == "", func(w *world) {
			w.victim, w.sameAddress = fmt.Sprint("new", w.losses), same
			w.sound = append(slices.Clip(w.sound), w.victim)
		})
	}

	// These follow changeMembership.
	joining := w.victim != "" && !hasNode(w.membership, w.victim)
	displaces := joining && w.sameAddress && hasNode(w.membership, w.lost)
	event("displace the old node", displaces, func(w *world) { w.membership = without(w.membership, w.lost) })
	event("admit the new node", joining && !displaces, func(w *world) {
		w.membership = append(slices.Clip(w.membership), Member{Node: w.victim, Voter: l.mayAddVoter(w.membership)})
	})
	for _, m := range w.membership {
		removable := !slices.Contains(w.sound, m.Node) && len(w.membership) > Copies && l.mayRemove(w.membership, m)
		event("cluster remove "+m.Node, removable, func(w *world) { w.membership = without(w.membership, m.Node) })
	}

	inMembership, inShard := l.planMembership(), l.plan(0, w.shard[0])
	event(fmt.Sprint("membership step ", inMembership), inMembership.action != wait, func(w *world) { w.membership = afterStep(w.membership, inMembership) })
	event(fmt.Sprint("shard step ", inShard), inShard.action != wait, func(w *world) {
		w.shard = afterStep(w.shard, inShard)
		if inShard.action == add {
			w.behind = []string{inShard.member.Node}
		}
	})
	return next
}

func (w world) afterLoss() world {
	w.sound = slices.DeleteFunc(slices.Clone(w.sound), func(node string) bool { return node == w.victim })
	w.lost, w.unnoticed, w.victim, w.losses = w.victim, w.victim, "", w.losses+1
	return w
}

func (w world) soundVoters(members []Member) int {
	return layoutOf(nil, w.sound, nil).countUp(votersOf(members))
}

func TestNoOrderOfLosingAndReplacingADiskLosesAQuorum(t *testing.T) {
	const mostLosses, mostEvents = 3, 100
	seen := make(map[string]bool)
	var explore func(w world, path []string)
	explore = func(w world, path []string) {
		key := fmt.Sprint(w)
		if done, ok := seen[key]; ok {
			require.True(t, done, "repairs go round in a circle: %q", path)
			return
		}
		seen[key] = false
		require.Less(t, len(path), mostEvents)
		for _, group := range [][]Member{w.membership, w.shard} {
			require.GreaterOrEqual(t, w.soundVoters(group), quorum(len(votersOf(group))), "%v after %q", group, path)
		}
		next := w.repairs()
		if len(next) == 0 {
			require.Len(t, w.shard, Copies, "after %q", path)
			require.Equal(t, Copies, w.soundVoters(w.shard), "after %q", path)
			require.Equal(t, len(w.membership), w.soundVoters(w.membership), "after %q", path)
		}
		if w.victim != "" && w.losses < mostLosses {
			next["lose the disk of "+w.victim] = w.afterLoss()
		}
		for _, event := range slices.Sorted(maps.Keys(next)) {
			explore(next[event], append(slices.Clip(path), event))
		}
		seen[key] = true
	}
	for _, nodes := range []string{"a b c", "a b c d", "a b c d e"} {
		explore(world{membership: named(nodes), shard: named("a b c"), sound: strings.Fields(nodes), victim: "c"}, nil)
	}
	assert.Greater(t, len(seen), 1000)
}
