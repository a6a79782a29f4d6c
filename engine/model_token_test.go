package engine_test

import (
	"cmp"
	"slices"

	"rlserver/engine/limit"
)

// A tokenModel is what the manual says a key remembers of an ID.
type tokenModel struct {
	charges        map[*model][]*charge // oldest first, whether or not they count; none for a cost that is zero or deferred
	misfits        map[*model]bool      // where its call was forced, and did not fit
	keepUntil      int64
	noTTL, settled bool
}

// token returns the token with an ID, or a new one if that is not remembered.
func (k *keyModel) token(id string, now int64) *tokenModel {
	if token := k.tokens[id]; token != nil {
		for m := range token.charges {
			m.forget(now)
		}
		if token.remembered(now) {
			return token
		}
	}
	return &tokenModel{charges: make(map[*model][]*charge), misfits: make(map[*model]bool)}
}

func (token *tokenModel) remembered(t int64) bool {
	return t < token.keepUntil || token.noTTL && !token.settled && token.counts(t)
}

func (token *tokenModel) counts(t int64) bool {
	for m := range token.charges {
		if token.countsOn(m, t) {
			return true
		}
	}
	return false
}

func (token *tokenModel) countsOn(m *model, t int64) bool {
	return slices.ContainsFunc(token.charges[m], func(c *charge) bool { return m.counts(c, t) })
}

func (token *tokenModel) repeatsOn(m *model, r limit.Request) repeat {
	if charges, named := token.charges[m]; named && len(charges) == 0 && r.Deferred && !token.settled {
		return repeat{func(t int64) bool { return m.countsAt(t) && t < token.keepUntil }, token.misfits[m]}
	}
	return repeat{func(t int64) bool { return token.countsOn(m, t) && token.remembered(t) }, token.misfits[m]}
}

func (token *tokenModel) charged(m *model, c *charge, now int64, r limit.Request) {
	if token.charges[m], m.tokenLimit = nil, r.Limit; c != nil {
		token.charges[m] = []*charge{c}
	}
	token.keepUntil = max(token.keepUntil, now+cmp.Or(r.TTL, limit.TokenGrace).Milliseconds())
	token.noTTL, token.settled = token.noTTL || r.TTL == 0, false
}

func (k *keyModel) settle(now int64, s limit.Settlement) (counted bool) {
	token := k.token(s.Token, now)
	settled := true
	for m := range token.charges {
		counted, settled = counted || m.Unit == s.Unit && token.countsOn(m, now), settled && m.Unit == s.Unit
	}
	for m, charges := range token.charges {
		if m.Unit != s.Unit {
			continue
		}
		more := s.Cost
		for _, c := range charges {
			more -= c.cost
		}
		if more > 0 {
			late := limit.Request{Limit: m.tokenLimit, Cost: more, ID: s.Token}
			if len(m.charges) > 0 {
				late.Max = m.rate
			}
			token.charges[m], counted = append(charges, m.charge(now, late)), true
		}
		for _, c := range slices.Backward(charges) {
			if amount := min(-more, c.cost); amount > 0 {
				m.refund(now, c, amount)
				more += amount
			}
		}
	}
	if token.settled = token.settled || settled; token.noTTL {
		token.keepUntil = max(token.keepUntil, now+limit.TokenGrace.Milliseconds())
	}
	return counted
}

func (k *keyModel) finish(now int64, id string, costs []limit.Cost) (known bool) {
	token := k.token(id, now)
	if known = len(token.charges) > 0; token.noTTL {
		token.keepUntil = max(token.keepUntil, now+limit.TokenGrace.Milliseconds())
	}
	for _, c := range costs {
		k.settle(now, limit.Settlement{Token: id, Unit: c.Unit, Cost: c.Amount})
	}
	token.settled = true
	return k.release(now, id) || known
}
