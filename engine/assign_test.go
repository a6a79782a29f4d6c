package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

func TestAnOverrideReplacesTheLimitOnItsCountOrAddsOne(t *testing.T) {
	monthly := limit.Limit{Algorithm: limit.Fixed, Max: 10, Calendar: limit.Calendar{Period: limit.Month}, Keep: time.Hour}
	raised, tokens, burst := monthly, monthly, per(kinds["bucket"], 1, time.Second)
	raised.Max, raised.Keep, tokens.Unit = 20, 0, "tokens"

	a := limit.Assignment{Overrides: []limit.Override{{Limit: tokens}, {Limit: raised}}}
	raised.Keep = monthly.Keep
	assert.Equal(t, []limit.Limit{burst, raised, tokens}, a.Apply(nil, []limit.Limit{burst, monthly}))
	a.Overrides = append(a.Overrides, limit.Override{})
	assert.Empty(t, a.Apply(nil, []limit.Limit{burst, monthly}))
}

func TestAKeyHoldsABoundedNumberOfOverrides(t *testing.T) {
	f := newFixture(t)
	override := func(seconds int) error {
		return f.Use("a", func(tx *engine.Tx, k engine.Key) error {
			return tx.Override(k, per(kinds["fixed"], 1, time.Duration(seconds)*time.Second), time.Hour)
		})
	}
	for i := range limit.MaxPerKey {
		require.NoError(t, override(1+i))
	}
	require.ErrorIs(t, override(99), limit.ErrTooManyOverrides)
	require.NoError(t, override(1))
}

func TestTheNumbersOfUnitsAreReused(t *testing.T) {
	f, lim := newFixture(t), per(kinds["fixed"], 1, time.Second)
	for i := range 600 {
		lim.Unit = fmt.Sprint("u", i)
		require.True(t, f.charge("a", lim).Allowed)
		require.False(t, f.charge("a", lim).Allowed)
		f.advanceMs(300)
	}
	assert.Len(t, f.report().Limits, 3)
}

func TestADecisionOnAnAssignedKeyAllocatesNothing(t *testing.T) {
	f, k := newFixture(t), engine.KeyOf([]byte("a"))
	tx := f.NewTx()
	r := limit.Request{Limit: limit.Limit{Algorithm: limit.Fixed, Max: 1000, Window: time.Hour, Keep: time.Hour, Unit: "tokens"}, Cost: 1}
	var a limit.Assignment
	var d limit.Decision
	tx.Run(k.Lock(), f.Now(), func() {
		require.NoError(t, tx.Assign(k, "pro", limit.Forever))
		assert.Zero(t, int(testing.AllocsPerRun(100, func() { _, _ = tx.Assignment(k, &a), tx.Decide(k, &r, &d) })))
	})
	assert.Equal(t, "pro 899", fmt.Sprintf("%s %d", a.Plan, d.Remaining))
}

func TestOptionsThatMakeNoSenseAreErrors(t *testing.T) {
	f, fixed := newFixture(t), per(kinds["fixed"], 1, time.Second)
	with := func(change func(*limit.Request)) limit.Request {
		r := limit.Request{Limit: fixed, Cost: 1}
		change(&r)
		return r
	}
	for want, r := range map[string]limit.Request{
		"invalid unit":        with(func(r *limit.Request) { r.Unit = "Tokens" }),
		"at most 1000 totals": with(func(r *limit.Request) { r.Keep = time.Hour }),
		"has a total to keep": with(func(r *limit.Request) { r.Algorithm, r.Keep = limit.Sliding, time.Second }),
		"the call needs one":  with(func(r *limit.Request) { r.Algorithm = limit.Lease }),
		"only one of them":    with(func(r *limit.Request) { r.Force, r.Delay = true, time.Second }),
		"invalid least delay": with(func(r *limit.Request) { r.MinDelay = time.Second }),
		"also have a cost":    with(func(r *limit.Request) { r.Deferred = true }),
		"day of the week":     with(func(r *limit.Request) { r.Window, r.Calendar = 0, limit.Calendar{Period: limit.Week, Day: 8} }),
		"10^18": {
			Limit: per(kinds["bucket"], limit.MaxAmount, time.Millisecond), Cost: 1, Delay: limit.MaxWindow, MinDelay: limit.MaxWindow,
		},
	} {
		_, err := f.Ask("a", r)
		assert.ErrorContains(t, err, want)
	}
	assert.Zero(t, f.stats().Keys())
}
