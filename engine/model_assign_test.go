package engine_test

import (
	"slices"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// An assignmentModel is a key's plan and overrides, whether or not they have ended.
type assignmentModel struct{ limit.Assignment }

func ended(untilMs, now int64) bool { return untilMs != limit.Never && untilMs <= now }

func (a *assignmentModel) forget(now int64) {
	if len(a.Plan) == 0 || ended(a.PlanUntilMs, now) {
		a.Plan, a.PlanUntilMs = nil, 0
	}
	a.Overrides = slices.DeleteFunc(a.Overrides, func(o limit.Override) bool { return ended(o.UntilMs, now) })
}

// end returns when the last of them ends.
func (a *assignmentModel) end(now int64) int64 {
	a.forget(now)
	ends := []int64{a.PlanUntilMs}
	for _, o := range a.Overrides {
		ends = append(ends, o.UntilMs)
	}
	if slices.Contains(ends, limit.Never) {
		return endOfTime
	}
	return slices.Max(ends)
}

// assign changes a key's plan or overrides at random.
func (w *world) assign(tx *engine.Tx, k engine.Key, a *assignmentModel) error {
	length, until := limit.Forever, int64(limit.Never)
	if w.rng.IntN(8) > 0 {
		length = w.span()
		until = w.nowMs() + length.Milliseconds()
	}
	switch w.rng.IntN(4) {
	case 0:
		a.Overrides = nil
		return tx.EndOverrides(k)
	case 1:
		a.Plan, a.PlanUntilMs = []byte(pick(w.rng, "", "free", "pro")), until
		return tx.Assign(k, string(a.Plan), length)
	}
	lim := pick(w.rng, limit.Limit{}, limit.Limit{Algorithm: limit.Lease, Max: 3, Window: w.span()}, w.request(pick(w.rng, w.limits...)).Limit)
	if lim.Calendar.Period == limit.Month {
		lim.Calendar.Day = max(lim.Calendar.Day, 1)
	}
	a.Overrides = slices.DeleteFunc(a.Overrides, func(o limit.Override) bool {
		return o.Unlimited() || countOf(o.Limit) == countOf(lim) || o.Limit.Algorithm == limit.Lease && lim.Algorithm == limit.Lease
	})
	a.Overrides = append(a.Overrides, limit.Override{Limit: lim, UntilMs: until})
	return tx.Override(k, lim, length)
}

func (w *world) requireAssignment(key string) {
	var got limit.Assignment
	want := &w.models[key].assignment
	want.forget(w.nowMs())
	err := w.Use(key, func(tx *engine.Tx, k engine.Key) error { return tx.Assignment(k, &got) })
	if err != nil || string(want.Plan) != string(got.Plan) || want.PlanUntilMs != got.PlanUntilMs || !slices.Equal(want.Overrides, got.Overrides) {
		require.NoError(w.t, err)
		require.Equal(w.t, want.Assignment, got)
	}
}
