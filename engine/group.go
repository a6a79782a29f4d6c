package engine

import (
	"fmt"
	"time"

	"rlserver/engine/limit"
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

// hasKeyOf is Key.Equal without copying the keys.
func (p *Part) hasKeyOf(other *Part) bool {
	return p.Key.hash == other.Key.hash && string(p.Key.name) == string(other.Key.name)
}

// neighbours returns how many parts in a row have the key of the first.
func neighbours(parts []Part) int {
	n := 1
	for n < len(parts) && parts[n].hasKeyOf(&parts[0]) {
		n++
	}
	return n
}

// callOptions are the options that the parts of a group share.
type callOptions struct {
	peek, force     bool
	delay, minDelay time.Duration
	// raisesRates marks the peek that comes before a real call. Like that call, it
	// raises the rates of buckets, so that a refusal's wait goes by the new rates.
	raisesRates bool
}

func optionsOf(parts []Part) (o callOptions) {
	for i := range parts {
		p := &parts[i]
		o.peek, o.force = o.peek || p.Peek, o.force || p.Force
		o.delay, o.minDelay = max(o.delay, p.Delay), max(o.minDelay, p.MinDelay)
	}
	return o
}

// swap exchanges o with the options of a part. A second swap gives the part its own back.
func (o *callOptions) swap(p *Part) {
	o.peek, p.Peek = p.Peek, o.peek
	o.force, p.Force = p.Force, o.force
	o.delay, p.Delay = p.Delay, o.delay
	o.minDelay, p.MinDelay = p.MinDelay, o.minDelay
}

// DecideAll charges every part or none, and sets verdict to the decision that
// binds. There must be at least one, and each must be valid. If any is a peek,
// all are, and if any is forced, all are. All have the longest Delay and MinDelay
// of any, and are charged for one moment.
func (tx *Tx) DecideAll(parts []Part, verdict *limit.Decision) error {
	return tx.decideAll(parts, verdict, true)
}

// decideAll makes two passes: it peeks at every part, and then charges them all if
// all allow the call. If some refuse, the second pass only starts their lockouts.
func (tx *Tx) decideAll(parts []Part, verdict *limit.Decision, tallied bool) error {
	call := optionsOf(parts)
	switch {
	case call.force && call.peek:
		return limit.ErrForcedPeek
	case call.force && call.delay != 0:
		return limit.ErrForcedDelay
	}
	defer tx.closeLimits()
	if err := tx.checkParts(parts); err != nil {
		return err
	}
	peek := call
	peek.peek, peek.raisesRates = true, !call.peek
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
		charge := call
		if refused { // so that the same parts refuse, and none is charged
			charge.minDelay = peek.minDelay
		}
		if err := tx.decideParts(parts, charge, refused); err != nil {
			return err
		}
		if !refused || anyStartsLockout(parts) {
			binding = tx.bind(parts, verdict)
		}
		if tallied {
			tx.tally(binding.Key, binding.Algorithm, verdict)
		}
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

// startsLockout reports whether a part that has been peeked at refuses, and has a lockout.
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
		n := neighbours(parts)
		if !refused || anyStartsLockout(parts[:n]) {
			if err := tx.decideOnKey(parts[:n], call, refused); err != nil {
				return err
			}
		}
		parts = parts[n:]
	}
	return nil
}

// decideOnKey is decideParts for parts on one key. It stores the key if they changed it.
func (tx *Tx) decideOnKey(parts []Part, call callOptions, refused bool) error {
	o, err := tx.openLimits(parts[0].Key)
	if err != nil {
		return err
	}
	var changed, charged bool
	for i := 0; i < len(parts) && err == nil; i++ {
		p := &parts[i]
		if refused && !p.startsLockout() {
			continue
		}
		if call.raisesRates && p.Algorithm == limit.Bucket && o.limits.RaiseRate(&p.Request, tx.now) {
			changed = true
		}
		var changedNow bool
		call.swap(p)
		changedNow, err = o.limits.DecideWith(&o.token, &p.Request, tx.now, &p.Decision)
		call.swap(p)
		p.Decision.ToWallClock(tx.skewMs)
		changed = changed || changedNow
		charged = charged || changedNow && (p.Decision.Allowed || call.force) && !call.peek
	}
	if !changed {
		return err
	}
	s, limits := tx.find(o.key), o.limits
	o.close()
	if charged {
		tx.storeLimits(s, limits)
	} else {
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
			o, _ := tx.openLimits(p.Key) // the peek has already opened it without error
			o.limits.Flush(&o.token)
			call.swap(p)
			wait := o.limits.WaitFrom(&o.token, &p.Request, tx.now+verdict.RetryAfterMs)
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
	return &parts[limit.Bind(verdict, tx.UnixMilli(), len(parts), func(i int) (*limit.Decision, bool) { return &parts[i].Decision, parts[i].Shadow })]
}

// checkParts returns an error if parts that are each valid cannot be charged together.
func (tx *Tx) checkParts(parts []Part) error {
	if len(parts) > MaxGroup {
		return errGroupTooLarge
	}
	if err := CheckDistinct(parts); err != nil {
		return err
	}
	var buf [limit.MaxPerKey]*limit.Request
	for ; len(parts) > 1; parts = parts[neighbours(parts):] {
		sharing := buf[:0]
		for i := range parts {
			if parts[i].hasKeyOf(&parts[0]) {
				sharing = append(sharing, &parts[i].Request)
			}
		}
		// Each part checks that its key has room for it, but not for the others too.
		if len(sharing) > 1 {
			o, err := tx.openLimits(parts[0].Key)
			if err != nil {
				return err
			}
			if err := o.limits.CheckRoom(tx.now, sharing...); err != nil {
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
	b := tx.buffers()
	b.parts = b.parts[:0]
	for i := range limits {
		call.Limit, call.AnyLockout = limits[i], limits[i].Lockout != 0 && !limits[i].Shadow
		b.parts = append(b.parts, Part{Key: k, Request: *call})
	}
	defer clear(b.parts)
	return tx.DecideAll(b.parts, verdict)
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
