package client

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/engine/limit"
)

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
