package cluster

import (
	"cmp"
	"slices"
)

// A layout is what a node has heard of who holds what. Planning is a pure function of it.
type layout struct {
	membership []Member           // nil if the membership group has no leader
	shards     []*GroupReport     // from their leaders; nil where there is none
	nodes      map[string]*Report // those that are up, by ID
}

type action int

const (
	wait    action = iota
	add            // with no vote
	promote        // give a vote
	remove
	transfer // leadership
)

type step struct {
	action action
	member Member
}

// plan returns the next step for a shard, whose leader is self.
func (l layout) plan(shard int, self Member) step {
	if l.shards[shard] == nil || !l.shards[shard].Self.is(self) {
		return step{}
	}
	members := l.shards[shard].Members
	if target := l.transferTarget(shard, members, self); target != nil && l.pace(self) == Stalled && l.pace(*target) == Prompt {
		return step{transfer, *target}
	}
	if i := slices.IndexFunc(members, func(m Member) bool { return !m.Voter }); i >= 0 {
		return l.planForNonvoter(shard, members, members[i])
	}

	worst, spare := slices.MaxFunc(members, l.byFitness), l.spare(members)
	switch {
	case len(members) > Copies:
		return step{remove, worst}
	case spare != nil && (len(members) < Copies || !hasNode(l.membership, worst.Node)), l.nextToEvenOut() == shard:
		return step{add, *spare}
	}
	if target, found := l.balancingTransfers()[shard]; found && l.caughtUp(shard, target) {
		return step{transfer, target}
	}
	return step{}
}

func (l layout) planForNonvoter(shard int, members []Member, nonvoter Member) step {
	switch {
	case !hasNode(l.membership, nonvoter.Node) || !l.up(nonvoter):
		return step{remove, nonvoter}
	case !l.caughtUp(shard, nonvoter):
		return step{}
	case l.mayAddVoter(members):
		return step{promote, nonvoter}
	}
	// A voter is down. It goes first, provided that the others are a quorum without it.
	voters := votersOf(members)
	down := slices.DeleteFunc(slices.Clone(voters), l.up)
	if len(voters) >= Copies && len(down) == 1 {
		return step{remove, down[0]}
	}
	return step{}
}

// planMembership returns the next step for the membership group. A node that joined while
// another was down has no vote, until that one is back or has been removed.
func (l layout) planMembership() step {
	for _, m := range l.membership {
		if !m.Voter && l.up(m) && l.mayAddVoter(l.membership) {
			return step{promote, m}
		}
	}
	return step{}
}

// mayAddVoter reports whether the voters that are up would be a quorum by themselves
// if there were one more. Otherwise the group would depend on the new voter, and if
// that lost its disk, could never again commit the change that replaces it.
func (l layout) mayAddVoter(members []Member) bool {
	voters := votersOf(members)
	return l.countUp(voters) >= quorum(len(voters)+1)
}

// mayRemove reports whether the voters that are up would still be a quorum without one member.
func (l layout) mayRemove(members []Member, gone Member) bool {
	voters := slices.DeleteFunc(votersOf(members), gone.is)
	return l.countUp(voters) >= quorum(len(voters))
}

func quorum(voters int) int { return voters/2 + 1 }

func votersOf(members []Member) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.Voter })
}

func (l layout) countUp(members []Member) (n int) {
	for _, m := range members {
		if l.up(m) {
			n++
		}
	}
	return n
}

