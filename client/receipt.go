package client

import (
	"hash/maphash"

	"rlserver/engine/limit"
)

// This file is the part of the history that remembers what each token was charged,
// so that a retry is free and a refund is exact in an outage too.

// A receipt is the cost of a charge with a token, or of a lease, while it counts.
type receipt struct{ cost, until int64 }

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

// receiptKey returns where the cost of a charge with a token is kept.
func receiptKey(count cacheKey, token string) cacheKey {
	return cacheKey{name: count.name ^ maphash.String(hashSeed, token), kind: count.kind}
}
