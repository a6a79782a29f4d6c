package engine_test

import (
	"cmp"
	"math/big"
	"slices"
	"sort"

	"rlserver/engine/limit"
)

// A model is one count on one key, written straight from the manual: it keeps
// every charge, works in fractions, and finds times by searching for them.
type model struct {
	limit.Limit
	window      int64
	charges     []*charge // those that count, oldest first
	lockedUntil int64
	// The lockout began at lockedAt, for a call that was over the limit by excess.
	lockedAt, excess int64
	// tokenLimit is the limit of the last charge with a token. Late costs go by it.
	tokenLimit limit.Limit

	// A bucket was last brought up to date at drainedAt, and held level then.
	rate, drainedAt int64
	level           big.Int
}

type charge struct {
	cost int64
	// blame is how much of it counted when the last lockout began.
	blame, blamedAt int64
	// A charge weighs in full until closes, and in part until ends.
	closes, ends int64
	left         big.Int // in a bucket, the part that has not drained, times the window
}

func newModel(lim limit.Limit) *model { return &model{Limit: lim, window: lim.Window.Milliseconds()} }

func product(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }

// forget drops the charges that no longer count.
func (m *model) forget(now int64) {
	if m.Algorithm != limit.Bucket {
		m.charges = slices.DeleteFunc(m.charges, func(c *charge) bool { return c.ends <= now || c.cost == 0 })
		return
	}
	refill := product(now-m.drainedAt, m.rate)
	m.drainedAt = now
	m.level.SetInt64(0)
	for _, c := range m.charges {
		if refill.Sign() > 0 {
			c.left.Sub(&c.left, refill)
			refill.Neg(&c.left)
		}
		if c.left.Sign() > 0 {
			m.level.Add(&m.level, &c.left)
		}
	}
	m.charges = slices.DeleteFunc(m.charges, func(c *charge) bool { return c.left.Sign() <= 0 })
}

// used returns what counts at time t.
func (m *model) used(t int64) *big.Rat {
	if m.Algorithm == limit.Bucket {
		level := new(big.Int).Sub(&m.level, product(t-m.drainedAt, m.rate))
		if level.Sign() < 0 {
			return new(big.Rat)
		}
		return new(big.Rat).SetFrac(level, big.NewInt(m.window))
	}
	var whole, previous int64
	for _, c := range m.charges {
		if t < c.closes {
			whole += c.cost
		} else if t < c.ends {
			previous += c.cost
		}
	}
	used := big.NewRat(whole, 1)
	if previous > 0 {
		used.Add(used, new(big.Rat).SetFrac(product(previous, m.window-t%m.window), big.NewInt(m.window)))
	}
	return used
}

// counts reports whether a charge still counts at time t.
func (m *model) counts(c *charge, t int64) bool {
	i := slices.Index(m.charges, c)
	if i < 0 || m.Algorithm != limit.Bucket {
		return i >= 0 && t < c.ends
	}
	ahead := new(big.Int)
	for _, c := range m.charges[:i+1] {
		ahead.Add(ahead, &c.left)
	}
	return ahead.Cmp(product(t-m.drainedAt, m.rate)) > 0
}

// A repeat says at which times a call is one that was sent before, by its token.
type repeat struct {
	at      func(t int64) bool
	refused bool // the first was forced, and did not fit
}

var noRepeat = repeat{at: func(int64) bool { return false }}

func roundUp(r *big.Rat) int64 {
	return -new(big.Int).Div(new(big.Int).Neg(r.Num()), r.Denom()).Int64()
}

// horizon is longer than any wait that these tests cause.
const horizon = 1 << 50

// wait returns how long after now ok first holds, or Never. Once it holds, it must go on holding.
func wait(now int64, ok func(t int64) bool) int64 {
	for most := int64(0); most < horizon; most = 64*most + 1 {
		if ok(now + most) {
			return int64(sort.Search(int(most), func(ms int) bool { return ok(now + int64(ms)) }))
		}
	}
	return limit.Never
}

func capacity(r limit.Request) int64 { return cmp.Or(r.Burst, r.Max) * min(r.Max, 1) }

// waitFor returns how long after time t a request passes, or Never.
func (m *model) waitFor(t int64, r limit.Request, repeats repeat) int64 {
	if r.Cost == 0 || repeats.at(t) && !repeats.refused {
		return 0
	}
	if r.Cost > capacity(r) {
		return limit.Never
	}
	return wait(t, func(t int64) bool {
		return t >= m.lockedUntil && !repeats.at(t) && m.used(t).Cmp(big.NewRat(capacity(r)-r.Cost, 1)) <= 0
	})
}

