package limiter

import (
	"errors"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// A shortage says what a Mixed call may not store. A call that hits the memory cap is
// undone and tried again with the next shortage, so that it ends in a verdict, not an error.
type shortage uint8

const (
	noShortage shortage = iota
	// noNewKeys puts the parts whose keys are absent over their limits.
	noNewKeys
	// noCharges puts every part that would store something over its limit.
	noCharges
)

// look decides each part, and applies those that do not depend on the verdict.
func (parts mixedParts) look(in Scope, l *Limiter) {
	for i := range parts {
		p := &parts[i]
		p.NowMs, p.announced, p.charged, p.receipt = in.Tx.UnixMilli(), false, false, ""
		if err := p.look(in, parts[:i].pendingOn(p)); err != nil {
			p.Decision = limit.Decision{Limit: p.Limit.Max, RetryAfterMs: limit.Never, ResetAtMs: p.NowMs}
			l.Warnings.Warn("refusing calls on a key that cannot be charged", "key", string(p.Key.Name()), "error", err)
		}
	}
}

// pendingOn returns what these parts will charge to the count of p, if the call is admitted.
func (parts mixedParts) pendingOn(p *MixedPart) (cost int64) {
	for i := range parts {
		if q := &parts[i]; q.Key.Equal(p.Key) && q.conditional() && q.Decision.Allowed && q.Limit.SameCount(&p.Limit) {
			cost += q.Cost
		}
	}
	return cost
}

func (p *MixedPart) look(in Scope, pending int64) error {
	tx, d := in.Tx, &p.Decision
	if p.Charging == Refund {
		return p.refund(in)
	}
	if p.lacksMemory(in) {
		return engine.ErrFull
	}
	r := limit.Request{Limit: p.Limit, Cost: pending + p.Cost, Peek: true}
	err := tx.Charge(p.Key, &r, d)
	if err == nil && r.Cost == 0 && d.Remaining == 0 {
		// A cost of zero passes any limit, but here it has to be refused by one that is overdrawn.
		if used, _ := tx.Used(p.Key, &p.Limit); used > d.Limit {
			r.Cost = 1
			err = tx.Charge(p.Key, &r, d)
		}
	}
	if err == nil && !d.Allowed && p.Limit.Algorithm == limit.Bucket {
		r.Peek = false // a higher rate applies from this call on, and a peek does not store it
		err = tx.Charge(p.Key, &r, d)
	}
	p.remainingBefore, d.Remaining = d.Remaining, max(0, d.Remaining-r.Cost)
	if err == nil && p.Charging == Always && p.Cost != 0 {
		err = p.force(tx)
	}
	return err
}

func (p *MixedPart) refund(in Scope) error {
	if in.shortage < noCharges {
		if err := in.Tx.Refund(p.Key, &p.Limit, p.Cost); err != nil {
			return err
		}
	}
	return in.Tx.Charge(p.Key, &limit.Request{Limit: p.Limit, Peek: true}, &p.Decision)
}

// lacksMemory reports whether the shortage leaves no room for what p would store.
func (p *MixedPart) lacksMemory(in Scope) bool {
	if in.shortage == noShortage || p.Cost == 0 && p.Charging != IfAdmittedOrAnnounced {
		return false
	}
	return in.shortage > noNewKeys || in.Tx.Type(p.Key) == engine.None
}

// force charges the cost of a part that has been looked at.
func (p *MixedPart) force(tx *engine.Tx) error {
	var after limit.Decision
	err := tx.Charge(p.Key, new(p.request()), &after)
	p.Decision.ResetAtMs = after.ResetAtMs
	if !p.Decision.Allowed && !after.Allowed { // the charge has made the wait longer
		p.Decision.RetryAfterMs = after.RetryAfterMs
	}
	return err
}

func (p *MixedPart) announces(in Scope) bool {
	return p.Cost == 0 && p.Charging == IfAdmittedOrAnnounced && !p.lacksMemory(in)
}

// request returns what charges the cost of p, or if it has none, makes its announcement.
func (p *MixedPart) request() limit.Request {
	if p.Cost == 0 {
		return limit.Request{Limit: announcements, Cost: 1, Force: true}
	}
	return limit.Request{Limit: p.Limit, Cost: p.Cost, Force: true}
}

func (parts mixedParts) findAnnouncements(in Scope) {
	for i := range parts {
		if p := &parts[i]; p.Charging == IfAdmittedOrAnnounced && p.Cost != 0 && !p.lacksMemory(in) {
			used, _ := in.Tx.Used(p.Key, &announcements) // a key of another type has none
			p.announced = used > 0
		}
	}
}

// charge makes the charges that depend on the verdict, and have not been made.
func (parts mixedParts) charge(in Scope, admitted, report bool) (err error) {
	for i := range parts {
		switch p := &parts[i]; {
		case admitted && p.announces(in):
			_ = in.Tx.Charge(p.Key, new(p.request()), new(limit.Decision)) // a key that cannot take this has been found over, and logged
		case !p.conditional() || p.charged || p.Cost == 0:
		case report || admitted && p.Decision.Allowed:
			p.charged, err = true, errors.Join(err, p.force(in.Tx))
		}
	}
	return err
}

// reserve is charge for a call that is admitted so far, in a way that can be taken back.
func (parts mixedParts) reserve(in Scope) error {
	for i := range parts {
		switch p := &parts[i]; {
		case p.announces(in):
			_, _ = p.reserve(in.Tx) // a key that cannot take this has been found over, and logged
		case p.conditional() && p.Cost != 0 && p.Decision.Allowed:
			after, err := p.reserve(in.Tx)
			if err != nil {
				return err
			}
			p.charged, p.Decision.ResetAtMs = true, after.ResetAtMs
		}
	}
	return nil
}

func (p *MixedPart) reserve(tx *engine.Tx) (after limit.Decision, err error) {
	var receipt [1]limit.Receipt
	err = tx.Reserve([]engine.Part{{Key: p.Key, Request: p.request()}}, receipt[:], &after)
	p.receipt = receipt[0].Token
	return after, err
}

// chargeReport charges every cost, and keeps those that were reserved from being taken back.
func (parts mixedParts) chargeReport(in Scope) error {
	for i := range parts {
		if parts[i].Cost != 0 {
			parts[i].receipt = ""
		}
	}
	return parts.charge(in, false, true)
}

func (parts mixedParts) takeBack(in Scope) {
	for i := range parts {
		if p := &parts[i]; p.receipt != "" {
			_ = in.Tx.TakeBack(p.Key, new(p.request().Limit), limit.Receipt{Token: p.receipt}) // a key of another type has lost the charge anyway
			p.charged, p.receipt = false, ""
		}
	}
}
