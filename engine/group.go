package engine

import (
	"fmt"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// MaxParts is the most limits that one call can name.
const MaxParts = 32

// MaxGroup is the most parts that DecideAll takes. It is above MaxParts, since a
// call that names keys gets their limits from rules and plans.
const MaxGroup = MaxParts * limit.MaxPerKey

// errGroupTooLarge is returned for a group of more than MaxGroup.
var errGroupTooLarge = fmt.Errorf("one call can charge at most %d limits", MaxGroup)

// ErrTooManyParts is for a call that names more than MaxParts limits.
var ErrTooManyParts = fmt.Errorf("one call can name at most %d limits", MaxParts)

// A Part is one limit of a group.
type Part struct {
	Key Key
	limit.Request
	// Decision is set to what this limit alone would say. A shadow limit that
	// would refuse says so here.
	Decision limit.Decision
}

// callOptions are the options that the parts of a group share.
type callOptions struct {
	peek, force     bool
	delay, minDelay time.Duration
}

func optionsOf(parts []Part) (o callOptions) {
	for i := range parts {
		p := &parts[i]
		o = callOptions{o.peek || p.Peek, o.force || p.Force, max(o.delay, p.Delay), max(o.minDelay, p.MinDelay)}
	}
	return o
}

// swap exchanges o with the options of a part.
func (o *callOptions) swap(p *Part) {
	o.peek, o.force, o.delay, o.minDelay, p.Peek, p.Force, p.Delay, p.MinDelay = p.Peek, p.Force, p.Delay, p.MinDelay, o.peek, o.force, o.delay, o.minDelay
}

// DecideAll charges every part or none, and sets verdict to the decision that
// binds. There must be at least one, and each must be valid. If any is a peek,
// all are, and if any is forced, all are. All have the longest Delay and MinDelay
// of any, and are charged for one moment.
func (tx *Tx) DecideAll(parts []Part, verdict *limit.Decision) error {
	call := optionsOf(parts)
	switch {
	case call.force && call.peek:
		return limit.ErrForcedPeek
	case call.force && call.delay != 0:
		return limit.ErrForcedDelay
	}
	if err := tx.checkParts(parts); err != nil {
		return err
	}
	peek := call
	peek.peek = true
	if err := tx.decideParts(parts, peek, false); err != nil {
		return err
	}
	binding := tx.bind(parts, verdict)

	// A call that has to wait for one limit queues on all of them, which may take longer.
	untilRoom := commonWait(parts, call)
	if verdict.Allowed && untilRoom > call.minDelay {
		peek.minDelay = untilRoom
		if err := tx.decideParts(parts, peek, false); err != nil {
			return err
		}
		if binding = tx.bind(parts, verdict); !verdict.Allowed && call.minDelay == 0 {
			verdict.RetryAfterMs = min(verdict.RetryAfterMs, untilRoom.Milliseconds())
		}
	}
	if verdict.Allowed {
		call.minDelay = commonWait(parts, call)
	}

	if !call.peek {
		// There can be no error that the peek did not meet.
		refused := !verdict.Allowed && !call.force
		if err := tx.decideParts(parts, call, refused); err != nil {
			return err
		}
		if !refused || anyStartsLockout(parts) {
			binding = tx.bind(parts, verdict)
		}
		tx.tally(binding.Key, binding.Algorithm, verdict)
	}
	switch {
	case verdict.Allowed:
		verdict.RetryAfterMs = call.minDelay.Milliseconds()
	case verdict.RetryAfterMs > 0 && !call.force:
		tx.waitOutTokens(parts, call, verdict)
	}
	return nil
}

// commonWait returns the longest wait that a part which allows the call has given it.
func commonWait(parts []Part, call callOptions) time.Duration {
	wait := call.minDelay
	for i := 0; call.delay != 0 && i < len(parts); i++ {
		if p := &parts[i]; p.Decision.Allowed && !p.Shadow {
			wait = max(wait, time.Duration(p.Decision.RetryAfterMs)*time.Millisecond)
		}
	}
	return wait
}

// startsLockout is for a part that has been peeked at.
func (p *Part) startsLockout() bool { return !p.Decision.Allowed && p.Lockout != 0 }

func anyStartsLockout(parts []Part) bool {
	for i := range parts {
		if parts[i].startsLockout() {
			return true
		}
	}
	return false
}

// decideParts decides on each part with the options of the whole group. If the group
// is refused, it leaves out those that would start no lockout. Neighbours with one
// key share the work of loading and storing it.
func (tx *Tx) decideParts(parts []Part, call callOptions, refused bool) error {
	for len(parts) > 0 {
		n := 1
		for n < len(parts) && parts[n].Key.Equal(parts[0].Key) {
			n++
		}
		if !refused || anyStartsLockout(parts[:n]) {
			if err := tx.decideOnKey(parts[:n], call, refused); err != nil {
				return err
			}
		}
		parts = parts[n:]
	}
	return nil
}

func (tx *Tx) decideOnKey(parts []Part, call callOptions, refused bool) error {
	s, err := tx.findTyped(parts[0].Key, RateLimit)
	if err != nil {
		return err
	}
	limits := tx.loadLimits(s)
	var changed, charged bool
	for i := 0; i < len(parts) && err == nil; i++ {
		p := &parts[i]
		if refused && !p.startsLockout() {
			continue
		}
		var changedNow bool
		call.swap(p)
		changedNow, err = limits.Decide(&p.Request, tx.now, &p.Decision)
		call.swap(p)
		p.Decision.ToWallClock(tx.skewMs)
		changed, charged = changed || changedNow, charged || changedNow && (p.Decision.Allowed || call.force) && !call.peek
	}
	switch {
	case charged:
		tx.storeLimits(s, limits)
	case changed:
		tx.storeUncharged(s, limits)
	}
	return err
}

// waitOutTokens lengthens the wait of a refused group until all its parts pass at
// once. A part that passes now as a repeat may be a new call by the time that the
// others pass, and then have to wait itself. Each can do so only once.
func (tx *Tx) waitOutTokens(parts []Part, call callOptions, verdict *limit.Decision) {
	for again := true; again; {
		again = false
		for i := range parts {
			p := &parts[i]
			if p.ID == "" || p.Shadow {
				continue
			}
			call.swap(p)
			wait := tx.loadLimits(tx.find(p.Key)).WaitFrom(&p.Request, tx.now+verdict.RetryAfterMs)
			call.swap(p)
			switch wait {
			case 0:
			case limit.Never:
				verdict.RetryAfterMs = limit.Never
				return
			default:
				verdict.RetryAfterMs, again = verdict.RetryAfterMs+wait, true
			}
		}
	}
}

// bind sets the verdict of a group, and returns the part to which it is due.
func (tx *Tx) bind(parts []Part, verdict *limit.Decision) (binding *Part) {
	*verdict = limit.Decision{Allowed: true, Limit: limit.NoLimit, Remaining: limit.NoLimit, ResetAtMs: tx.UnixMilli()}
	binding = &parts[0]
	var shadow *Part
	for i := range parts {
		switch p := &parts[i]; {
		case !p.Shadow || p.Decision.Banned:
			if p.Decision.Tighter(verdict) {
				*verdict, binding = p.Decision, p
			}
		case !p.Decision.Allowed:
			shadow = p
		}
	}
	if verdict.Allowed && shadow != nil {
		verdict.WouldRefuse, binding = true, shadow
	}
	return binding
}

// checkParts finds the faults that no part has by itself.
func (tx *Tx) checkParts(parts []Part) error {
	if len(parts) > MaxGroup {
		return errGroupTooLarge
	}
	for i := range parts {
		var buf [limit.MaxPerKey]*limit.Request
		sharing := append(buf[:0], &parts[i].Request)
		for j := i + 1; j < len(parts); j++ {
			if !parts[i].Key.Equal(parts[j].Key) {
				continue
			}
			if parts[i].SameCount(&parts[j].Limit) {
				return fmt.Errorf("limits %d and %d are one count, with the same algorithm and window on the key %s",
					i+1, j+1, ascii.Quote(parts[i].Key.name))
			}
			sharing = append(sharing, &parts[j].Request)
		}
		// Each part checks that its key has room for it, but not for the others too.
		if len(sharing) > 1 && (i == 0 || !parts[i].Key.Equal(parts[i-1].Key)) {
			err := tx.withLimits(parts[i].Key, func(limits *limit.Set) (bool, error) { return false, limits.CheckRoom(tx.now, sharing...) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// DecideUnder is DecideAll for several limits on one key, or for none. The options
// that belong to a call are those of call.
//
// A limit with a lockout is shut by any lockout on the key, so that editing its
// window or algorithm frees nobody.
func (tx *Tx) DecideUnder(k Key, limits []limit.Limit, call *limit.Request, verdict *limit.Decision) error {
	switch {
	case len(limits) == 0:
		return tx.decideUnlimited(k, call, verdict)
	case len(limits) == 1 && !limits[0].Shadow:
		call.Limit, call.AnyLockout = limits[0], limits[0].Lockout != 0
		return tx.Decide(k, call, verdict)
	}
	tx.parts = tx.parts[:0]
	for i := range limits {
		call.Limit, call.AnyLockout = limits[i], limits[i].Lockout != 0 && !limits[i].Shadow
		tx.parts = append(tx.parts, Part{Key: k, Request: *call})
	}
	defer clear(tx.parts)
	return tx.DecideAll(tx.parts, verdict)
}

func (tx *Tx) decideUnlimited(k Key, call *limit.Request, d *limit.Decision) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		limits.Unlimited(tx.now, d)
		if d.ToWallClock(tx.skewMs); !call.Peek {
			tx.tally(k, 0, d)
		}
		return false, nil
	})
}
