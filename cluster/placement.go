package cluster

import (
	"sync"
	"time"
)

// Each leader moves its own group, a step at a time, by what it hears from the other
// nodes. A new copy is added with no vote, and gets one when it has caught up. The
// copy that it replaces is removed after that if it is up, and just before if it is
// down: see layout.mayAddVoter.

// reconcile takes a leader's next step, if there is one.
func (r *replica) reconcile() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.publish(); err != nil {
		return err
	}
	if r.node.leaving.Load() {
		r.requestTransfer(r.successor())
		return nil
	}
	switch next := r.nextStep(); next.action {
	case add:
		r.node.config.Logger.Info("copying a shard", "shard", r.number, "to", next.member.Addr)
		m := r.newMember(next.member)
		return r.raft.AddNonvoter(m.id(), m.address(), 0, callTimeout).Error()
	case promote:
		return r.raft.AddVoter(next.member.id(), next.member.address(), 0, callTimeout).Error()
	case remove:
		if !next.member.is(r.self) {
			return r.raft.RemoveServer(next.member.id(), 0, callTimeout).Error()
		}
		r.requestTransfer(r.successor())
	case transfer:
		if r.node.pace.load() == Stalled && r.mayTransfer() {
			r.node.config.Logger.Warn("handing over a shard, as this process is hardly being run", "shard", r.number, "to", next.member.Addr)
		}
		r.requestTransfer(&next.member)
	default:
	}
	return nil
}

// nextStep plans from a fresh layout, since one from before this leader's last step would repeat it.
func (r *replica) nextStep() step {
	switch published := r.published.Load(); {
	case published == nil:
	case r.shard == nil:
		if len(votersOf(published.Members)) < len(published.Members) {
			l := r.node.layout()
			l.membership = published.Members
			return l.planMembership()
		}
	case !r.node.rest.check(r.node):
		if l := r.node.layout(); l.membership != nil {
			return l.plan(r.number, r.self)
		}
	}
	return step{}
}

// A restCache holds layout.atRest, so that a node works it out once for all the shards that it leads.
type restCache struct {
	mu     sync.Mutex
	atRest bool
	until  time.Time
}

func (c *restCache) check(n *Node) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); now.After(c.until) {
		c.atRest, c.until = n.layout().atRest(), now.Add(2*tick)
	}
	return c.atRest
}

// publish puts the group's members in the node's report. They are all committed: a leader
// waits for each change of its own, and a barrier commits those of earlier leaders.
func (r *replica) publish() error {
	term, last := r.raft.CurrentTerm(), r.published.Load()
	if last == nil || last.At.Term != term {
		r.published.Store(nil)
		if err := r.barrier(); err != nil {
			return err
		}
		r.recentLoaded = nil
	}
	const ticksDue = int(silentAfter / tick)
	r.recentLoaded = append(r.recentLoaded[max(0, len(r.recentLoaded)-ticksDue):], r.loaded())
	report := GroupReport{Self: r.self, At: Stamp{term, r.raft.LastIndex()}, Members: r.members(), Applied: r.raft.AppliedIndex(), Due: r.recentLoaded[0]}
	if r.leadsIn(term) {
		r.published.Store(&report)
	}
	return nil
}

// newMember gives a node a stamp that is later than any report that lacks it.
func (r *replica) newMember(node Member) Member {
	return Member{Node: node.Node, Addr: node.Addr, Since: Stamp{r.published.Load().At.Term, r.raft.LastIndex() + 1}}
}

// admit adds a node to the membership group: with a vote, if that is safe now.
func (r *replica) admit(node Member) error {
	addServer := r.raft.AddNonvoter
	if r.node.layout().mayAddVoter(r.members()) {
		addServer = r.raft.AddVoter
	}
	m := r.newMember(node)
	return addServer(m.id(), m.address(), 0, callTimeout).Error()
}

// successor returns the member that should lead if this one is not to, or nil.
func (r *replica) successor() *Member {
	return r.node.layout().transferTarget(r.number, r.members(), r.self)
}

// mayTransfer is false just after a transfer has failed. Its target may have gone
// silent, and Raft takes no entries during an attempt.
func (r *replica) mayTransfer() bool {
	failed := r.transferFailed.Load()
	return failed == nil || time.Since(*failed) >= 2*silentAfter
}

// requestTransfer has a shard's commit loop make the transfer, between two commits.
func (r *replica) requestTransfer(target *Member) {
	switch {
	case target == nil || !r.mayTransfer():
	case r.shard == nil:
		r.transfer(*target)
	default:
		select {
		case r.transferTo <- *target:
		case <-time.After(tick): // the loop is busy or has not started, and will be asked again
		}
	}
}

func (r *replica) transfer(target Member) {
	if err := r.raft.LeadershipTransferToServer(target.id(), target.address()).Error(); err != nil && r.leads() {
		r.transferFailed.Store(new(time.Now()))
		r.node.config.Logger.Warn("cannot hand over the lead", "group", r.String(), "to", target.Addr, "error", err)
	}
}
