package engine

import (
	"time"

	"rlserver/engine/limit"
)

// These are the operations on a RateLimit key other than deciding on a limit.

// Acquire answers a valid claim on k, in d, and gives the lease if it is allowed.
func (tx *Tx) Acquire(k Key, c *limit.Claim, d *limit.Decision) error {
	err := tx.withLimits(k, func(limits *limit.Set) (bool, error) { return limits.Acquire(c, tx.now, d), nil })
	if err == nil {
		d.ToWallClock(tx.skewMs)
		tx.tally(k, limit.Lease, d)
	}
	return err
}

// Release ends a holder's lease on k, and reports whether it had one.
func (tx *Tx) Release(k Key, holder string) (released bool, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		released = limits.Release(holder, tx.now)
		return released, nil
	})
	return released, err
}

// Settle applies a valid settlement to k, and reports whether its charge still
// counted or something was charged.
func (tx *Tx) Settle(k Key, t limit.Settlement) (settled bool, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (known bool, err error) {
		known, settled, err = limits.Settle(t, tx.now)
		if known && !tx.engine.keepsSettledTokens() {
			limits.ForgetSettled(t.Token, tx.now)
		}
		return known, err
	})
	return settled, err
}

// Finish settles a valid token on k, in each unit that costs names, and releases
// the lease that it holds. It reports whether k knew the token.
func (tx *Tx) Finish(k Key, token string, costs []limit.Cost) (known bool, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (_ bool, err error) {
		known, err = limits.Finish(token, costs, tx.now)
		if known && !tx.engine.keepsSettledTokens() {
			limits.ForgetSettled(token, tx.now)
		}
		return known, err
	})
	return known, err
}

// Reset forgets the counts, tokens, leases, lockouts and ban on k, and reports
// whether it had any. Its plan, overrides and closed totals stay.
func (tx *Tx) Reset(k Key) (had bool, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		had = limits.ForgetCounts(tx.now)
		return true, nil
	})
	return had, err
}

// Unban lifts the ban and the lockouts on k, and reports whether it had any.
func (tx *Tx) Unban(k Key) (had bool, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		had = limits.Unban(tx.now)
		return had, nil
	})
	return had, err
}

// Used returns how much counts on k against a limit. It may be more than the limit allows.
func (tx *Tx) Used(k Key, l *limit.Limit) (used int64, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		used = limits.Used(l, tx.now)
		return false, nil
	})
	return used, err
}

// Ban refuses every decision on k for a valid length of time, or limit.Forever.
func (tx *Tx) Ban(k Key, length time.Duration) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		limits.Ban(length, tx.now)
		return true, nil
	})
}

// Report describes what counts on k.
func (tx *Tx) Report(k Key) (report limit.Report, err error) {
	err = tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		report = limits.Report(tx.now, tx.skewMs)
		return false, nil
	})
	return report, err
}
