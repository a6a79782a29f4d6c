package command

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
	"rlserver/internal/limitheader"
)

const (
	statusOK              = 200
	statusTooManyRequests = 429
)

// writeHeaders answers RL.CHECK with HEADERS: the status and headers of an HTTP response.
func (c *Context) writeHeaders(r *limiter.Check) {
	headers, status := headersOf(r), int64(statusOK)
	if !r.Verdict.Allowed {
		status = statusTooManyRequests
	}
	// The call has been charged, so its reply must not be refused for memory.
	const headerBytes = 256
	c.wire.Reserve((1 + len(headers)) * headerBytes)
	c.out.Array(2)
	c.out.Int(status)
	c.out.Map(len(headers))
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		c.out.Strings(name, strconv.FormatInt(headers[name], 10))
	}
}

// headersOf reports the tightest limit in each unit, and any wait that would help.
func headersOf(r *limiter.Check) map[string]int64 {
	tightest := map[string]*limit.Decision{} // by the end of its headers' names
	for i := range r.Limits {
		o := &r.Limits[i]
		if o.Limit.Algorithm == 0 || o.Limit.Shadow {
			continue
		}
		if suffix := headerSuffix(&o.Limit); tightest[suffix] == nil || o.Decision.Tighter(tightest[suffix]) {
			tightest[suffix] = &o.Decision
		}
	}
	headers := map[string]int64{}
	for suffix, d := range tightest {
		headers[limitheader.Limit+suffix], headers[limitheader.Remaining+suffix] = d.Limit, d.Remaining
		if suffix != leaseSuffix {
			headers[limitheader.Reset+suffix] = limitheader.UnixUp(time.UnixMilli(d.ResetAtMs))
		}
	}
	if !r.Verdict.Allowed && r.Verdict.RetryAfterMs != limit.Never {
		headers[limitheader.RetryAfter] = (likelyWaitMs(r) + 999) / 1000
	}
	return headers
}

const leaseSuffix = "-concurrent"

func headerSuffix(l *limit.Limit) string {
	switch {
	case l.Algorithm == limit.Lease:
		return leaseSuffix
	case l.Unit != "":
		return "-" + l.Unit
	}
	return ""
}

// likelyWaitMs is the wait of a refused call. A lease's own wait is until one
// expires, but leases are usually released long before, so that counts as a second.
func likelyWaitMs(r *limiter.Check) int64 {
	const leaseWaitMs = 1000
	var wait int64
	byLease := false
	for i := range r.Limits {
		switch o := &r.Limits[i]; {
		case o.Decision.Allowed, o.Limit.Shadow && !o.Decision.Banned:
		case o.Limit.Algorithm == limit.Lease && !o.Decision.Banned:
			wait, byLease = max(wait, min(o.Decision.RetryAfterMs, leaseWaitMs)), true
		default:
			wait = max(wait, o.Decision.RetryAfterMs)
		}
	}
	if byLease {
		return wait
	}
	return r.Verdict.RetryAfterMs
}
