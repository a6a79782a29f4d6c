package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

// A LimitDecision is what one limit of a rule said of a call.
type LimitDecision struct {
	// Part is the place in the group of the key that has the limit.
	Part int
	// Rule is the pattern of the key's rule, and Plan the name of its plan. Each is
	// empty unless the key's limits came from it.
	Rule, Plan string
	// Algorithm is "sliding", "fixed", "counter", "bucket" or "lease". It is "ban"
	// for a banned key that has no limit.
	Algorithm string
	// Window is a duration or a period of the calendar, such as "1m" or "month".
	Window string
	// Unit is empty for a limit that counts calls.
	Unit   string
	Shadow bool
	// Used is what counts after the call. It can be above Limit.
	Used int64
	// Decision is what this limit alone would say.
	Decision
}

// A line is one limit's entry in the reply to RL.CHECK with VERBOSE: a LimitDecision
// whose decision is still in the engine's form.
type line struct {
	LimitDecision
	decision limit.Decision
}

// kind returns which of its key's counts in the history the line belongs to.
func (l *line) kind() uint64 {
	if l.Algorithm == limit.Lease.String() {
		return kindLease
	}
	return unitBits(l.Unit) | kindRule
}

// A check is the operation of a call on one or more keys under their rules, that
// wants each limit's line: RL.CHECK with VERBOSE.
type check struct {
	client   *Client
	subjects []subject
	call     limit.Call
	*findings
}

// A subject is a key of a check.
type subject struct {
	prefix, name, plan string
	hash               uint64
	// unknown is set in an outage if the client's own rules have nothing for the key.
	unknown bool
}

// findings are filled in by whatever answers a check.
//
// The history cannot hold every limit of a key. It has one count for the key's
// leases, and one for each unit, which follows the tightest limit in that unit.
type findings struct {
	lines     []line
	counts    []count
	decisions []limit.Decision // for each of counts
}

type count struct {
	place int // in subjects
	kind  uint64
}

var errPartsDiffer = errors.New("rlserver: a group of rules is one call, so only the Plan can differ between its parts: give other options to Allow")

// newCheck returns the check that requests under rules make together.
func newCheck(requests []request) (check, error) {
	first := &requests[0]
	c := check{
		client: first.limiter.client, subjects: make([]subject, len(requests)), findings: new(findings),
		call: limit.Call{Request: first.Request, Costs: first.costs, Verbose: true},
	}
	for i := range requests {
		r := &requests[i]
		if r.Request != first.Request || !slices.Equal(r.costs, first.costs) {
			return c, errPartsDiffer
		}
		c.subjects[i] = subject{prefix: r.limiter.prefix, name: r.name(), plan: r.plan, hash: hashName(r.limiter.prefix, r.key)}
		if earlier := &c.subjects[c.placeOf(c.subjects[i].name)]; !strings.EqualFold(earlier.plan, r.plan) {
			return c, fmt.Errorf("rlserver: the key %.64q is named twice, with different plans", earlier.name)
		}
	}
	c.call.ID = holderOf(&c.call.Request)
	return c, nil
}

// holderOf returns a call's token. A peek that has none gets a placeholder, because
// a rule with a lease rejects a call without a token.
func holderOf(r *limit.Request) string {
	if r.Peek && r.ID == "" && r.TTL == 0 {
		return "\x00peek"
	}
	return r.ID
}

func checkAll(ctx context.Context, fallback Fallback, requests []request) (Verdict, error) {
	c, err := newCheck(requests)
	if err != nil {
		return Verdict{}, err
	}
	d, err := decide(ctx, c.client, fallback, c)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Decision: d, Parts: make([]Decision, len(requests)), Limits: make([]LimitDecision, len(c.lines))}
	for i := range v.Parts {
		place := c.placeOf(c.subjects[i].name)
		v.Parts[i] = newDecision(c.bind(func(of count) bool { return of.place == place }), d.Cause)
	}
	for i, l := range c.lines {
		v.Limits[i], v.Limits[i].Decision = l.LimitDecision, newDecision(l.decision, d.Cause)
	}
	return v, nil
}

// placeOf returns where a key is first named, or -1.
func (c check) placeOf(name string) int {
	return slices.IndexFunc(c.subjects, func(s subject) bool { return s.name == name })
}

// bind returns the verdict of the lines and counts that are picked.
func (c check) bind(picked func(count) bool) (verdict limit.Decision) {
	nowMs := c.client.now().UnixMilli()
	none := unlimited(nowMs)
	limit.Bind(&verdict, nowMs, len(c.lines)+len(c.decisions), func(i int) (d *limit.Decision, shadow bool) {
		if j := i - len(c.lines); j >= 0 && picked(c.counts[j]) {
			return &c.decisions[j], false
		}
		if i < len(c.lines) && picked(count{c.lines[i].Part, c.lines[i].kind()}) {
			return &c.lines[i].decision, c.lines[i].Shadow
		}
		return &none, false
	})
	return verdict
}

// bindCounts sets the decision on each count from its lines.
func (c check) bindCounts() {
	c.decisions = nil
	decisions := make([]limit.Decision, len(c.counts))
	for i, this := range c.counts {
		decisions[i] = c.bind(func(of count) bool { return of == this })
	}
	c.decisions = decisions
}

func (c check) addCount(place int, kind uint64) {
	if !slices.Contains(c.counts, count{place, kind}) {
		c.counts = append(c.counts, count{place, kind})
	}
}

func (c check) validate() error {
	return (&limiter.Check{Keys: make([]limiter.Subject, len(c.subjects)), Call: c.call}).Validate()
}

func (c check) size() int               { return len(c.counts) }
func (c check) parts() []limit.Decision { return c.decisions }

func (c check) charge(i int) charge {
	s, kind := &c.subjects[c.counts[i].place], c.counts[i].kind
	ch := charge{
		key: cacheKey{s.hash, kind}, prefix: s.prefix, token: c.call.ID, delayMs: c.call.Delay.Milliseconds(),
		peek: c.call.Peek, force: c.call.Force, unknown: s.unknown,
	}
	var unit string
	if unit, ch.cost, ch.deferred = c.costOf(kind); unit != "" && !c.client.hasUnit(unit) {
		ch.unknown = true
	}
	return ch
}

// costOf returns what the call spends on a kind of count, and the unit if it names one.
func (c check) costOf(kind uint64) (unit string, cost int64, deferred bool) {
	if unitOfKind(kind) == 0 {
		return "", c.call.Cost, false
	}
	for _, named := range c.call.Costs {
		if unitBits(named.Unit) == unitOfKind(kind) {
			return named.Unit, named.Cost, false
		}
	}
	return "", 0, true
}
