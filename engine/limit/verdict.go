package limit

// Bind sets verdict to the answer of a group of n limits, and returns the index of
// the limit to which it is due. part gives each limit's own decision, and says
// whether the limit is a shadow.
//
// The verdict is a copy of the decision that is [Decision.Tighter] than the rest,
// the first of them in a tie. A shadow binds only by a ban, and otherwise can set
// WouldRefuse. If all admit, the wait is the longest that any of them asks for.
// With nothing that binds, the verdict has NoLimit and resets at nowMs.
func Bind(verdict *Decision, nowMs int64, n int, part func(i int) (d *Decision, shadow bool)) (binding int) {
	*verdict = Decision{Allowed: true, Limit: NoLimit, Remaining: NoLimit, ResetAtMs: nowMs}
	var wait int64
	refusingShadow := -1
	for i := range n {
		switch d, shadow := part(i); {
		case !shadow || d.Banned:
			if wait = max(wait, d.RetryAfterMs); d.Tighter(verdict) {
				*verdict, binding = *d, i
			}
		case !d.Allowed:
			refusingShadow = i
		}
	}
	if verdict.Allowed {
		if verdict.RetryAfterMs = wait; refusingShadow >= 0 {
			verdict.WouldRefuse, binding = true, refusingShadow
		}
	}
	return binding
}
