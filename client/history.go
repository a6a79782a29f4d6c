package client

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/engine/limit"
)

// ruleMemory is how long the largest limit under a prefix is remembered after
// the server last reported it.
const ruleMemory = 24 * time.Hour

// A history remembers the server's last answer for each count, so that FailLocal
// goes on from there and not from zero. It also does the counting where the
// embedded engine cannot: with no memory left, or no rule.
//
// Its size is fixed, and it holds hashes in place of keys. These always hold:
//
//  1. Only a ban evicts a refusal before its retry time, so no flood of keys can.
//  2. Other allowances are evicted in order of how little they have used.
//  3. Of two answers that were in flight together, the stricter is kept. Callers
//     wake in any order, so the later to be recorded may be the older.
//
// A set of allowances is locked before a set of receipts, never after.
type history struct {
	now         func() time.Time
	start       time.Time
	version     atomic.Uint64 // of the newest allowance
	allowances  *cache[allowance]
	receipts    *cache[receipt]
	rules       *cache[ruleLimit] // by prefix
	assignments *cache[assignment]
	// present has, for each set of allowances, a bit for each name that is in it. It
	// is small enough to stay in the processor's cache, which the sets are not.
	present [cacheSets]atomic.Uint32

	// deciding is held from the check of a fallback's charges until they are spent.
	deciding sync.Mutex
}

// A receipt is the cost of a charge with a token, or of a lease, while it counts.
type receipt struct{ cost, until int64 }

// A ruleLimit is what the server's answers reveal of a rule.
type ruleLimit struct{ limit, spanMs, until int64 }

func newHistory(now func() time.Time) *history {
	return &history{
		now: now, start: now(),
		allowances: new(cache[allowance]), receipts: new(cache[receipt]), rules: new(cache[ruleLimit]),
		assignments: new(cache[assignment]),
	}
}

func (h *history) instant() instant { return instantAt(h.now(), h.start) }

// record notes the server's decision on a charge. The call was sent when the
// history's version was since, and charged says whether it was charged.
func (h *history) record(c *charge, d *limit.Decision, charged bool, since uint64) {
	if c.limit.Shadow || h.teachesNothing(c, d) {
		return
	}
	now := h.instant()
	set := h.allowances.lock(c.key.name)
	defer set.Unlock()

	banKey := cacheKey{c.key.name, kindBan}
	if until, banned := banEnd(c, d, now.ms); banned {
		h.put(set, banKey, newBan(until), now.ms)
		return
	}
	if ban := set.find(banKey); ban != nil && d.Allowed && ban.version <= since {
		*ban = allowance{}
	}

	a, old := newAllowance(c, d, now), set.find(c.key)
	free := h.prepaid(c, now.ms) == c.needs()
	if charged {
		h.putReceipt(c, a.resetAt, now.ms)
	}
	if c.prefix != "" && charged && d.Allowed {
		h.recordRule(c, &a, now.ms)
	}
	if old == nil {
		// A count that is barely used is not worth a slot, unless it reveals a rule.
		if c.prefix != "" || a.priority(now.ms) > priorityUnused {
			h.put(set, c.key, a, now.ms)
		}
		return
	}
	// Even a locked-out key admits a cost of 0, and a token that is sent again.
	stillRefused := free && d.Allowed && d.Remaining == 0 && now.ms < old.retryAt
	if stillRefused || old.version > since && now.ms < old.resetAt && old.stricter(&a, now.ms) {
		return
	}
	switch {
	case old.limit != a.limit:
	case d.Allowed:
		a.spanMs = max(a.spanMs, old.spanMs)
	default: // a ban or a lockout can outlast the window
		a.spanMs = cmp.Or(old.spanMs, a.spanMs)
	}
	h.put(set, c.key, a, now.ms)
}

// teachesNothing reports whether a decision can be ignored, as most can: the count
// is barely used, and nothing is remembered that it would replace. It takes no lock
// and does not read the clock. See BenchmarkRecord.
func (h *history) teachesNothing(c *charge, d *limit.Decision) bool {
	return d.Allowed && c.prefix == "" && c.token == "" && (d.Limit-d.Remaining)*(priorityUsedUp-priorityUnused) < d.Limit &&
		h.present[c.key.name%cacheSets].Load()&presenceBit(c.key.name) == 0
}

