package client

import (
	"math"
	"time"

	"rlserver/engine/limit"
)

// Never is the RetryAfter of a call that no wait would let through. It is
// longer than any other duration.
const Never time.Duration = math.MaxInt64

// NoLimit is the Limit and Remaining of a decision that no limit binds: under an
// "unlimited" rule, or one that is unknown in an outage, or under a rule or group
// of shadow limits alone.
const NoLimit = limit.NoLimit

// A Decision is the answer to a call on a [Limiter] or a [Semaphore].
type Decision struct {
	// Allowed says whether the call may go ahead.
	Allowed bool
	// Limit is the most that can be spent at once: the limit's n, or its burst.
	Limit int64
	// Remaining is the largest cost that would pass right after this call.
	Remaining int64
	// RetryAfter is, for a refused call, the shortest wait after which the same call
	// passes, or Never. For an allowed call it is 0, or with [Delay], how long the
	// caller must wait before acting.
	RetryAfter time.Duration
	// ResetAt is when the whole limit is free again if nothing more is
	// admitted, by the clock of whatever keeps the count.
	ResetAt time.Time

	// Degraded says that the count could not be kept where it should be, and
	// that the fields above come from a Fallback.
	Degraded bool
	// Cause is why the decision is Degraded. It wraps ErrUnavailable if the
	// server gave no decision, and ErrFull if memory ran out, there or here.
	Cause error
}

// newDecision returns d, which is degraded if there is a cause.
func newDecision(d limit.Decision, cause error) Decision {
	retryAfter := Never
	// A vast bucket that refills slowly can name a wait too long for a Duration.
	if d.RetryAfterMs != limit.Never && d.RetryAfterMs <= Never.Milliseconds() {
		retryAfter = time.Duration(d.RetryAfterMs) * time.Millisecond
	}
	return Decision{
		Allowed:    d.Allowed,
		Limit:      d.Limit,
		Remaining:  d.Remaining,
		RetryAfter: retryAfter,
		ResetAt:    time.UnixMilli(d.ResetAtMs),
		Degraded:   cause != nil,
		Cause:      cause,
	}
}
