package engine

import (
	"time"

	"rlserver/engine/limit"
)

// Assignment sets a to the plan and overrides in force on k, reusing its slices.
// It does not decode the key's counts, so it is cheap enough to precede every decision.
func (tx *Tx) Assignment(k Key, a *limit.Assignment) error {
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return err
	}
	if v := s.value(); v.object != nil {
		v.object.(*limit.Set).Assignment(tx.now, tx.skewMs, a)
	} else {
		limit.ReadAssignment(v.bytes, tx.now, tx.skewMs, a)
	}
	return nil
}

// Assign puts k on a plan for a length of time, or limit.Forever. The empty plan
// takes it off. The arguments must pass [limit.ValidateAssign].
func (tx *Tx) Assign(k Key, plan string, length time.Duration) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		limits.Assign(plan, length, tx.now)
		return true, nil
	})
}

// Override gives k a limit for a length of time, or limit.Forever. The zero Limit
// lifts all its limits. The arguments must pass [limit.ValidateOverride].
func (tx *Tx) Override(k Key, l limit.Limit, length time.Duration) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		err := limits.Override(l, length, tx.now)
		return err == nil, err
	})
}

// EndOverrides ends every override on k.
func (tx *Tx) EndOverrides(k Key) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		limits.EndOverrides(tx.now)
		return true, nil
	})
}
