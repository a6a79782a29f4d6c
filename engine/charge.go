package engine

import "rlserver/engine/limit"

// Charge is Decide for one limit of a call whose verdict the caller works out. It
// leaves Stats and Top as they were; see [Tx.Tally].
func (tx *Tx) Charge(k Key, r *limit.Request, d *limit.Decision) error {
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return err
	}
	if !tx.chargeRecord(s, r, d) {
		err = tx.decide(s, r, d)
	}
	d.ToWallClock(tx.skewMs)
	return err
}

// Refund gives back up to amount of what counts on k against a valid limit that is
// not a lease. It forgets the tokens on k; see [limit.Set.Refund].
func (tx *Tx) Refund(k Key, l *limit.Limit, amount int64) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) { return limits.Refund(l, amount, tx.now), nil })
}

// UnixMilli returns the date at i, by the wall clock as the engine believes it.
func (i Instant) UnixMilli() int64 { return i.milli() - i.base.skewMs }
