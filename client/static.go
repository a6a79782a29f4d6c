package client

import "rlserver/engine/limit"

// closedRetry is the wait that FailClosed asks for. By then the breaker has
// looked for the server again.
const closedRetry = maxProbePause

// A staticFallback decides with no count: as if the key had spent nothing, or,
// if it is closed, as if the key had nothing left for closedRetry.
type staticFallback struct {
	nowMs  int64
	closed bool
}

// decide answers r as its limit alone would, so a shadow may refuse.
func (f staticFallback) decide(r limit.Request) (d limit.Decision, err error) {
	_, err = new(limit.Set).Decide(&r, f.nowMs, &d)
	return f.apply(d, r.Cost), err
}

// apply turns the decision on a key that has spent nothing into the fallback's.
func (f staticFallback) apply(d limit.Decision, cost int64) limit.Decision {
	if !f.closed {
		return d
	}
	d.Remaining, d.ResetAtMs = min(d.Remaining, 0), f.nowMs+closedRetry.Milliseconds()
	if d.Allowed && cost > 0 {
		d.Allowed, d.RetryAfterMs = false, closedRetry.Milliseconds()
	}
	return d
}

// unlimited returns the decision where no limit applies.
func unlimited(nowMs int64) limit.Decision {
	return limit.Decision{Allowed: true, Limit: limit.NoLimit, Remaining: limit.NoLimit, ResetAtMs: nowMs}
}