// freeAt returns when nothing counts any more.
func (m *model) freeAt(now int64) int64 {
	at := max(now, m.lockedUntil)
	if m.Algorithm == limit.Bucket {
		return at + wait(at, func(t int64) bool { return m.used(t).Sign() == 0 })
	}
	for _, c := range m.charges {
		at = max(at, c.ends)
	}
	return at
}

// countsAt reports whether any charge counts at time t.
func (m *model) countsAt(t int64) bool {
	return slices.ContainsFunc(m.charges, func(c *charge) bool { return m.counts(c, t) })
}

// decide answers a call with no token, as if the limit were no shadow, and the key not banned.
func (m *model) decide(now int64, r limit.Request) limit.Decision {
	d, _ := m.decideRepeat(now, r, noRepeat)
	return d
}

// decideRepeat is decide for any call. It also returns the charge, if it made one.
func (m *model) decideRepeat(now int64, r limit.Request, repeats repeat) (d limit.Decision, c *charge) {
	if r.Peek {
		defer func(rate int64) { m.rate = rate }(m.rate)
	}
	m.raiseRate(now, r)
	d = limit.Decision{Limit: cmp.Or(r.Burst, r.Max), Allowed: m.waitFor(now, r, repeats) == 0}
	if !r.Peek && !d.Allowed && now >= m.lockedUntil && r.Lockout != 0 && !repeats.at(now) {
		m.lockOut(now, r)
	}
	if !r.Peek && (d.Allowed || r.Force) && r.Cost > 0 && !repeats.at(now) && !r.Deferred {
		c = m.charge(now, r)
	}
	if c != nil {
		repeats = noRepeat
	}
	if !d.Allowed {
		d.RetryAfterMs = m.waitFor(now, r, repeats)
	}
	if free := new(big.Rat).Sub(big.NewRat(capacity(r), 1), m.used(now)); now >= m.lockedUntil && free.Sign() > 0 {
		d.Remaining = new(big.Int).Div(free.Num(), free.Denom()).Int64()
	}
	d.ResetAtMs = m.freeAt(now)
	return d, c
}

func (m *model) raiseRate(now int64, r limit.Request) {
	if m.forget(now); m.Algorithm == limit.Bucket {
		m.rate = max(m.rate, r.Max)
	}
}

func (m *model) lockOut(now int64, r limit.Request) {
	m.lockedAt, m.lockedUntil = now, now+r.Lockout.Milliseconds()
	m.excess = roundUp(m.used(now)) + r.Cost - capacity(r)
	for _, c := range m.charges {
		if c.blame, c.blamedAt = c.cost, now; m.Algorithm == limit.Bucket {
			c.blame = roundUp(new(big.Rat).SetFrac(&c.left, big.NewInt(m.window)))
		}
	}
}

func (m *model) charge(now int64, r limit.Request) *charge {
	c := &charge{cost: r.Cost}
	// These two cannot tell such a charge from those before the lockout.
	if now == m.lockedAt && now < m.lockedUntil && r.ID != "" && (m.Algorithm == limit.Sliding || m.Algorithm == limit.Counter) {
		c.blame, c.blamedAt, m.excess = r.Cost, now, m.excess+r.Cost
	}
	switch {
	case m.Algorithm == limit.Bucket:
		c.left.Set(product(r.Cost, m.window))
		m.rate = r.Max
	case m.Algorithm == limit.Fixed && len(m.charges) > 0:
		c.closes = m.charges[0].closes
	case m.Calendar.Period != 0:
		c.closes = nextPeriod(r.Calendar, now)
	case m.Aligned || m.Algorithm == limit.Counter:
		c.closes = now - now%m.window + m.window
	default:
		c.closes = now + m.window
	}
	if c.ends = c.closes; m.Algorithm == limit.Counter {
		c.ends += m.window
	}
	m.charges = append(m.charges, c)
	m.level.Add(&m.level, &c.left)
	return c
}

// refund takes an amount off a charge, whether or not that still counts.
func (m *model) refund(now int64, c *charge, amount int64) {
	c.left.Sub(&c.left, product(amount, m.window))
	c.cost -= amount
	m.forget(now)
	if now >= m.lockedUntil || c.blamedAt != m.lockedAt {
		return
	}
	amount = min(amount, c.blame)
	if c.blame -= amount; m.Algorithm == limit.Counter && c.closes <= m.lockedAt {
		amount = new(big.Int).Div(product(amount, c.ends-m.lockedAt), big.NewInt(m.window)).Int64()
	}
	if m.excess -= amount; m.excess <= 0 {
		m.lockedUntil = now
	}
}
