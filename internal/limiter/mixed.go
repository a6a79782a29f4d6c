package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// MaxMixedParts is the most parts that a Mixed call may have.
const MaxMixedParts = 1024

// A Mixed is a call whose limits differ in whether they can refuse it, and in when
// they are charged. Envoy's calls are like that.
//
// Its parts are decided in order, and several may be on one count. A part whose key
// cannot be charged, for lack of memory or because it holds another type, is over its
// limit: proxies admit on an error. Though the call fails, a Refund, a part that is
// charged Always, and a report may have taken effect on the shards that answered.
type Mixed struct {
	// Parts may be empty, and the call is then only counted.
	Parts []MixedPart
	// Shadow admits the call whatever the limits say. They are charged as without it.
	Shadow bool

	// Allowed is the verdict.
	Allowed bool
}

// A Role says what it means for a call that one of its limits is over. A ban refuses in any role.
type Role uint8

// The roles.
const (
	// Required refuses the call.
	Required Role = iota
	// Alternative refuses the call only if all its alternatives are over.
	Alternative
)

// A Charging says when the cost of a part is charged.
type Charging uint8

// The ways of charging.
const (
	// IfAdmitted charges a cost that fits, if the call is admitted.
	IfAdmitted Charging = iota
	// IfAdmittedOrAnnounced is for callers who ask with a cost of zero first, and report the
	// true cost afterwards in a call that looks like any other. An admitted cost of zero
	// leaves an announcement on its key. If every cost that depends on the verdict is on a
	// key with an announcement, the call is a report and is charged in full. Otherwise this
	// is IfAdmitted.
	IfAdmittedOrAnnounced
	// Always charges the cost whether or not it fits, and whatever the verdict.
	Always
	// Refund gives the cost back, whatever the verdict. The part is never over.
	Refund
)

// announcedFor is how long an announcement lasts at least. It lasts twice that at most.
const announcedFor = 15 * time.Minute

// announcements is a count that is above zero while a key has an announcement. Being part
// of the key, it is saved, replicated, expired and held to the memory cap like any count.
var announcements = limit.Limit{Algorithm: limit.Counter, Max: limit.MaxAmount, Window: announcedFor, Unit: "announcements"}

// A MixedPart is one limit of a Mixed call.
type MixedPart struct {
	Key   engine.Key
	Limit limit.Limit
	// Cost zero asks whether more has been used than the limit allows.
	Cost     int64
	Role     Role
	Charging Charging
	// Shadow lets the part pass though it is over. Unlike Limit.Shadow, it uses the same
	// count as the enforced limit, so that the count survives a change of mode.
	Shadow bool

	// Decision is what this limit alone says, as of NowMs by its shard's clock.
	// NowMs is zero if that shard failed, and another refused the call.
	Decision limit.Decision
	NowMs    int64

	remainingBefore int64 // Decision.Remaining, should the part not be charged
	announced       bool
	charged         bool   // a cost that depends on the verdict has been charged
	receipt         string // the token by which that, or an announcement, can be taken back
}

// Over reports whether the part counts against its call.
func (p *MixedPart) Over() bool { return !p.Decision.Allowed && (!p.Shadow || p.Decision.Banned) }

// conditional reports whether the charge depends on the verdict.
func (p *MixedPart) conditional() bool { return p.Charging < Always }

// refuses reports whether the part refuses its call, whatever the others say.
func (p *MixedPart) refuses() bool { return p.Over() && (p.Role == Required || p.Decision.Banned) }

// mixedParts are those of a call, or of one shard's share of it.
type mixedParts []MixedPart

func (parts mixedParts) validate() error {
	if len(parts) > MaxMixedParts {
		return fmt.Errorf("one call can name at most %d limits", MaxMixedParts)
	}
	for i := range parts {
		p := &parts[i]
		if p.Role > Alternative || p.Charging > Refund || p.Limit.Algorithm == limit.Lease || p.Limit.Shadow || p.Limit.Lockout != 0 {
			return errors.New("a part needs a role, a way of charging, and a limit that is no lease or shadow and has no lockout")
		}
		if err := cmp.Or(p.Limit.ValidateLimit(), limit.Cost{Amount: p.Cost}.Validate()); err != nil {
			return err
		}
	}
	return nil
}

