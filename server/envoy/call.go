package envoy

import (
	"errors"
	"sync"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/ascii"
	"rlserver/internal/budget"
	"rlserver/internal/limiter"
	"rlserver/server/envoy/tree"
)

// sampleEvery is how many calls there are for each whose latency is measured.
const sampleEvery = 16

var (
	errNoDomain      = errors.New("rate limit domain must not be empty")
	errNoDescriptors = errors.New("rate limit descriptor list must not be empty")
)

// A call is one request on its way to a response. It is reused, with its buffers.
type call struct {
	encoded  []byte // the request
	request  request
	rules    []*tree.Rule // for each descriptor, or nil
	keys     []byte       // the names of those in mixed
	mixed    limiter.Mixed
	response response
	uses     uint
}

var calls = sync.Pool{New: func() any { return new(call) }}

// release keeps a call for another use, unless it has grown large.
func (c *call) release() {
	if c.bytes() <= 8*budget.SmallBytes {
		calls.Put(c)
	}
}

// bytes returns about how much memory c holds, or will once it is decided.
func (c *call) bytes() int {
	const descriptorBytes, entryBytes = 512, 48
	return 2*cap(c.encoded) + cap(c.request.descriptors)*descriptorBytes + cap(c.request.entries)*entryBytes
}

// answer sets c.response from c.encoded, for a user whose memory is counted in account.
func (s *Service) answer(c *call, user *acl.User, account *budget.Account) error {
	if c.uses++; c.uses%sampleEvery == 1 {
		defer func(start engine.Instant) { s.shared.Sample(s.shared.Now().Sub(start)) }(s.shared.Now())
	}
	q := &c.request
	c.response = response{statuses: c.response.statuses[:0]}
	switch err := q.parse(c.encoded); {
	case err != nil:
		return err
	case len(q.domain) == 0:
		return errNoDomain
	case len(q.descriptors) == 0:
		return errNoDescriptors
	case q.tooLarge:
		s.shared.Warnings.Warn("refusing a call from Envoy that has too many descriptors or entries", "descriptors", maxDescriptors, "entries", maxEntries)
		c.response.over = !s.options.Shadow
		return nil
	}
	if bytes := c.bytes(); bytes > budget.SmallBytes {
		account.Add(bytes)
		defer account.Add(-bytes)
	}

	domain := s.domains().Find(q.domain)
	if domain == nil {
		s.shared.Warnings.Warn("admitting calls for a domain that no file of --envoy-config has", "domain", ascii.Quote(q.domain))
	}
	c.findRules(domain)
	c.dropReplaced()
	if err := s.translate(c, user); err != nil {
		return err
	}
	if err := s.shared.Limiter.Do(&c.mixed); err != nil {
		return err
	}
	return s.respond(c)
}

// findRules sets the rule of each descriptor. domain is nil if the files do not have it.
func (c *call) findRules(domain *tree.Node) {
	c.rules = c.rules[:0]
	for i := range c.request.descriptors {
		var rule *tree.Rule
		switch d := &c.request.descriptors[i]; {
		case domain == nil:
		case d.override.Unit.Valid(): // one with no unit means nothing, so the files apply
			rate := tree.Rate{Requests: d.override.Requests, Unit: d.override.Unit, Multiplier: max(1, d.override.Multiplier)}.Capped()
			rule = &tree.Rule{Rate: rate, Limit: rate.Fixed()}
		default:
			rule = domain.Match(d.entries)
		}
		c.rules = append(c.rules, rule)
	}
}

func (c *call) dropReplaced() {
	replaced := map[string]bool{}
	for _, rule := range c.rules {
		for i := 0; rule != nil && i < len(rule.Replaces); i++ {
			replaced[rule.Replaces[i]] = true
		}
	}
	for i, rule := range c.rules {
		if counts(rule) && replaced[rule.Name] {
			c.rules[i] = nil
		}
	}
}

// counts reports whether a descriptor with this rule is a part of the limiter's request.
func counts(rule *tree.Rule) bool { return rule != nil && !rule.Unlimited }

// translate sets c.mixed.
func (s *Service) translate(c *call, user *acl.User) error {
	c.mixed, c.keys = limiter.Mixed{Parts: c.mixed.Parts[:0], Shadow: s.options.Shadow}, c.keys[:0]
	for i, rule := range c.rules {
		if !counts(rule) {
			continue
		}
		d, start := &c.request.descriptors[i], len(c.keys)
		c.keys = appendKey(c.keys, c.request.domain, d.entries, rule.Shared)
		if rule.Rate.Multiplier > 1 {
			c.keys = appendWindow(c.keys, rule.Rate)
		}
		if rule.Rate.Dated() && rule.Limit.Algorithm == limit.Fixed {
			windowStart, _ := rule.Rate.Window(s.shared.Now().UnixMilli())
			c.keys = appendDate(c.keys, windowStart)
		}
		key := c.keys[start:]
		if err := user.MayDecide(key); err != nil {
			return err
		}

		part := limiter.MixedPart{
			Key: engine.KeyOf(key), Limit: rule.Limit, Shadow: rule.Shadow,
			Cost: int64(max(1, c.request.hits)), Charging: charging(d, rule),
		}
		if d.hasHits {
			part.Cost = int64(min(d.hits, limit.MaxAmount))
		}
		if rule.Quota || s.options.Quota {
			part.Role = limiter.Alternative
		}
		c.mixed.Parts = append(c.mixed.Parts, part)
	}
	return nil
}

// charging says whether hits are charged though they are refused. They must be if they
// report work that is done, and should not be if they ask permission to do it. Envoy does
// not say which it is, so hits are taken for a report wherever they can be one: if the
// descriptor has its own hits_addend, or if 0 hits have announced them.
func charging(d *descriptor, rule *tree.Rule) limiter.Charging {
	switch {
	case d.negative:
		return limiter.Refund
	case rule.ChargeRefused != nil && !*rule.ChargeRefused:
		return limiter.IfAdmitted
	case rule.ChargeRefused != nil, d.hasHits && d.hits > 0:
		return limiter.Always
	}
	return limiter.IfAdmittedOrAnnounced
}
