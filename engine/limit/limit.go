// Package limit holds the rate-limiting algorithms, the words that describe a
// limit, and the compact form in which a key's counts are stored.
//
// Everything here is a pure function of state, time and request: there are no
// locks, clocks or I/O. Times are milliseconds on a steady clock, and must never
// go back from one call on a [Set] to the next. All arithmetic is in integers.
package limit

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Bounds on what a limit may say.
const (
	// MaxAmount is the largest limit or cost.
	MaxAmount = 1_000_000_000_000_000
	// MaxWindow is the longest window.
	MaxWindow = 400 * day

	day = 24 * time.Hour
)

// A Limit allows charges that add up to Max in each Window.
type Limit struct {
	Algorithm Algorithm
	// Aligned opens Fixed windows at multiples of Window since the epoch
	// instead of at the first admitted call.
	Aligned bool
	// Shadow keeps a separate count, and admits what it would have refused.
	Shadow bool
	// Calendar takes the place of Window, for Fixed. Its day and zone may differ
	// from call to call: an open window keeps its count and its end.
	Calendar Calendar
	// Max may differ from call to call: what was used stays used.
	Max int64
	// Burst is the most that a Bucket holds. Zero means Max.
	Burst int64
	// Window is a whole number of milliseconds, from one to MaxWindow.
	Window time.Duration
	// Lockout is how long a refusal keeps the limit shut, if it is not zero.
	// Refusals in that time do not extend it.
	Lockout time.Duration
}

// capacity returns the largest cost that can ever pass.
func (l *Limit) capacity() int64 {
	if l.Burst != 0 && l.Max != 0 {
		return l.Burst
	}
	return l.Max
}

// SameCount reports whether two limits on one key would be one and the same count.
func (l *Limit) SameCount(other *Limit) bool { return l.stateID() == other.stateID() }

// A Request asks to spend Cost under a Limit.
type Request struct {
	Limit
	// Cost is the weight of the call. Zero charges nothing, and only a ban refuses it.
	Cost int64
	// ID is a token for the charge, or empty. While the charge counts, the
	// same token passes again for nothing, and can be settled.
	ID string
	// TTL is how long the token is remembered, settled or not. Zero means for
	// as long as its charge counts and at least [TokenGrace], and once it is
	// settled, for TokenGrace from then.
	TTL time.Duration
	// Peek asks for the decision without the charge.
	Peek bool
	// Force charges the cost whether or not it fits. The decision says whether it did fit.
	Force bool
	// AnyLockout makes the lockout of any limit on the key shut this one too.
	// With it, a lockout outlasts a change to the limit's algorithm or window.
	AnyLockout bool
}

// ErrForcedPeek is returned for a call that has both Force and Peek.
var ErrForcedPeek = errors.New("FORCE always charges and PEEK never does: give only one of them")

// ValidateCall is Validate for the options that belong to a call. It ignores the limit.
func (r *Request) ValidateCall() error {
	switch {
	case len(r.ID) > MaxNameBytes:
		return invalid("token", []byte(r.ID), errName)
	case r.Force && r.Peek:
		return ErrForcedPeek
	case r.TTL != 0 && r.ID == "":
		return errors.New("TTL is how long a token is remembered, so it needs an ID")
	case r.TTL != 0 && checkWindow(r.TTL) != nil:
		return fmt.Errorf("invalid ttl %v: %w", r.TTL, checkWindow(r.TTL))
	}
	return checkAmount("cost", r.Cost)
}

// Validate reports what is wrong with a request built in Go. The rest of this
// package assumes valid requests, and [Request.Parse] makes no other kind.
func (r *Request) Validate() error {
	switch {
	case !r.Algorithm.isLimit():
		return errors.New("the limit has no valid algorithm")
	case r.Aligned && r.Algorithm != Fixed:
		return errors.New("only a fixed window can be aligned")
	case r.Burst != 0 && r.Algorithm != Bucket:
		return errors.New("only a bucket has a burst")
	case r.Lockout != 0 && checkWindow(r.Lockout) != nil:
		return fmt.Errorf("invalid lockout %v: %w", r.Lockout, checkWindow(r.Lockout))
	}
	return cmp.Or(checkAmount("burst", r.Burst), checkAmount("limit", r.Max), r.ValidateCall(), r.validateWindow())
}

var errCalendar = errors.New("only a fixed window can be a day, week or month of the calendar; for a length of time write 1d, 7d or 30d")

func (l *Limit) validateWindow() error {
	switch {
	case l.Calendar == Calendar{}:
		if err := checkWindow(l.Window); err != nil {
			return fmt.Errorf("invalid window %v: %w", l.Window, err)
		}
		return nil
	case l.Algorithm != Fixed:
		return errCalendar
	case l.Window != 0 && l.Calendar.Period != 0:
		return errors.New("a limit has a window or a calendar, not both")
	}
	return l.Calendar.validate()
}

func checkAmount(what string, n int64) error {
	if n < 0 || n > MaxAmount {
		return fmt.Errorf("invalid %s %d: %w", what, n, errAmount)
	}
	return nil
}