func presenceBit(name uint64) uint32 { return 1 << (name / cacheSets % 32) }

// banEnd reports whether only a ban can explain a decision, and when it ends.
// A reply does not tell other bans from a limit's own refusal.
func banEnd(c *charge, d *limit.Decision, now int64) (until int64, banned bool) {
	switch {
	case d.Allowed:
		return 0, false
	case d.RetryAfterMs == limit.Never:
		return endless, d.Limit == limit.NoLimit || c.cost <= d.Limit && (c.prefix != "" || c.limit.Max != 0)
	}
	return now + d.RetryAfterMs, d.Limit == limit.NoLimit || c.needs() == 0
}

// put stores an allowance, unless its set is full of refusals.
func (h *history) put(set *cacheSet[allowance], key cacheKey, a allowance, now int64) {
	a.version = h.version.Add(1)
	if old := set.find(key); old != nil {
		*old = a
		return
	}
	slot, least := set.lowest(func(a *allowance) int64 { return a.priority(now) })
	if least < priorityRefused || key.kind == kindBan {
		set.keys[slot], set.values[slot] = key, a
		var present uint32
		for _, other := range set.keys {
			if other != (cacheKey{}) {
				present |= presenceBit(other.name)
			}
		}
		h.present[key.name%cacheSets].Store(present)
	}
}

// putReceipt keeps the cost of a charge that has a token, and returns how much
// more that is than the token already held.
func (h *history) putReceipt(c *charge, until, now int64) (added int64) {
	if c.token == "" || c.needs() == 0 {
		return c.cost
	}
	key := receiptKey(c.key, c.token)
	set := h.receipts.lock(key.name)
	defer set.Unlock()
	r := set.find(key)
	switch {
	case r == nil:
		slot, _ := set.lowest(func(r *receipt) int64 { return r.until - now })
		set.keys[slot], r = key, &set.values[slot]
		*r = receipt{}
	case now >= r.until:
		*r = receipt{}
	case c.key.kind != kindLease && r.cost != 0: // a token is charged once, and a lease is replaced
		return 0
	}
	added, *r = c.cost-r.cost, receipt{cost: c.cost, until: until}
	return added
}

// changeReceipt replaces the cost on a token's receipt, if it has one, by what change
// returns. It returns the cost that was there.
func (h *history) changeReceipt(count cacheKey, token string, now int64, change func(int64) int64) (before int64, found bool) {
	key := receiptKey(count, token)
	set := h.receipts.lock(key.name)
	defer set.Unlock()
	r := set.find(key)
	if r == nil || now >= r.until {
		return 0, false
	}
	before, r.cost = r.cost, change(r.cost)
	return before, true
}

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

// check answers a charge from what is remembered, and spends nothing. If nothing
// is, no limit binds.
func (h *history) check(c *charge, now instant) limit.Decision {
	set := h.allowances.lock(c.key.name)
	defer set.Unlock()
	d := unlimited(now.unixMs)
	if a := set.find(c.key); a != nil && now.ms < a.resetAt && a.limit != limit.NoLimit {
		var raised int64
		if c.prefix == "" {
			raised = c.capacity() - a.limit
		}
		d = a.decide(c.needs()-h.prepaid(c, now.ms), raised, now)
	}
	if ban := set.find(cacheKey{c.key.name, kindBan}); ban != nil && now.ms < ban.resetAt {
		d.Allowed, d.Banned, d.Remaining = false, true, min(d.Remaining, 0)
		if ban.resetAt == endless || d.RetryAfterMs == limit.Never {
			d.RetryAfterMs = limit.Never
		} else {
			d.RetryAfterMs = max(d.RetryAfterMs, ban.resetAt-now.ms)
			d.ResetAtMs = max(d.ResetAtMs, now.unixMs+d.RetryAfterMs)
		}
	}
	return d
}

