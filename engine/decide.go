package engine

import (
	"time"

	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// The largest encoded set has to fit in a record.
const _ = uint(store.MaxValueBytes - limit.MaxEncodedBytes)

// Decide answers a valid request on k, in d, and charges it if it is allowed.
func (tx *Tx) Decide(k Key, r *limit.Request, d *limit.Decision) error {
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return err
	}
	if !tx.chargeRecord(s, r, d) {
		if err := tx.decide(s, r, d); err != nil {
			return err
		}
	}
	if d.ToWallClock(tx.skewMs); r.Shadow {
		d.Waive()
	}
	if !r.Peek {
		tx.tally(k, r.Algorithm, d)
	}
	return nil
}

// chargeRecord is the short way for the most common call, and reports whether r was one.
func (tx *Tx) chargeRecord(s *slot, r *limit.Request, d *limit.Decision) bool {
	if !s.Exists() || s.table.Object(s.Entry) != nil {
		return false
	}
	encoded, end := tx.limits.ChargeEncoded(tx.encoded[:0], s.Value(), s.Deadline(), r, tx.now, d)
	if encoded == nil {
		return false
	}
	if cap(encoded) != cap(tx.encoded) {
		tx.encoded = encoded
	}
	tx.put(s, RateLimit, end, value{bytes: encoded})
	return true
}

// decide is the long way, for any call.
func (tx *Tx) decide(s *slot, r *limit.Request, d *limit.Decision) error {
	limits := tx.loadLimits(s)
	var token *limit.TokenCache
	if r.ID != "" {
		token = &tx.freeOpenKey().token // its buffer is used again
	} else {
		token = new(limit.TokenCache)
	}
	changed, err := limits.DecideWith(token, r, tx.now, d)
	limits.Flush(token)
	switch { // a call that fails may still have raised a bucket's rate
	case !changed:
	case err == nil && (d.Allowed || r.Force):
		tx.storeLimits(s, limits)
	default:
		tx.storeUncharged(s, limits)
	}
	return err
}

// storeUncharged stores limits that a refusal has changed. At the memory
// cap, a refusal must not become OOM. So the few bytes of its lockout do not count
// as growth, and a key that is absent gets no lockout.
func (tx *Tx) storeUncharged(s *slot, limits *limit.Set) {
	if s.Exists() || tx.engine.memory.takesNewKeys() {
		grown := tx.grown
		tx.storeLimits(s, limits)
		tx.grown = grown
	}
}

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

// realign moves the aligned and calendar windows on k to a wall clock that has
// changed. A key of another type is left alone.
func (tx *Tx) realign(k Key, oldSkewMs, newSkewMs int64) {
	s := tx.find(k)
	if !s.Exists() || Type(s.Kind()) != RateLimit {
		return
	}
	limits := tx.loadLimits(s)
	if limits.Realign(tx.now, oldSkewMs, newSkewMs) {
		tx.storeLimits(s, limits)
	}
}

// withLimits calls use with the limits on k, and stores them if it changed them.
func (tx *Tx) withLimits(k Key, use func(*limit.Set) (changed bool, err error)) error {
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return err
	}
	limits := tx.loadLimits(s)
	changed, err := use(limits)
	if changed {
		tx.storeLimits(s, limits)
	}
	return err
}

// loadLimits returns the limits in s: the key's own set if it is large, else a
// copy in the transaction's.
func (tx *Tx) loadLimits(s *slot) *limit.Set { return tx.limitsOf(s, s.value(), &tx.limits) }

// limitsOf is loadLimits for v, the value in s, with room of the caller's for a copy.
func (tx *Tx) limitsOf(s *slot, v value, room *limit.Set) *limit.Set {
	if v.object != nil {
		limits := v.object.(*limit.Set)
		limits.SetSkew(tx.skewMs)
		limits.UndoWith(tx.journal.undo(), tx.now)
		return limits
	}
	if room.SetSkew(tx.skewMs); s.Exists() {
		room.Decode(v.bytes, s.Deadline(), tx.now)
	} else {
		room.Reset()
	}
	return room
}

// storeLimits makes limits the value of the key in s. They must not be used afterwards.
func (tx *Tx) storeLimits(s *slot, limits *limit.Set) {
	var v value
	end := limits.End()
	if limits.HasTokens() {
		s.stripe.tokenSweeps.note(limits.TakeDueTimes())
	}
	switch onHeap := s.Exists() && s.table.Object(s.Entry) == limits; {
	case limits.Short():
		tx.encoded = limits.Encode(tx.encoded[:0], end)
		if v.bytes = tx.encoded; onHeap && !tx.journal.open() {
			defer limits.Recycle()
		}
	case onHeap:
		v.object = limits
	default:
		v.object = limits.Detach()
	}
	tx.putUntil(s, RateLimit, end, v)
}
