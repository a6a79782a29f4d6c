package limiter

import "rlserver/engine/limit"

// LikelyWaitMs is the wait to tell the caller of a refused, verbose Check. A lease's own wait
// is until one expires, but leases are usually released long before, so that counts as a second.
func (c *Check) LikelyWaitMs() int64 {
	const leaseWaitMs = 1000
	var wait int64
	byLease := false
	for i := range c.Limits {
		switch o := &c.Limits[i]; {
		case o.Decision.Allowed, o.Limit.Shadow && !o.Decision.Banned:
		case o.Limit.Algorithm == limit.Lease && !o.Decision.Banned:
			wait, byLease = max(wait, min(o.Decision.RetryAfterMs, leaseWaitMs)), true
		default:
			wait = max(wait, o.Decision.RetryAfterMs)
		}
	}
	if byLease && c.Verdict.RetryAfterMs != limit.Never {
		return wait
	}
	return c.Verdict.RetryAfterMs
}
