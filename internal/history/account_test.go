package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

type step struct {
	Call
	Outcome
}

// check has the steps happen one after another, under a rule whose limit is 2.
func check(steps ...step) error {
	var a Account
	for i, s := range steps {
		if s.RuleLimits == [2]int{} {
			s.RuleLimits = [2]int{2, 2}
		}
		at := origin.Add(time.Duration(i) * time.Second)
		a.AddBetween("test", at, at.Add(time.Millisecond), s.Call, s.Outcome)
	}
	return a.Check()
}

var (
	spendOne = Call{Action: Decide, N: 1}
	reserve  = Call{Action: Decide, N: 2, Token: 1}
	done     = Outcome{OK: true}
	unknown  = step{spendOne, Outcome{Uncertain: true}}
)

func allowed(limit, remaining int) Outcome {
	return Outcome{OK: true, Limit: limit, Remaining: remaining}
}

func TestEveryWrongVerdictInAHistoryIsCaught(t *testing.T) {
	steps := []step{
		{reserve, allowed(2, 0)},
		{reserve, allowed(2, 0)},
		{spendOne, Outcome{Limit: 2}},
		{Call{Action: Settle, Token: 1, N: 1}, done},
		{spendOne, allowed(2, 0)},
		{Call{Action: Assign, N: 4}, done},
		{spendOne, allowed(4, 1)},
		{Call{Action: Decide, N: 1, OwnLimit: 3}, Outcome{Limit: 3}},
		{Call{Action: Override, N: 9}, done},
		{Call{Action: Ban}, done},
		{Call{Action: Decide, N: 1, Force: true}, Outcome{Limit: 9}},
		{Call{Action: Unban}, done},
		{spendOne, allowed(9, 4)},
		{Call{Action: Acquire, N: 0}, allowed(Leases, 2)},
		{Call{Action: Acquire, N: 1}, allowed(Leases, 1)},
		{Call{Action: Acquire, N: 2}, allowed(Leases, 0)},
		{Call{Action: Acquire, N: 3}, Outcome{Limit: Leases}},
		{Call{Action: Release, N: 3}, Outcome{}},
		{Call{Action: Queue}, done},
		{Call{Action: Queue}, Outcome{OK: true, Place: 1}},
	}
	assert.NoError(t, check(steps...))
	for i := range steps {
		steps[i].OK = !steps[i].OK
		assert.Error(t, check(steps...), "%+v", steps[i])
		steps[i].OK = !steps[i].OK
	}
}

func TestAnUncertainCallExcusesOneChargeAndNoMore(t *testing.T) {
	first, last, refused := step{spendOne, allowed(2, 1)}, step{spendOne, allowed(2, 0)}, step{spendOne, Outcome{Limit: 2}}
	assert.NoError(t, check(unknown, first, last, refused), "it never ran")
	assert.NoError(t, check(unknown, last, refused), "it ran")
	assert.NoError(t, check(unknown, first, refused), "it ran late")
	assert.Error(t, check(unknown, refused), "a wrong refusal")
	assert.Error(t, check(first, refused, unknown), "a refusal before it was sent")
	assert.Error(t, check(unknown, first, last, last), "a wrong admission")
	assert.Error(t, check(first, unknown, first), "a lost charge")
}

func TestAnOldLimitIsExcusedOnlyWhileTheRuleChanges(t *testing.T) {
	assert.NoError(t, check(step{Call{Action: Decide, N: 1, RuleLimits: [2]int{2, 3}}, allowed(2, 1)}))
	assert.Error(t, check(step{Call{Action: Decide, N: 1, RuleLimits: [2]int{3, 3}}, allowed(2, 1)}))
}