// prepaid returns how much of a charge's cost its token has already paid.
func (h *history) prepaid(c *charge, now int64) int64 {
	if c.token == "" {
		return 0
	}
	paid, _ := h.changeReceipt(c.key, c.token, now, func(cost int64) int64 { return cost })
	if paid != 0 && c.key.kind != kindLease {
		return c.needs()
	}
	return min(paid, c.cost)
}

// spend takes a charge that a fallback made out of its allowance, if it has one,
// and returns how much that was.
func (h *history) spend(c *charge, now instant) int64 {
	set := h.allowances.lock(c.key.name)
	defer set.Unlock()
	a := set.find(c.key)
	if a == nil || now.ms >= a.resetAt || a.limit == limit.NoLimit {
		return 0
	}
	cost := h.putReceipt(c, a.resetAt, now.ms)
	a.spend(cost)
	return cost
}

// open starts a fixed window for a count that has no allowance, so that check
// and spend do its counting. The window starts as peek describes the count.
func (h *history) open(c *charge, peek limit.Decision, spanMs int64, now instant) {
	set := h.allowances.lock(c.key.name)
	defer set.Unlock()
	if a := set.find(c.key); a != nil && now.ms < a.resetAt || peek.Limit == limit.NoLimit {
		return
	}
	spanMs = cmp.Or(spanMs, guessedSpan.Milliseconds())
	end := now.ms + spanMs
	h.put(set, c.key, allowance{limit: peek.Limit, remaining: peek.Remaining, refillAt: end, resetAt: end, spanMs: spanMs}, now.ms)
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

// settle gives the true cost of a token's charges on a name, in one unit.
func (h *history) settle(name uint64, token string, cost limit.Cost) {
	unit := unitBits(cost.Unit)
	h.recharge(name, token, cost.Amount, func(kind uint64) bool { return kind != kindLease && unitOfKind(kind) == unit })
}

// release ends a holder's lease on a name.
func (h *history) release(name uint64, holder string) {
	h.recharge(name, holder, 0, func(kind uint64) bool { return kind == kindLease })
}

// recharge changes what a token has spent on some kinds of a name's counts.
func (h *history) recharge(name uint64, token string, cost int64, picked func(kind uint64) bool) {
	now := h.instant()
	set := h.allowances.lock(name)
	defer set.Unlock()
	for i, key := range set.keys {
		if key.name != name || !picked(key.kind) {
			continue
		}
		if before, found := h.changeReceipt(key, token, now.ms, func(int64) int64 { return cost }); found {
			set.values[i].spend(cost - before)
		}
	}
}

// ban notes a ban that this client made, in place of any earlier one.
func (h *history) ban(name uint64, length time.Duration) {
	now := h.instant()
	set := h.allowances.lock(name)
	defer set.Unlock()
	banKey, until := cacheKey{name, kindBan}, int64(endless)
	if length != Forever {
		until = now.ms + length.Milliseconds()
	}
	// If this ban shortens or lifts another, a remembered refusal may be that one's.
	if old := set.find(banKey); length == time.Millisecond || old != nil && until < old.resetAt {
		for i, key := range set.keys {
			if a := &set.values[i]; key.name == name && a.retryAt > until {
				a.retryAt, a.resetAt = 0, now.ms
			}
		}
	}
	h.put(set, banKey, newBan(until), now.ms)
}

// unban ends the ban on a name, and each remembered refusal, which may be a ban's or a lockout's.
func (h *history) unban(name uint64) {
	now := h.instant()
	set := h.allowances.lock(name)
	defer set.Unlock()
	for i, key := range set.keys {
		if a := &set.values[i]; key.name == name && a.retryAt > now.ms {
			a.retryAt, a.resetAt = 0, now.ms
		}
	}
}

// reset ends every allowance of a name. What they reveal of a rule stays.
func (h *history) reset(name uint64) {
	now := h.instant()
	set := h.allowances.lock(name)
	defer set.Unlock()
	for i, key := range set.keys {
		if key.name == name {
			set.values[i].retryAt, set.values[i].resetAt = 0, now.ms
		}
	}
}
