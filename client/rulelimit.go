package client

import (
	"cmp"
	"time"

	"rlserver/engine/limit"
)

// This file is the part of the history that learns limits from the server's answers,
// for rules that the client has no copy of.

// ruleMemory is how long the largest limit under a prefix is remembered after
// the server last reported it.
const ruleMemory = 24 * time.Hour

// A ruleLimit is what the server's answers reveal of a rule.
type ruleLimit struct{ limit, spanMs, until int64 }

// recordRule keeps the largest limit that the server has applied under a prefix, in
// each unit.
func (h *history) recordRule(c *charge, a *allowance, now int64) {
	key := cacheKey{hashName(c.prefix, ""), c.key.kind}
	set := h.rules.lock(key.name)
	defer set.Unlock()
	r := set.find(key)
	if r == nil {
		slot, _ := set.lowest(func(r *ruleLimit) int64 { return r.until - now })
		set.keys[slot], r = key, &set.values[slot]
		*r = ruleLimit{}
	}
	if a.limit > r.limit || now >= r.until {
		*r = ruleLimit{limit: a.limit}
	}
	if a.limit == r.limit {
		r.spanMs, r.until = max(r.spanMs, a.spanMs), now+ruleMemory.Milliseconds()
	}
}

// ruleFor returns the limit that the server last applied to a rule's key. For a
// key that it has not answered, that is the largest under the same prefix, so
// that one key's strict rule does not refuse the others.
func (h *history) ruleFor(c *charge, now int64) (most, spanMs int64) {
	most = limit.NoLimit
	key := cacheKey{hashName(c.prefix, ""), c.key.kind}
	rules := h.rules.lock(key.name)
	if r := rules.find(key); r != nil && now < r.until && r.limit > 0 {
		most, spanMs = r.limit, r.spanMs
	}
	rules.Unlock()

	set := h.allowances.lock(c.key.name)
	defer set.Unlock()
	if a := set.find(c.key); a != nil {
		return a.limit, cmp.Or(a.spanMs, spanMs)
	}
	return most, spanMs
}

// ruleKinds returns the kinds of the counts that are remembered for a name under its rule.
func (h *history) ruleKinds(name uint64) (kinds []uint64) {
	set := h.allowances.lock(name)
	defer set.Unlock()
	for _, key := range set.keys {
		if key.name == name && key.kind == unitOfKind(key.kind)|kindRule {
			kinds = append(kinds, key.kind)
		}
	}
	return kinds
}
