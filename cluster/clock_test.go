package cluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
)

const fortyDays = 40 * 24 * time.Hour

func (f *fixture) letPass(d time.Duration) {
	for _, n := range f.nodes {
		n.clock.Advance(d)
	}
}

// spend uses up a month's quota and sets a week's ban, and waits until every node has both.
func (f *fixture) spend() {
	f.settle()
	c := f.leader().dial()
	require.Contains(f.t, f.do(c, "RL.FIXED quota 1 month"), "[1 1 0 0 ")
	require.NotRegexp(f.t, "^-", f.do(c, "RL.BAN banned 7d"))
	for _, n := range f.nodes {
		f.eventually(func() bool { return n.Shards()[0].Engine().NewTx().Stats().Keys() == 2 }, "a node lacks the keys")
	}
}

func (f *fixture) assertStillSpent(after time.Duration) {
	f.t.Helper()
	c := f.leader().dial()
	for key, length := range map[string]time.Duration{"quota": 31 * 24 * time.Hour, "banned": 7 * 24 * time.Hour} {
		assert.Contains(f.t, f.do(c, "RL.FIXED "+key+" 1 month"), fmt.Sprintf("[0 1 0 %d ", (length-after).Milliseconds()), key)
	}
}

func TestAFollowersBriefClockStepChangesNothingWhenItLeadsLater(t *testing.T) {
	f := newFixture(t, 1)
	f.spend()
	first := f.leader()
	for _, step := range []time.Duration{fortyDays, -fortyDays} {
		for _, n := range f.nodes {
			if n != first {
				n.clock.StepWall(step)
			}
		}
		f.letPass(200 * time.Millisecond)
		time.Sleep(300 * time.Millisecond) // for rounds of the sweeper
	}
	f.letPass(48 * time.Hour)
	first.kill()
	f.assertStillSpent(48*time.Hour + 400*time.Millisecond)
}

func TestANewLeadersWrongClockIsDoubted(t *testing.T) {
	for _, step := range []time.Duration{-time.Hour, 3 * time.Second, fortyDays} {
		t.Run(step.String(), func(t *testing.T) {
			f := newFixture(t, 1)
			f.spend()
			f.leader().kill()
			for _, n := range f.running() {
				n.clock.StepWall(step)
			}
			f.assertStillSpent(0)
			assert.Contains(t, f.leader().dial().Do("INFO server"), fmt.Sprint("clock_doubt_ms:", step.Milliseconds()))

			f.letPass(engine.DoubtFor - time.Second)
			f.assertStillSpent(engine.DoubtFor - time.Second)
		})
	}
}

func TestARestartOfEveryNodeWithWrongClocksChangesNoCount(t *testing.T) {
	f := newFixture(t, 1)
	f.spend()
	for _, n := range f.nodes {
		n.kill()
	}
	for _, n := range f.nodes {
		n.clock = n.clock.Rebooted()
		n.clock.StepWall(fortyDays)
		n.start()
	}
	f.assertStillSpent(0)
	for _, n := range f.nodes {
		n.clock.StepWall(-fortyDays)
	}
	f.letPass(time.Hour)
	f.assertStillSpent(time.Hour)
}

func TestAnIdleLeaderWritesItsTimeForANodeThatIsBack(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	leader, back := f.leader(), f.follower()
	applied := func() uint64 { return leader.View().Shards[0].Copies[0].Applied }
	f.eventually(func() bool { // the founders were new once too
		before := applied()
		time.Sleep(1200 * time.Millisecond)
		return applied() == before
	}, "an idle leader goes on writing")

	back.kill()
	f.eventually(func() bool { return slices.ContainsFunc(leader.View().Shards[0].Copies, isDown) }, "the leader does not notice")
	before := applied()
	back.start()
	f.eventually(func() bool { return applied() >= before+2 }, "two stamps a second apart tell a follower the time")
}

func isDown(c slotmap.CopyView) bool { return !c.Up }
