package limit

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// MaxPlanBytes is the length of the longest name of a plan.
const MaxPlanBytes = 128

// ErrTooManyOverrides is returned for an override that would be one more than MaxPerKey.
var ErrTooManyOverrides = fmt.Errorf("this key already has %d overrides, the most it can hold", MaxPerKey)

// An Assignment is the plan and the overrides that are in force on a key.
// Its ends are Unix milliseconds, or Never.
type Assignment struct {
	// Plan is empty if the key is on none.
	Plan        []byte
	PlanUntilMs int64
	Overrides   []Override
}

// An Override replaces a key's limit on the same count, or adds one.
type Override struct {
	// Limit is the zero Limit in an override that lifts all limits.
	Limit   Limit
	UntilMs int64
}

// Unlimited reports whether o lifts all limits.
func (o *Override) Unlimited() bool { return o.Limit.Algorithm == 0 }

// Apply appends to dst the limits of a key whose rule or plan gives it base.
// An override with no Keep takes that of the limit it replaces, so that raising
// a quota does not lose the totals that it is billed by.
func (a *Assignment) Apply(dst, base []Limit) []Limit {
	start := len(dst)
	dst = append(dst, base...)
	for i := range a.Overrides {
		o := &a.Overrides[i]
		if o.Unlimited() {
			return dst[:start]
		}
		at := slices.IndexFunc(base, func(l Limit) bool { return o.Limit.SameCount(&l) })
		if at < 0 {
			dst = append(dst, o.Limit)
			continue
		}
		if dst[start+at] = o.Limit; o.Limit.Keep == 0 {
			dst[start+at].Keep = base[at].Keep
		}
	}
	return dst
}

// ValidateAssign reports what is wrong with the arguments of [Set.Assign].
func ValidateAssign(plan string, length time.Duration) error {
	if len(plan) > MaxPlanBytes {
		return invalid("plan", []byte(plan), fmt.Errorf("want at most %d bytes", MaxPlanBytes))
	}
	return ValidateBan(length)
}

// ValidateOverride reports what is wrong with the arguments of [Set.Override].
func ValidateOverride(l Limit, length time.Duration) error {
	if l == (Limit{}) {
		return ValidateBan(length)
	}
	return cmp.Or(l.ValidateLimit(), ValidateBan(length))
}
