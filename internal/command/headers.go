package command

import (
	"slices"
	"strings"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
	"rlserver/internal/limitheader"
	"rlserver/internal/number"
)

const (
	statusOK              = 200
	statusTooManyRequests = 429
)

// writeHeaders answers RL.CHECK with HEADERS: the status and headers of an HTTP
// response. They report the tightest limit in each unit, and any wait that would
// help, in order of name.
func (c *Context) writeHeaders(r *limiter.Check) {
	var buf [4]headerGroup
	groups := appendHeaderGroups(buf[:0], r.Limits)
	status, count := int64(statusOK), 0
	if !r.Verdict.Allowed {
		status = statusTooManyRequests
	}
	canRetry := !r.Verdict.Allowed && r.Verdict.RetryAfterMs != limit.Never
	for _, g := range groups {
		count += 2 + int(number.OneIf(g.resets()))
	}
	count += int(number.OneIf(canRetry))

	// The call has been charged, so its reply must not be refused for memory.
	const headerBytes = 256
	c.wire.Reserve((1 + count) * headerBytes)
	c.out.Array(2)
	c.out.Int(status)
	c.out.Map(count)
	if canRetry {
		c.header(limitheader.RetryAfter, "", limitheader.SecondsUp(limitheader.Wait(r.LikelyWaitMs())))
	}
	for _, g := range groups {
		c.header(limitheader.Limit, g.suffix, g.tightest.Limit)
	}
	for _, g := range groups {
		c.header(limitheader.Remaining, g.suffix, g.tightest.Remaining)
	}
	for _, g := range groups {
		if g.resets() {
			c.header(limitheader.Reset, g.suffix, limitheader.UnixUp(time.UnixMilli(g.tightest.ResetAtMs)))
		}
	}
}

func (c *Context) header(name, suffix string, value int64) {
	if suffix != "" {
		name += "-" + suffix
	}
	c.out.String(name)
	c.out.Bulk(c.digits(value))
}

// A headerGroup is the headers of one unit, of the limits with none, or of leases.
type headerGroup struct {
	suffix   string // of their names
	tightest *limit.Decision
}

const leaseSuffix = "concurrent"

func (g headerGroup) resets() bool { return g.suffix != leaseSuffix }

// appendHeaderGroups keeps groups in order of suffix.
func appendHeaderGroups(groups []headerGroup, outcomes []limiter.Outcome) []headerGroup {
	for i := range outcomes {
		o := &outcomes[i]
		if o.Limit.Algorithm == 0 || o.Limit.Shadow {
			continue
		}
		suffix := o.Limit.Unit
		if o.Limit.Algorithm == limit.Lease {
			suffix = leaseSuffix
		}
		at, found := slices.BinarySearchFunc(groups, suffix, func(g headerGroup, suffix string) int { return strings.Compare(g.suffix, suffix) })
		if !found {
			groups = slices.Insert(groups, at, headerGroup{suffix, &o.Decision})
		} else if o.Decision.Tighter(groups[at].tightest) {
			groups[at].tightest = &o.Decision
		}
	}
	return groups
}
