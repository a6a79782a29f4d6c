package client

import (
	"hash/maphash"
	"strings"
	"time"

	"rlserver/rules"
)

// An assignment is the plan that the server has a key on. The history keeps it so
// that in an outage, a key on a paid plan does not fall to its rule's free one.
type assignment struct {
	plan    uint64 // the hash of its name, or zero for none
	until   int64
	heardAt int64 // the oldest assignment is evicted first
}

func hashPlan(name string) uint64 { return maphash.String(hashSeed, strings.ToLower(name)) | 1 }

// assign notes that a key is on a plan for some time, or on none.
func (h *history) assign(name uint64, plan string, length time.Duration) {
	now, key := h.instant().ms, cacheKey{name, kindRule}
	set := h.assignments.lock(name)
	defer set.Unlock()
	a := set.find(key)
	if plan == "" {
		if a != nil {
			*a = assignment{}
		}
		return
	}
	if a == nil {
		slot, _ := set.lowest(func(a *assignment) int64 { return a.heardAt })
		set.keys[slot], a = key, &set.values[slot]
	}
	*a = assignment{plan: hashPlan(plan), until: endless, heardAt: now + 1}
	if length != Forever {
		a.until = now + length.Milliseconds()
	}
}

// assigned returns the name of the plan that a key was last known to be on, if some rules have it.
func (h *history) assigned(name uint64, inForce *rules.Rules) string {
	now := h.instant().ms
	set := h.assignments.lock(name)
	defer set.Unlock()
	a := set.find(cacheKey{name, kindRule})
	if a == nil || now >= a.until {
		return ""
	}
	for _, plan := range inForce.Plans() {
		if hashPlan(plan.Name) == a.plan {
			return plan.Name
		}
	}
	return ""
}
