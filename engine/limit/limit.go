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
	// Calendar takes the place of Window, for Fixed. All but its Period may differ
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
	// Keep is how long the total of a Fixed window stays in the key's Report
	// after the window has ended.
	Keep time.Duration
	// Unit names what is counted, such as "tokens". Each unit has a count of its own.
	Unit string
}

// capacity returns the largest cost that can ever pass.
func (l *Limit) capacity() int64 {
	if l.Burst != 0 && l.Max != 0 {
		return l.Burst
	}
	return l.Max
}

// SameCount reports whether two limits on one key would be one and the same count.
func (l *Limit) SameCount(other *Limit) bool {
	return l.Algorithm == other.Algorithm && l.Unit == other.Unit && l.stateID() == other.stateID()
}

// A Request asks to spend Cost under a Limit.
type Request struct {
	Limit
	// Cost is the weight of the call. Zero charges nothing, and only a ban refuses it.
	Cost int64
	// ID is a token for the charge, or empty. While the charge counts, the
	// same token is answered as it was at first, for nothing. It can be settled,
	// even if the cost is zero.
	ID string
	// TTL is how long the token is remembered, settled or not. Zero means for
	// as long as its charge counts and at least [TokenGrace], and once it is
	// settled, for TokenGrace from then.
	TTL time.Duration
	// Delay is the longest that the caller will wait. A call that does not fit a
	// Sliding or Bucket limit now, but will by then, is allowed and charged for
	// the earliest such moment. RetryAfterMs is then the wait before it may act.
	Delay time.Duration
	// MinDelay is the shortest wait to give a call, up to its Delay. With it,
	// limits in several engines can be charged for one moment.
	MinDelay time.Duration
	// Deferred is for a call whose cost is not known yet, so Cost must be zero. It
	// is refused if the limit has nothing left, and its ID can be settled later.
	Deferred bool
	// Peek asks for the decision without the charge.
	Peek bool
	// Force charges the cost whether or not it fits. The decision says whether it did fit.
	Force bool
	// AnyLockout makes the lockout of any limit on the key shut this one too.
	// With it, a lockout outlasts a change to the limit's algorithm or window.
	AnyLockout bool
}

// needs returns the room that a limit must have for r to pass.
func (r *Request) needs() int64 {
	if r.Deferred {
		return 1
	}
	return r.Cost
}

// stores reports whether r leaves anything on its key if it passes: a charge, or a
// token for a cost that comes later.
func (r *Request) stores() bool { return r.needs() != 0 || r.ID != "" && r.Algorithm != Lease }

// ErrForcedPeek is returned for a call that has both Force and Peek.
var ErrForcedPeek = errors.New("FORCE always charges and PEEK never does: give only one of them")

// ErrForcedDelay is returned for a call that has both Force and Delay.
var ErrForcedDelay = errors.New("FORCE charges at once and DELAY waits for room: give only one of them")

// ErrNoHolder is returned for a call on a Lease limit that has no ID.
var ErrNoHolder = errors.New("a lease is held by the call's ID, so the call needs one")

// ValidateCall is Validate for the options that belong to a call. It ignores the limit.
func (r *Request) ValidateCall() error {
	switch {
	case len(r.ID) > MaxNameBytes:
		return invalid("token", []byte(r.ID), errName)
	case r.Force && r.Peek:
		return ErrForcedPeek
	case r.Force && r.Delay != 0:
		return ErrForcedDelay
	case r.Delay != 0 && checkWindow(r.Delay) != nil:
		return fmt.Errorf("invalid delay %v: %w", r.Delay, checkWindow(r.Delay))
	case r.MinDelay < 0 || r.MinDelay > r.Delay:
		return fmt.Errorf("invalid least delay %v: want from 0 to the delay, %v", r.MinDelay, r.Delay)
	case r.Deferred && r.Cost != 0:
		return errors.New("a call whose cost is deferred cannot also have a cost")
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
	if r.Algorithm == Lease && r.ID == "" && !r.Peek {
		return ErrNoHolder
	}
	return cmp.Or(r.ValidateLimit(), r.ValidateCall())
}

// ValidateLimit is [Request.Validate] for the limit alone.
func (l *Limit) ValidateLimit() error {
	switch {
	case !l.Algorithm.isLimit() && l.Algorithm != Lease:
		return errors.New("the limit has no valid algorithm")
	case l.Algorithm == Lease && (l.Shadow || l.Lockout != 0 || l.Unit != ""):
		return errors.New("a lease has only a limit and a ttl")
	case l.Aligned && l.Algorithm != Fixed:
		return errors.New("only a fixed window can be aligned")
	case l.Burst != 0 && l.Algorithm != Bucket:
		return errors.New("only a bucket has a burst")
	case l.Lockout != 0 && checkWindow(l.Lockout) != nil:
		return fmt.Errorf("invalid lockout %v: %w", l.Lockout, checkWindow(l.Lockout))
	}
	return cmp.Or(checkAmount("burst", l.Burst), checkAmount("limit", l.Max), l.validateWindow(), l.validateKeep(), ValidateUnit(l.Unit))
}

// MaxKeptWindows is the most windows that a limit's Keep may span.
const MaxKeptWindows = 1000

func (l *Limit) validateKeep() error {
	switch {
	case l.Keep == 0:
		return nil
	case l.Algorithm != Fixed:
		return errors.New("only a fixed window has a total to keep")
	case checkWindow(l.Keep) != nil:
		return fmt.Errorf("invalid keep %v: %w", l.Keep, checkWindow(l.Keep))
	case l.Window > 0 && (l.Keep-1)/l.Window >= MaxKeptWindows:
		return fmt.Errorf("a limit keeps at most %d totals: for this window, keep them for %s or less", MaxKeptWindows, FormatDuration(MaxKeptWindows*l.Window))
	}
	return nil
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
