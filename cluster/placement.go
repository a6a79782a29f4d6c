package cluster

import (
	"time"
)

// Each leader moves its own group, a step at a time, by what it hears of the
// others. A new copy is added with no vote, gets one when it has caught up, and
// only then is an old one removed. So there are always three that are whole.

// govern takes a leader's next step, if there is one.
func (r *replica) govern() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.publish(); err != nil {
		return err
	}
	if r.node.leaving.Load() {
		r.yieldTo(r.successor())
		return nil
	}
	layout := r.node.layout()
	if r.shard == nil || layout.roster == nil {
		return nil
	}
	switch next := layout.plan(r.number, r.self); next.action {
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
		r.yieldTo(r.successor())
	case yield:
		r.yieldTo(&next.member)
	default:
	}
	return nil
}

// publish tells peers of the members. Those that it names are committed: a leader
// waits for each change of its own, and a barrier commits those of its forerunners.
func (r *replica) publish() error {
	term, last := r.raft.CurrentTerm(), r.published.Load()
	if last == nil || last.At.Term != term {
		r.published.Store(nil)
		if err := r.barrier(); err != nil {
			return err
		}
		r.lately = nil
	}
	const ticksDue = int(silentAfter / tick)
	r.lately = append(r.lately[max(0, len(r.lately)-ticksDue):], r.loaded())
	report := GroupReport{Self: r.self, At: Stamp{term, r.raft.LastIndex()}, Members: r.members(), Applied: r.raft.AppliedIndex(), Due: r.lately[0]}
	if r.leadsIn(term) {
		r.published.Store(&report)
	}
	return nil
}

// newMember stamps a node later than any report that lacks it.
func (r *replica) newMember(node Member) Member {
	return Member{Node: node.Node, Addr: node.Addr, Since: Stamp{r.published.Load().At.Term, r.raft.LastIndex() + 1}}
}

// successor returns the member that should lead if this one is not to, or nil.
func (r *replica) successor() *Member {
	return r.node.layout().heir(r.number, r.members(), r.self)
}

// mayTransfer is false just after a failure: the heir may have gone silent, and no
// entry is taken during a try.
func (r *replica) mayTransfer() bool {
	failed := r.yieldFailed.Load()
	return failed == nil || time.Since(*failed) >= 2*silentAfter
}

func (r *replica) yieldTo(m *Member) {
	switch {
	case m == nil || !r.mayTransfer():
	case r.shard == nil:
		r.transfer(*m)
	default:
		select {
		case r.handOver <- *m:
		case <-time.After(tick): // it is not leading yet, and will be asked again
		}
	}
}

func (r *replica) transfer(heir Member) {
	if err := r.raft.LeadershipTransferToServer(heir.id(), heir.address()).Error(); err != nil && r.leads() {
		r.yieldFailed.Store(new(time.Now()))
		r.node.config.Logger.Warn("cannot hand over the lead", "group", r.String(), "to", heir.Addr, "error", err)
	}
}