func (parts mixedParts) keys(yield func(engine.Key) bool) {
	for i := range parts {
		if !yield(parts[i].Key) {
			return
		}
	}
}

// admit reports whether parts that have been looked at admit their call.
func (parts mixedParts) admit() bool {
	var anyAlternative, anyPasses bool
	for i := range parts {
		switch p := &parts[i]; {
		case p.refuses():
			return false
		case p.Role == Alternative:
			anyAlternative, anyPasses = true, anyPasses || !p.Over()
		}
	}
	return anyPasses || !anyAlternative
}

// leaveCostUncharged reports whether a verdict leaves any cost uncharged.
func (parts mixedParts) leaveCostUncharged(admitted bool) bool {
	for i := range parts {
		if p := &parts[i]; p.conditional() && p.Cost != 0 && (!admitted || !p.Decision.Allowed) {
			return true
		}
	}
	return false
}

// areReport reports whether every cost that depends on the verdict was announced.
func (parts mixedParts) areReport() bool {
	for i := range parts {
		if p := &parts[i]; p.conditional() && p.Cost != 0 && !p.announced {
			return false
		}
	}
	return true
}

// Validate implements Request.
func (m *Mixed) Validate() error { return mixedParts(m.Parts).validate() }

func (m *Mixed) keys(yield func(engine.Key) bool) { mixedParts(m.Parts).keys(yield) }

func (m *Mixed) apply(in Scope, l *Limiter) error {
	parts := mixedParts(m.Parts)
	parts.look(in, l)
	admitted, report := parts.admit(), false
	if parts.leaveCostUncharged(admitted) {
		parts.findAnnouncements(in)
		report = parts.areReport()
	}
	if err := parts.charge(in, admitted, report); err != nil {
		return err
	}
	binding, verdict := m.conclude(admitted)
	in.Tx.Tally(binding.Key, binding.Limit.Algorithm, &verdict)
	return nil
}

// conclude sets the results once all is charged. It returns the verdict to tally, and
// the part to which it is due.
func (m *Mixed) conclude(admitted bool) (binding *MixedPart, verdict limit.Decision) {
	m.Allowed = admitted || m.Shadow
	verdict = limit.Decision{Allowed: m.Allowed, WouldRefuse: m.Allowed && !admitted}
	binding = &m.Parts[0]
	for i := range m.Parts {
		p := &m.Parts[i]
		if p.conditional() && !p.charged && p.Decision.Allowed && !admitted {
			p.Decision.Remaining = p.remainingBefore
		}
		if p.bindsBefore(binding, admitted) {
			binding = p
		}
	}
	verdict.WouldRefuse = verdict.WouldRefuse || admitted && binding.Shadow && !binding.Decision.Allowed
	return binding, verdict
}

// bindsBefore reports whether the verdict is due to p rather than to other.
func (p *MixedPart) bindsBefore(other *MixedPart, admitted bool) bool {
	switch {
	case p.refuses() != other.refuses():
		return p.refuses()
	case p.Over() != other.Over(): // an alternative that is over binds only a refusal
		return p.Over() != admitted
	}
	return p.Decision.Tighter(&other.Decision)
}

func (m *Mixed) arguments(c *codec) {
	list(c, &m.Parts, MaxMixedParts, c.mixedArguments)
	c.flag(&m.Shadow)
	if len(m.Parts) == 0 { // DoIn answers such a call itself
		c.in.Fail()
	}
}

func (m *Mixed) results(c *codec) {
	c.flag(&m.Allowed)
	for i := range m.Parts {
		c.mixedResults(&m.Parts[i])
	}
}

func (c *codec) mixedArguments(p *MixedPart) {
	c.key(&p.Key)
	c.limit(&p.Limit)
	number(c, &p.Cost)
	number(c, &p.Role)
	number(c, &p.Charging)
	c.flag(&p.Shadow)
}

func (c *codec) mixedResults(p *MixedPart) {
	c.decision(&p.Decision)
	c.numbers(&p.NowMs, &p.remainingBefore)
	c.flag(&p.announced)
	c.flag(&p.charged)
	c.text(&p.receipt)
}
