package engine

import (
	"fmt"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// MaxParts is the most limits that one call can name.
const MaxParts = 32

// MaxGroup is the most parts that DecideAll takes. It is above MaxParts, since a
// call that names keys gets their limits from rules and plans.
const MaxGroup = MaxParts * limit.MaxPerKey

// ErrTooManyParts is returned for a group of more than MaxParts.
var ErrTooManyParts = fmt.Errorf("one call can name at most %d limits", MaxParts)

// A Part is one limit of a group.
type Part struct {
	Key Key
	limit.Request
	// Decision is set to what this limit alone would say. A shadow limit that
	// would refuse says so here.
	Decision limit.Decision
}

// DecideAll charges every part or none, and sets verdict to the decision that
// binds. There must be at least one, and each must be valid. If any is a peek,
// all are, and if any is forced, all are.
func (tx *Tx) DecideAll(parts []Part, verdict *limit.Decision) error {
	var peek, force bool
	for i := range parts {
		peek, force = peek || parts[i].Peek, force || parts[i].Force
	}
	if peek && force {
		return limit.ErrForcedPeek
	}
	if err := tx.checkParts(parts); err != nil {
		return err
	}
	for i := range parts {
		if err := tx.decidePart(&parts[i], true, force); err != nil {
			return err
		}
	}
	tx.bind(parts, verdict)
	if !peek {
		// Where the group is refused, a part that refuses may yet start a lockout.
		for i := range parts {
			if p := &parts[i]; verdict.Allowed || force || !p.Decision.Allowed && p.Lockout != 0 {
				if err := tx.decidePart(p, false, force); err != nil {
					return err // there can be none that the peek did not meet
				}
			}
		}
		binding := tx.bind(parts, verdict)
		tx.tally(binding.Key, binding.Algorithm, verdict)
	}
	if verdict.RetryAfterMs > 0 && !force {
		tx.waitOutTokens(parts, verdict)
	}
	return nil
}

// decidePart decides on one part with the options of the whole group.
func (tx *Tx) decidePart(p *Part, peek, force bool) error {
	ownPeek, ownForce := p.Peek, p.Force
	p.Peek, p.Force = peek, force
	err := tx.decide(p.Key, &p.Request, &p.Decision)
	p.Peek, p.Force = ownPeek, ownForce
	return err
}

// waitOutTokens lengthens the wait of a refused group until all its parts pass at
// once. A part that passes now as a repeat may be a new call by the time that the
// others pass, and then have to wait itself. Each can do so only once.
func (tx *Tx) waitOutTokens(parts []Part, verdict *limit.Decision) {
	for again := true; again; {
		again = false
		for i := range parts {
			p := &parts[i]
			if p.ID == "" || p.Shadow {
				continue
			}
			switch wait := tx.loadLimits(tx.find(p.Key)).WaitFrom(&p.Request, tx.now+verdict.RetryAfterMs); wait {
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
	if len(parts) > MaxParts {
		return ErrTooManyParts
	}
	for i := range parts {
		sharing := 0
		for j := range parts[:i] {
			if !parts[i].Key.Equal(parts[j].Key) {
				continue
			}
			if sharing++; parts[i].SameCount(&parts[j].Limit) {
				return fmt.Errorf("limits %d and %d are one count, with the same algorithm and window on the key %s",
					j+1, i+1, ascii.Quote(parts[i].Key.name))
			}
		}
		if sharing > 0 {
			if err := tx.checkRoom(parts[i].Key, parts[:i+1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRoom fails if k cannot take all the new limits that parts have for it.
func (tx *Tx) checkRoom(k Key, parts []Part) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) {
		var buf [MaxParts]*limit.Request
		requests := buf[:0]
		for i := range parts {
			if parts[i].Key.Equal(k) {
				requests = append(requests, &parts[i].Request)
			}
		}
		return false, limits.CheckRoom(tx.now, requests...)
	})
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
