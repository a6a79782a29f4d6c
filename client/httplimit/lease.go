package httplimit

import (
	"cmp"
	"time"

	"rlserver/client"
	"rlserver/engine/limit"
)

// leaseRetry is the wait that is asked of a request that a lease limit refuses.
const leaseRetry = time.Second

// shortenLeaseWait caps the part of a refusal's wait that is due to leases. A limiter
// reports when a lease will expire, but nearly all are released long before that.
func shortenLeaseWait(v *client.Verdict, cost int64) {
	if !canRetry(v.Decision) || v.Degraded { // a fallback's refusal may not show in v.Limits
		return
	}
	var longest time.Duration
	for i := range v.Limits {
		switch l := &v.Limits[i]; {
		case l.Allowed || l.Shadow:
		case l.Algorithm == limit.Lease.String() && l.Used+cost > l.Limit: // and so it is not a ban
			longest = max(longest, min(l.RetryAfter, leaseRetry))
		default:
			longest = max(longest, l.RetryAfter)
		}
	}
	v.RetryAfter = cmp.Or(longest, v.RetryAfter)
}
