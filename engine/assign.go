package engine

import (
	"errors"
	"time"

	"rlserver/engine/limit"
)

// Assignment sets a to the plan and overrides in force on k, reusing its slices.
// It does not decode the key's counts, so it is cheap enough to precede every decision.
func (tx *Tx) Assignment(k Key, a *limit.Assignment) error {
	a.Plan, a.Overrides = a.Plan[:0], a.Overrides[:0]
	_, err := tx.findTyped(k, RateLimit)
	return err
}

// Assign puts k on a plan for a length of time, or limit.Forever. The empty plan
// takes it off. The arguments must pass [limit.ValidateAssign].
func (tx *Tx) Assign(k Key, plan string, length time.Duration) error { return errors.ErrUnsupported }

// Override gives k a limit for a length of time, or limit.Forever. The zero Limit
// lifts all its limits. The arguments must pass [limit.ValidateOverride].
func (tx *Tx) Override(k Key, l limit.Limit, length time.Duration) error {
	return errors.ErrUnsupported
}

// EndOverrides ends every override on k.
func (tx *Tx) EndOverrides(k Key) error { return errors.ErrUnsupported }

// Reset forgets the counts, tokens, leases, lockouts and ban on k, and reports
// whether it had any. Its plan, overrides and closed totals stay.
func (tx *Tx) Reset(k Key) (had bool, err error) { return false, errors.ErrUnsupported }

// Unban lifts the ban and the lockouts on k, and reports whether it had any.
func (tx *Tx) Unban(k Key) (had bool, err error) { return false, errors.ErrUnsupported }

// Finish settles a valid token on k, in each unit that costs names, and releases
// the lease that it holds. It reports whether k knew the token.
func (tx *Tx) Finish(k Key, token string, costs []limit.Cost) (known bool, err error) {
	return false, errors.ErrUnsupported
}

// Used returns how much counts on k against a limit. It may be more than the limit allows.
func (tx *Tx) Used(k Key, l *limit.Limit) (used int64, err error) { return 0, errors.ErrUnsupported }

// Reserve is DecideAll for a call that also has keys in another engine, which may
// yet refuse it. It sets a receipt for each part, for TakeBack.
func (tx *Tx) Reserve(parts []Part, receipts []limit.Receipt, verdict *limit.Decision) error {
	return errors.ErrUnsupported
}

// TakeBack undoes the charge that Reserve made on k under a limit, within
// [limit.ReceiptLife]. A lockout that the charge has caused meanwhile ends too.
func (tx *Tx) TakeBack(k Key, l *limit.Limit, receipt limit.Receipt) error {
	return errors.ErrUnsupported
}
