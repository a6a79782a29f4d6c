package limit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"rlserver/engine/internal/codec"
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
// An override with no Keep, Lockout or calendar settings takes those of the limit
// it replaces, so that raising a number changes neither billing nor a login's guard.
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
		l := &dst[start+at]
		*l = o.Limit
		l.Keep, l.Lockout = cmp.Or(l.Keep, base[at].Keep), cmp.Or(l.Lockout, base[at].Lockout)
		if c := l.Calendar; c.Zone == 0 && c.Month <= 1 && c.Day <= 1 && c.At == 0 {
			l.Calendar = base[at].Calendar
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

// An encoded assignment is the plan and its end, and then each override. Ends are
// on the steady clock, and zero stands for none.

// ReadAssignment is [Set.Assignment] for a set that Encode wrote as b, which it
// does not have to decode.
func ReadAssignment(b []byte, now, skewMs int64, a *Assignment) {
	var entries []byte
	if len(b) > 0 && stateID(b[0]) == annexID {
		entries, _ = readBytes(b, 1)
	}
	a.decode(entries, now, skewMs)
}

// Assignment sets a to what is in force, reusing its slices. Its ends are moved back by skewMs.
func (s *Set) Assignment(now, skewMs int64, a *Assignment) {
	a.decode(s.annex.assignment.entries, now, skewMs)
}

// Assign puts the key on a plan, in place of any other, for a length of time or
// Forever. The empty plan takes it off.
func (s *Set) Assign(plan string, length time.Duration, now int64) {
	var a Assignment
	s.Assignment(now, 0, &a)
	a.Plan, a.PlanUntilMs = []byte(plan), untilAfter(length, now)
	s.setAssignment(&a)
}

// Override gives the key a limit for a length of time or Forever, in place of any
// override on the same count. The zero Limit lifts all its limits, until it ends
// or another override is given.
func (s *Set) Override(l Limit, length time.Duration, now int64) error {
	var a Assignment
	s.Assignment(now, 0, &a)
	a.Overrides = slices.DeleteFunc(a.Overrides, func(o Override) bool { return o.Unlimited() || o.Limit.SameCount(&l) })
	if len(a.Overrides) >= MaxPerKey && l != (Limit{}) {
		return ErrTooManyOverrides
	}
	a.Overrides = append(a.Overrides, Override{l, untilAfter(length, now)})
	s.setAssignment(&a)
	return nil
}

// EndOverrides ends every override.
func (s *Set) EndOverrides(now int64) {
	var a Assignment
	s.Assignment(now, 0, &a)
	a.Overrides = nil
	s.setAssignment(&a)
}

func untilAfter(length time.Duration, now int64) int64 {
	if length == Forever {
		return Never
	}
	return now + length.Milliseconds()
}

func (s *Set) setAssignment(a *Assignment) {
	var l list
	appendUntil := func(until int64) {
		l.entries = appendNumber(l.entries, max(until, 0))
		if l.end = max(l.end, until); until == Never {
			l.end = endless
		}
	}
	if l.entries = codec.AppendBytes(nil, a.Plan); len(a.Plan) > 0 {
		appendUntil(a.PlanUntilMs)
	}
	for _, o := range a.Overrides {
		appendUntil(o.UntilMs)
		l.entries = o.Limit.encode(l.entries)
	}
	if l.end == 0 {
		l.entries = nil
	}
	s.annex.assignment = l
	s.annex.changed()
}

// decode leaves out what has ended.
func (a *Assignment) decode(b []byte, now, skewMs int64) {
	a.Plan, a.PlanUntilMs, a.Overrides = a.Plan[:0], 0, a.Overrides[:0]
	if len(b) == 0 {
		return
	}
	plan, i := readBytes(b, 0)
	readUntil := func() (until int64, inForce bool) {
		if until, i = readNumber(b, i); until == 0 {
			return Never, true
		}
		return until - skewMs, now < until
	}
	if len(plan) > 0 {
		if until, inForce := readUntil(); inForce {
			a.Plan, a.PlanUntilMs = append(a.Plan, plan...), until
		}
	}
	for i < len(b) {
		until, inForce := readUntil()
		o := Override{UntilMs: until}
		if i = o.Limit.decode(b, i); inForce {
			a.Overrides = append(a.Overrides, o)
		}
	}
}

func (l *Limit) encode(b []byte) []byte {
	b = appendInts(b, int64(l.stateID()|l.Calendar.settings()), l.Max, l.Burst)
	b = appendInts(b, l.Window.Milliseconds(), l.Lockout.Milliseconds(), l.Keep.Milliseconds())
	return codec.AppendBytes(b, l.Unit)
}

// decode reads what encode wrote at b[i:], and returns the offset after it.
func (l *Limit) decode(b []byte, i int) int {
	var n [6]int64
	for j := range n {
		n[j], i = readNumber(b, i)
	}
	unit, i := readBytes(b, i)
	*l = stateID(n[0]).limit()
	l.Max, l.Burst, l.Unit = n[1], n[2], intern(unit)
	l.Window, l.Lockout, l.Keep = milliseconds(n[3]), milliseconds(n[4]), milliseconds(n[5])
	return i
}
