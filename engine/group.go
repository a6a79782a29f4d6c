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

// callOptions are the options that the parts of a group share.
type callOptions struct {
	peek, force     bool
	delay, minDelay time.Duration
	// rehearsal marks the peek that comes before a real call. Like that call, it
	// raises the rates of buckets, so that the wait of a refusal holds.
	rehearsal bool
}

func optionsOf(parts []Part) (o callOptions) {
	for i := range parts {
		p := &parts[i]
		o = callOptions{o.peek || p.Peek, o.force || p.Force, max(o.delay, p.Delay), max(o.minDelay, p.MinDelay), false}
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
	return tx.decideAll(parts, verdict, true)
}

func (tx *Tx) decideAll(parts []Part, verdict *limit.Decision, tallied bool) error {
	call := optionsOf(parts)
	switch {
	case call.force && call.peek:
		return limit.ErrForcedPeek
	case call.force && call.delay != 0:
		return limit.ErrForcedDelay
	}
	defer tx.unload()
	if err := tx.checkParts(parts); err != nil {
		return err
	}
	peek := call
	peek.peek, peek.rehearsal = true, !call.peek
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
	if len(parts) == 1 && !call.peek && !refused && tx.chargePart(&parts[0], call) {
		return nil
	}
	limits, err := tx.loadForGroup(parts[0].Key)
	if err != nil {
		return err
	}
	var changed, charged bool
	for i := 0; i < len(parts) && err == nil; i++ {
		p := &parts[i]
		if refused && !p.startsLockout() {
			continue
		}
		if call.rehearsal && p.Algorithm == limit.Bucket && limits.RaiseRate(&p.Request, tx.now) {
			changed = true
		}
		var changedNow bool
		call.swap(p)
		changedNow, err = limits.DecideWith(&tx.token, &p.Request, tx.now, &p.Decision)
		call.swap(p)
		p.Decision.ToWallClock(tx.skewMs)
		changed, charged = changed || changedNow, charged || changedNow && (p.Decision.Allowed || call.force) && !call.peek
	}
	if !changed {
		return err
	}
	if tx.unload(); charged {
		tx.storeLimits(&tx.slot, limits)
	} else {
		tx.storeUncharged(&tx.slot, limits)
	}
	return err
}

// chargePart is chargeRecord for a part that has its key to itself.
func (tx *Tx) chargePart(p *Part, call callOptions) bool {
	if p.ID != "" {
		return false
	}
	tx.unload()
	s, err := tx.findTyped(p.Key, RateLimit)
	if err != nil {
		return false
	}
	call.swap(p)
	charged := tx.chargeRecord(s, &p.Request, &p.Decision)
	if call.swap(p); charged {
		p.Decision.ToWallClock(tx.skewMs)
	}
	return charged
}

// loadForGroup returns the limits on k. They stay loaded, with the call's token,
// until they are changed or another key is needed. So a group on one key finds and
// decodes it once for all its limits and steps.
func (tx *Tx) loadForGroup(k Key) (*limit.Set, error) {
	if tx.loaded != nil && tx.slot.key.Equal(k) {
		return tx.loaded, nil
	}
	tx.unload()
	s, err := tx.findTyped(k, RateLimit)
	if err != nil {
		return nil, err
	}
	tx.loaded = tx.loadLimits(s)
	return tx.loaded, nil
}

// unload ends what loadForGroup began.
func (tx *Tx) unload() {
	if tx.loaded != nil {
		tx.loaded.Flush(&tx.token)
		tx.loaded = nil
	}
}

// waitOutTokens lengthens the wait of a refused group until all its parts pass at
// once. A part that passes now as a repeat may be a new call by the time that the
// others pass, and then have to wait itself. Each can do so only once.
func (tx *Tx) waitOutTokens(parts []Part, call callOptions, verdict *limit.Decision) {
	tx.unload()
	for again := true; again; {
		again = false
		for i := range parts {
			p := &parts[i]
			if p.ID == "" || p.Shadow {
				continue
			}
			call.swap(p)
			wait := tx.loadLimits(tx.find(p.Key)).WaitFrom(&tx.token, &p.Request, tx.now+verdict.RetryAfterMs)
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

// checkParts finds the faults that no part has by itself.
func (tx *Tx) checkParts(parts []Part) error {
	if len(parts) > MaxGroup {
		return errGroupTooLarge
	}
	if err := CheckDistinct(parts); err != nil {
		return err
	}
	var buf [limit.MaxPerKey]*limit.Request
	for i := range parts {
		sharing := append(buf[:0], &parts[i].Request)
		for j := i + 1; j < len(parts); j++ {
			if parts[i].Key.Equal(parts[j].Key) {
				sharing = append(sharing, &parts[j].Request)
			}
		}
		// Each part checks that its key has room for it, but not for the others too.
		if len(sharing) > 1 && (i == 0 || !parts[i].Key.Equal(parts[i-1].Key)) {
			limits, err := tx.loadForGroup(parts[i].Key)
			if err != nil {
				return err
			}
			if err := limits.CheckRoom(tx.now, sharing...); err != nil {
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
