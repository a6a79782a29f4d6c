package engine_test

import (
	"maps"
	"slices"

	"rlserver/engine/limit"
)

// endOfTime is the reset of a ban that has no end.
const endOfTime = 1<<53 - 1

// A keyModel is all that the manual says a key holds: counts, tokens, leases and a ban.
type keyModel struct {
	counts      map[limit.Limit]*model
	tokens      map[string]*tokenModel
	leases      map[string]lease
	bannedUntil int64
	assignment  assignmentModel
}

type lease struct{ cost, ends int64 }

func newKeyModel() *keyModel {
	return &keyModel{counts: make(map[limit.Limit]*model), tokens: make(map[string]*tokenModel), leases: make(map[string]lease)}
}

// countOf leaves out of a limit what may change from call to call.
func countOf(lim limit.Limit) limit.Limit {
	lim.Max, lim.Burst, lim.Lockout, lim.Calendar = 0, 0, 0, limit.Calendar{Period: lim.Calendar.Period}
	return lim
}

// decide returns what a limit alone says: a shadow one may refuse.
func (k *keyModel) decide(now int64, r limit.Request) limit.Decision {
	if r.Algorithm == limit.Lease {
		return k.hold(now, r)
	}
	if r.Deferred {
		r.Cost = 1 // the room that it needs
	}
	id := countOf(r.Limit)
	if k.counts[id] == nil {
		k.counts[id] = newModel(id)
	}
	m := k.counts[id]
	if r.Peek {
		defer func(rate int64) { m.rate = rate }(m.rate)
	}
	if m.raiseRate(now, r); now < k.bannedUntil {
		r.Peek, r.Lockout = r.Peek || !r.Force, 0
	}
	token := k.token(r.ID, now)
	d, c := m.decideRepeat(now, r, token.repeatsOn(m, r))
	deferred := (r.Deferred || r.Cost == 0) && !r.Peek && (d.Allowed || r.Force) && !token.repeatsOn(m, r).at(now)
	if (c != nil || deferred) && r.ID != "" {
		token.charged(m, c, now, r)
		token.misfits[m], k.tokens[r.ID] = !d.Allowed || now < k.bannedUntil, token
	}
	return k.underBan(now, d, func(t int64) int64 {
		switch {
		case r.Shadow:
			return 0
		case c != nil, deferred: // it was forced, and the wait is that of another like it
			return m.waitFor(t, r, noRepeat)
		}
		return m.waitFor(t, r, token.repeatsOn(m, r))
	})
}

// underBan returns d as a ban leaves it. waitFrom tells how long after a time the call passes.
func (k *keyModel) underBan(now int64, d limit.Decision, waitFrom func(t int64) int64) limit.Decision {
	if now >= k.bannedUntil {
		return d
	}
	d = limit.Decision{Banned: true, Limit: d.Limit, RetryAfterMs: limit.Never, ResetAtMs: max(d.ResetAtMs, k.bannedUntil)}
	if k.bannedUntil != endOfTime {
		if more := waitFrom(k.bannedUntil); more != limit.Never {
			d.RetryAfterMs = k.bannedUntil - now + more
		}
	}
	return d
}

// ask is decide as a single command replies.
func (k *keyModel) ask(now int64, r limit.Request) limit.Decision {
	d := k.decide(now, r)
	if r.Shadow && !d.Allowed && !d.Banned {
		d.Allowed, d.WouldRefuse, d.RetryAfterMs = true, true, 0
	}
	return d
}

// leased returns what the leases hold at time t, and when the last of them ends.
func (k *keyModel) leased(t int64) (held, ends int64) {
	for _, l := range k.leases {
		if t < l.ends {
			held, ends = held+l.cost, max(ends, l.ends)
		}
	}
	return held, max(t, ends)
}

func (k *keyModel) acquire(now int64, c limit.Claim) limit.Decision {
	return k.hold(now, limit.Request{Limit: limit.Limit{Max: c.Max, Window: c.TTL}, ID: c.Holder, Cost: c.Cost})
}

