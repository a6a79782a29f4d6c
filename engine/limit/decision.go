package limit

const (
	// Never is the RetryAfterMs of a call that no wait would let through.
	Never = -1
	// NoLimit is the Limit and Remaining of a decision that no limit binds.
	NoLimit = -1
)

// A Decision answers a Request.
type Decision struct {
	Allowed bool
	// Banned is set if the key is, and so the call is refused.
	Banned bool
	// WouldRefuse is set if a shadow limit would have refused the call.
	WouldRefuse bool
	// Limit is the request's Max, or its Burst if it has one.
	Limit int64
	// Remaining is the largest cost that would pass right after this call.
	Remaining int64
	// RetryAfterMs is, for a refused call, the shortest wait after which the same
	// call passes, or Never. For an allowed call it is 0, or with Request.Delay,
	// how long the caller must wait before acting.
	RetryAfterMs int64
	// ResetAtMs is the Unix time at which the whole limit is free again if
	// nothing more is admitted.
	ResetAtMs int64
}

// Waive turns the refusal of a shadow limit into what its caller is told.
// A shadow limit makes nobody wait either.
func (d *Decision) Waive() {
	if !d.Banned {
		d.Allowed, d.WouldRefuse, d.RetryAfterMs = true, d.WouldRefuse || !d.Allowed, 0
	}
}

// refuseFor makes d a refusal whose wait is at least this long.
func (d *Decision) refuseFor(waitMs int64) {
	if d.Allowed || d.RetryAfterMs != Never && d.RetryAfterMs < waitMs {
		d.Allowed, d.RetryAfterMs = false, waitMs
	}
}

// ToWallClock moves the reset from a clock that is ahead by skewMs to the wall
// clock, with which callers compare it. A reset that never comes stays as it is.
func (d *Decision) ToWallClock(skewMs int64) {
	if skewMs != 0 && d.ResetAtMs != farFuture {
		d.ResetAtMs -= skewMs
	}
}

// Tighter reports whether d binds before other: a refusal before an admission,
// then the longer wait, or the less that remains.
func (d *Decision) Tighter(other *Decision) bool {
	// As unsigned numbers, Never and NoLimit are the largest.
	switch {
	case d.Allowed != other.Allowed:
		return other.Allowed
	case d.Allowed:
		return uint64(d.Remaining) < uint64(other.Remaining)
	}
	return uint64(d.RetryAfterMs) > uint64(other.RetryAfterMs)
}