// byFitness puts last the member that should be removed first.
func (l layout) byFitness(a, b Member) int {
	unfit := func(m Member) int {
		switch {
		case !hasNode(l.membership, m.Node):
			return 2
		case !l.up(m):
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(unfit(a), unfit(b)), cmp.Compare(l.holds(a), l.holds(b)), b.Since.compare(a.Since))
}

// spare returns the node with the fewest copies that could join some members, or nil.
func (l layout) spare(members []Member) (best *Member) {
	for i, node := range l.membership {
		if l.available(node) && !hasNode(members, node.Node) && (best == nil || l.holds(node) < l.holds(*best)) {
			best = &l.membership[i]
		}
	}
	return best
}

// transferTarget returns the voter that is best placed to take over from self, or nil:
// one that is not stalled, and then the one that leads the fewest shards. If self is
// stalled, a prompt one comes first.
func (l layout) transferTarget(group int, members []Member, self Member) (best *Member) {
	cost := func(m Member) int {
		switch {
		case l.pace(m) == Stalled:
			return 2*MaxShards + l.leads(m)
		case l.pace(m) == Middling && l.pace(self) == Stalled:
			return MaxShards + l.leads(m)
		}
		return l.leads(m)
	}
	for i, m := range members {
		if l.inLine(m, self) && l.caughtUp(group, m) && (best == nil || cost(m) < cost(*best)) {
			best = &members[i]
		}
	}
	return best
}

// inLine reports whether a member could take over from the leader, once it has caught up.
func (l layout) inLine(m, leader Member) bool { return m.Voter && !m.is(leader) && l.available(m) }

func (l layout) up(m Member) bool { return l.nodes[m.Node] != nil }

func (l layout) available(m Member) bool { return l.up(m) && !l.nodes[m.Node].Leaving }

// pace and caughtUp are for a member that is up.
func (l layout) pace(m Member) Pace { return l.nodes[m.Node].Pace }

func (l layout) caughtUp(group int, m Member) bool {
	theirs := l.nodes[m.Node].Groups[group]
	if theirs == nil || !theirs.Self.is(m) || theirs.Applied < max(1, m.Since.Index) {
		return false
	}
	return group == membershipGroup || l.shards[group] == nil || theirs.Loaded >= l.shards[group].Due
}

// behind reports whether a node that is up holds a copy that is not known to have caught up.
func (l layout) behind(node string) bool {
	for shard, report := range l.shards {
		if report == nil || slices.ContainsFunc(report.Members, func(m Member) bool { return m.Node == node && !l.caughtUp(shard, m) }) {
			return true
		}
	}
	return false
}

// settled reports whether every shard has a leader, and three copies that are up and stay.
func (l layout) settled() bool {
	return !slices.ContainsFunc(l.shards, func(report *GroupReport) bool {
		return report == nil || len(report.Members) != Copies || slices.ContainsFunc(report.Members, func(m Member) bool {
			return !m.Voter || !hasNode(l.membership, m.Node) || !l.available(m)
		})
	})
}

// atRest reports whether no shard has a step to take. It is far cheaper than planning for each.
func (l layout) atRest() bool {
	stalled := func(m Member) bool { return l.up(m) && l.pace(m) == Stalled }
	return l.membership != nil && l.settled() && l.nextToEvenOut() < 0 &&
		len(l.balancingTransfers()) == 0 && !slices.ContainsFunc(l.membership, stalled)
}

// balancingTransfers returns the next few transfers of leadership that even out the nodes, by shard.
//
// Every node works out the same sequence for the whole cluster. If each leader
// looked only at its own load, two could both fill the one place that a third node has left.
func (l layout) balancingTransfers() map[int]Member {
	const mostAtOnce = 8 // a shard takes no commands during its transfer
	if !l.settled() {
		return nil
	}
	leads := make(map[string]int)
	for _, report := range l.shards {
		leads[report.Self.Node]++
	}
	transfers := make(map[int]Member)
	for len(transfers) < mostAtOnce {
		next, target, widestGap := -1, Member{}, 1
		for shard, report := range l.shards {
			if _, taken := transfers[shard]; taken {
				continue
			}
			for _, m := range report.Members {
				if gap := leads[report.Self.Node] - leads[m.Node]; gap > widestGap && (l.pace(m) != Stalled || l.pace(report.Self) == Stalled) {
					next, target, widestGap = shard, m, gap
				}
			}
		}
		if next < 0 {
			break
		}
		transfers[next] = target
		leads[l.shards[next].Self.Node]--
		leads[target.Node]++
	}
	return transfers
}

// nextToEvenOut returns the one shard that should move for the sake of balance, or -1.
func (l layout) nextToEvenOut() int {
	if !l.settled() {
		return -1
	}
	return slices.IndexFunc(l.shards, func(report *GroupReport) bool {
		spare := l.spare(report.Members)
		return spare != nil && l.holds(slices.MaxFunc(report.Members, l.byFitness)) >= l.holds(*spare)+2
	})
}

// holds and leads count a node's shards.
func (l layout) holds(m Member) int {
	return l.count(func(report *GroupReport) bool { return hasNode(report.Members, m.Node) })
}

func (l layout) leads(m Member) int {
	return l.count(func(report *GroupReport) bool { return report.Self.Node == m.Node })
}

func (l layout) count(matches func(*GroupReport) bool) (n int) {
	for _, report := range l.shards {
		if report != nil && matches(report) {
			n++
		}
	}
	return n
}
