package engine

import "rlserver/engine/limit"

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

// chargeRecord is the fast path: a plain call that is allowed, on a key that has only
// that count. It reports whether r was such a call. If not, it has changed nothing.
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

// decide is the general path, for any call.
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
