package client

import (
	"math"
	"math/bits"
	"sort"
	"time"

	"rlserver/engine/limit"
)

const (
	// endless is a time that never comes.
	endless = math.MaxInt64
	// guessedSpan stands in for the span of a limit that neither the limiter nor
	// the server's replies reveal.
	guessedSpan = time.Minute
	// maxSkew is how far a reset time may be in the past before the server's
	// clock is taken to differ from this machine's.
	maxSkew = time.Second
)

// An allowance is how much of one count the server was sure to admit when it
// last answered, and what has been spent in this process since. Times are
// milliseconds on the history's clock.
//
// The allowance starts at remaining. At retryAt it grows to refusedCost, from
// refillAt it grows evenly to the limit, and at resetAt it ends.
type allowance struct {
	limit, remaining int64
	refusedCost      int64 // zero unless the server refused a cost that can pass
	spent            int64 // negative after a refund

	retryAt, refillAt, resetAt int64

	// spanMs is the longest that a charge has been seen to count. It stands in
	// for the window of a rule that this process does not have.
	spanMs int64
	// version is history.version when the allowance was stored. It shows whether
	// that was before or after another call was sent.
	version uint64
}

// newAllowance returns the allowance that a decision of the server leaves.
func newAllowance(c *charge, d *limit.Decision, now instant) allowance {
	horizon, span := d.ResetAtMs-now.unixMs, c.spanMs()
	// The last call in a queue is charged for a moment as far ahead as this.
	queuedMs := max(d.RetryAfterMs, 0)
	if !d.Allowed {
		queuedMs += c.delayMs
	}
	switch {
	case d.Remaining == d.Limit:
		horizon = 0
	case horizon < -maxSkew.Milliseconds():
		horizon = c.spanOr(guessedSpan.Milliseconds())
	case span != 0 && !c.force:
		horizon = min(horizon, max(span, c.limit.Lockout.Milliseconds())+queuedMs)
	}
	a := allowance{limit: d.Limit, remaining: d.Remaining, resetAt: now.ms + max(horizon, 0), spanMs: max(horizon, 0)}
	switch {
	case d.Allowed:
		a.spanMs = max(0, a.spanMs-queuedMs)
	case d.RetryAfterMs == limit.Never || c.force: // this retry time does not apply to other costs
		a.retryAt = a.resetAt
	default:
		a.resetAt = max(a.resetAt, now.ms+d.RetryAfterMs)
		a.refusedCost, a.retryAt = c.needs(), min(a.resetAt, now.ms+queuedMs)
	}

	switch c.limit.Algorithm {
	case limit.Bucket:
		a.refillAt = max(now.ms, a.resetAt-c.refillMs(a.limit-a.remaining))
	case limit.Counter:
		a.refillAt = max(now.ms, a.resetAt-c.limit.Window.Milliseconds())
	default:
		a.refillAt = a.resetAt
	}
	return a
}

// left returns the largest cost that passes at a time before resetAt. The
// limiter's amount may be higher, by raised, than in the server's last answer.
func (a *allowance) left(raised, now int64) int64 {
	granted := a.remaining
	if now < a.retryAt {
		raised = min(raised, 0) // it may be a ban or a lockout, which no amount lifts
	} else {
		if now > a.refillAt {
			granted += scale(a.limit-a.remaining, now-a.refillAt, a.resetAt-a.refillAt)
		}
		granted = max(granted, a.refusedCost)
	}
	return max(0, min(granted-a.spent, a.limit)+raised)
}

// decide answers a cost at a time before resetAt, and spends nothing.
func (a *allowance) decide(cost, raised int64, now instant) limit.Decision {
	untilReset := a.resetAt - now.ms
	d := limit.Decision{Limit: a.limit + raised, Remaining: a.left(raised, now.ms), ResetAtMs: now.unixMs + untilReset}
	switch {
	case cost <= d.Remaining:
		d.Allowed = true
	case cost > d.Limit:
		d.RetryAfterMs = limit.Never
	default:
		passes := func(wait int) bool { return cost <= a.left(raised, now.ms+int64(wait)) }
		d.RetryAfterMs = int64(sort.Search(int(min(untilReset, math.MaxInt)), passes))
	}
	return d
}

// spend adds a cost, or takes off a refund, and cannot overflow.
func (a *allowance) spend(cost int64) {
	const most = 2 * limit.MaxAmount
	a.spent = max(-most, min(a.spent+cost, most))
}

// stricter reports whether a admits less than other at this time.
func (a *allowance) stricter(other *allowance, now int64) bool {
	if mine, theirs := a.left(0, now), other.left(0, now); mine != theirs {
		return mine < theirs
	}
	return a.retryAt > other.retryAt
}

// An allowance's priority says which to evict: the lowest. Between priorityUnused
// and priorityUsedUp, it rises with the share of the limit that is used.
const (
	priorityEnded   = 0
	priorityUnused  = 1
	priorityUsedUp  = priorityUnused + 8
	priorityRefused = priorityUsedUp + 1
	priorityBanned  = priorityRefused + 1
)

func (a *allowance) priority(now int64) int64 {
	switch {
	case now >= a.resetAt:
		return priorityEnded
	case a.limit == limit.NoLimit && a.retryAt != 0:
		return priorityBanned
	case a.limit <= 0:
		return priorityUnused
	case a.refusedCost != 0 && now < a.retryAt:
		return priorityRefused
	}
	used := max(0, min(a.limit-a.remaining+a.spent, a.limit))
	return priorityUnused + used*(priorityUsedUp-priorityUnused)/a.limit
}

// newBan returns the allowance of a key that is banned until a time.
func newBan(until int64) allowance {
	return allowance{limit: limit.NoLimit, retryAt: until, resetAt: until}
}

// scale returns n * num / den, rounded down and at most 2^53. No argument may be
// negative, and den may not be zero.
func scale(n, num, den int64) int64 {
	const most = 1 << 53
	hi, lo := bits.Mul64(uint64(n), uint64(num))
	if hi >= uint64(den) {
		return most
	}
	quotient, _ := bits.Div64(hi, lo, uint64(den))
	return int64(min(quotient, most))
}