// hold decides on a Lease limit.
func (k *keyModel) hold(now int64, r limit.Request) limit.Decision {
	c := limit.Claim{Max: r.Max, TTL: r.Window, Holder: r.ID, Cost: r.Cost}
	maps.DeleteFunc(k.leases, func(_ string, l lease) bool { return l.ends <= now })
	own := k.leases[c.Holder]
	waitFrom := func(t int64) int64 {
		switch {
		case c.Cost > c.Max:
			return limit.Never
		case c.Cost == 0, t < own.ends && c.Cost <= own.cost:
			return 0
		}
		return wait(t, func(t int64) bool {
			others, _ := k.leased(t)
			if t < own.ends {
				others -= own.cost
			}
			return others+c.Cost <= c.Max
		})
	}
	d := limit.Decision{Limit: c.Max, RetryAfterMs: waitFrom(now)}
	if d.Allowed = d.RetryAfterMs == 0; d.Allowed && c.Cost > 0 && now >= k.bannedUntil && !r.Peek {
		k.leases[c.Holder] = lease{c.Cost, now + c.TTL.Milliseconds()}
	}
	held, ends := k.leased(now)
	d.Remaining, d.ResetAtMs = max(0, c.Max-held), ends
	return k.underBan(now, d, waitFrom)
}

func (k *keyModel) release(now int64, holder string) bool {
	defer delete(k.leases, holder)
	return now < k.leases[holder].ends
}

// freeAt returns when nothing on the key counts any more.
func (k *keyModel) freeAt(now int64) int64 {
	_, at := k.leased(now)
	for _, m := range k.counts {
		m.forget(now)
		at = max(at, m.freeAt(now))
	}
	for _, token := range k.tokens {
		at = max(at, token.keepUntil)
	}
	return max(at, k.bannedUntil)
}

func (k *keyModel) unban(now int64) (had bool) {
	had, k.bannedUntil = now < k.bannedUntil, 0
	for _, m := range k.counts {
		had, m.lockedUntil = had || now < m.lockedUntil, 0
	}
	return had
}

// A partModel is one limit of a group.
type partModel struct {
	key *keyModel
	limit.Request
}

// decideAll returns the verdict on a group, and then each limit's own decision.
func decideAll(now int64, parts []partModel) []limit.Decision {
	peek := slices.ContainsFunc(parts, func(p partModel) bool { return p.Peek })
	force := slices.ContainsFunc(parts, func(p partModel) bool { return p.Force })
	binds := func(p partModel, d limit.Decision) bool { return !p.Shadow || d.Banned }
	own, refused := make([]limit.Decision, len(parts)), false
	for i, p := range parts {
		if m := p.key.counts[countOf(p.Limit)]; m != nil && !peek {
			m.raiseRate(now, p.Request)
		}
		p.Peek = true
		own[i] = p.key.decide(now, p.Request)
		refused = refused || !own[i].Allowed && binds(p, own[i])
	}

	verdict := limit.Decision{Allowed: true, Limit: limit.NoLimit, Remaining: limit.NoLimit, ResetAtMs: now}
	wouldRefuse := false
	for i, p := range parts {
		p.Peek, p.Force = peek || refused && own[i].Allowed && !force, force
		d := p.key.decide(now, p.Request)
		switch own[i] = d; {
		case !binds(p, d):
			wouldRefuse = wouldRefuse || !d.Allowed
		case uint64(d.RetryAfterMs) > uint64(verdict.RetryAfterMs), // Never is the longest
			d.Allowed && verdict.Allowed && uint64(d.Remaining) < uint64(verdict.Remaining):
			verdict = d
		}
	}
	verdict.WouldRefuse = wouldRefuse && verdict.Allowed
	if verdict.RetryAfterMs > 0 && !force {
		verdict.RetryAfterMs = waitForAll(now, now+verdict.RetryAfterMs, parts)
	}
	return append([]limit.Decision{verdict}, own...)
}

// waitForAll returns how long after now all the parts pass at once, from a time on.
func waitForAll(now, from int64, parts []partModel) int64 {
	for _, p := range parts {
		if p.Deferred {
			p.Cost = 1
		}
		m := p.key.counts[countOf(p.Limit)]
		switch more := m.waitFor(from, p.Request, p.key.token(p.ID, now).repeatsOn(m, p.Request)); {
		case p.Shadow || more == 0:
		case more == limit.Never:
			return limit.Never
		default:
			return waitForAll(now, from+more, parts)
		}
	}
	return from - now
}
