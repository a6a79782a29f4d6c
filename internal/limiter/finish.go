package limiter

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/keyspace"
	"rlserver/rules"
)

// A Finish ends the call that a Check with a token began: it settles the units that
// it names, and releases the token's leases. Doing it twice charges once.
type Finish struct {
	Keys  []engine.Key
	Token string
	// Costs are the true costs. One with no unit is for the limits that have none.
	Costs []limit.Cost

	// Known is how many of the keys knew the token.
	Known int

	settling settling
}

// Validate implements Request.
func (r *Finish) Validate() error {
	return cmp.Or(validateKeys(len(r.Keys)), limit.Settlement{Token: r.Token}.Validate(), validateTrueCosts(r.Costs))
}

// maxTrueCosts allows for one with no unit.
const maxTrueCosts = limit.MaxCosts + 1

func validateTrueCosts(costs []limit.Cost) error {
	if len(costs) > maxTrueCosts {
		return errTooManyCosts
	}
	for i, cost := range costs {
		if err := cost.Validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(costs[:i], func(earlier limit.Cost) bool { return earlier.Unit == cost.Unit }) {
			return errCostTwice(cost.Unit)
		}
	}
	return nil
}

// Forget drops r's references to the names of keys, and keeps its buffers.
func (r *Finish) Forget() {
	clear(r.settling.holders)
	r.Keys = nil
}

func (r *Finish) keys(yield func(engine.Key) bool) { slices.Values(r.Keys)(yield) }

// prepare refuses a unit that the rules do not have, since a misspelt one would
// never be charged. A key with no rule may have got any unit from a direct command.
func (r *Finish) prepare(l *Limiter, inForce *rules.Rules) error {
	for i := 0; inForce != nil && i < len(r.Costs); i++ {
		if unit := r.Costs[i].Unit; unit != "" && !inForce.HasUnit(unit) &&
			!slices.ContainsFunc(r.Keys, func(k engine.Key) bool { return inForce.Match(k.Name()) == nil }) {
			return checkUnit(inForce, unit)
		}
	}
	r.settling.costs, r.settling.finish = r.Costs, true
	r.settling.findHolders(l, inForce, r.Keys, r.Token)
	return nil
}

func (r *Finish) apply(in Scope, l *Limiter) error {
	if err := r.prepare(l, in.Rules); err != nil {
		return err
	}
	err := r.settling.apply(in, l)
	r.Known = r.settling.known()
	return err
}

func (r *Finish) split(on dispatcher) error {
	if err := r.prepare(on.Limiter, on.Rules()); err != nil {
		return err
	}
	err := r.settling.split(on)
	r.Known = r.settling.known()
	return err
}

func (r *Finish) arguments(c *codec) {
	list(c, &r.Keys, MaxKeys, c.key)
	c.text(&r.Token)
	list(c, &r.Costs, maxTrueCosts, c.cost)
}

func (r *Finish) results(c *codec) { number(c, &r.Known) }

// A Settle gives the true cost of a charge that was made with a token, on a key
// and on its rule's shared counts.
type Settle struct {
	Key engine.Key
	limit.Settlement

	Settled bool
}

func (r *Settle) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Settle) prepare(l *Limiter, inForce *rules.Rules) *settling {
	s := &settling{costs: []limit.Cost{{Unit: r.Unit, Amount: r.Cost}}}
	s.findHolders(l, inForce, []engine.Key{r.Key}, r.Token)
	return s
}

func (r *Settle) apply(in Scope, l *Limiter) (err error) {
	if l.sharedKey(in.Rules, r.Key) == nil {
		r.Settled, err = in.Tx.Settle(r.Key, r.Settlement)
		return err
	}
	s := r.prepare(l, in.Rules)
	err = s.apply(in, l)
	r.Settled = s.known() > 0
	return err
}

func (r *Settle) split(on dispatcher) error {
	s := r.prepare(on.Limiter, on.Rules())
	err := s.split(on)
	r.Settled = s.known() > 0
	return err
}

func (r *Settle) arguments(c *codec) {
	c.key(&r.Key)
	c.text(&r.Token)
	number(c, &r.Cost)
	c.text(&r.Unit)
}

func (r *Settle) results(c *codec) { c.flag(&r.Settled) }

// A settling is the work that Finish and Settle share: settling a token on each key that
// may hold it. When the keys are on several shards, each shard gets a settling of its own.
type settling struct {
	holders []holder
	costs   []limit.Cost // just one, unless finish is set
	finish  bool
}

// A holder is a key that the call names, or the key of that key's shared counts.
type holder struct {
	key    engine.Key
	token  string
	place  int // in the call
	shared bool
	knew   bool
}

func (s *settling) findHolders(l *Limiter, inForce *rules.Rules, keys []engine.Key, token string) {
	s.holders = s.holders[:0]
	for i, key := range keys {
		if slices.ContainsFunc(keys[:i], key.Equal) {
			continue
		}
		s.holders = append(s.holders, holder{key: key, token: token, place: i})
		if shared := l.sharedKey(inForce, key); shared != nil {
			s.holders = append(s.holders, holder{key: engine.KeyOf(shared), token: sharedToken(key, token), place: i, shared: true})
		}
	}
}

// known counts the keys of the call that knew the token.
func (s *settling) known() int {
	var places uint64
	for i := range s.holders {
		if s.holders[i].knew {
			places |= 1 << s.holders[i].place
		}
	}
	return bits.OnesCount64(places)
}

// Validate implements Request.
func (s *settling) Validate() error {
	if !s.finish && len(s.costs) != 1 {
		return errors.New("a settlement has one cost")
	}
	for i := range s.holders {
		if err := (limit.Settlement{Token: s.holders[i].token}).Validate(); err != nil {
			return err
		}
	}
	return validateTrueCosts(s.costs)
}

func (s *settling) keys(yield func(engine.Key) bool) {
	for i := range s.holders {
		if !yield(s.holders[i].key) {
			return
		}
	}
}

func (s *settling) apply(in Scope, _ *Limiter) error {
	// Check the later keys before changing the first, so that an error changes nothing.
	for i := 1; i < len(s.holders); i++ {
		h := &s.holders[i]
		if h.shared {
			if err := in.reach(h.key); err != nil {
				return err
			}
		}
		if err := in.Tx.CheckType(h.key, engine.RateLimit); err != nil {
			return err
		}
	}
	for i := range s.holders {
		var err error
		if h := &s.holders[i]; s.finish {
			h.knew, err = in.Tx.Finish(h.key, h.token, s.costs)
		} else {
			h.knew, err = in.Tx.Settle(h.key, limit.Settlement{Token: h.token, Cost: s.costs[0].Amount, Unit: s.costs[0].Unit})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// split settles on every shard side by side. True costs are never taken back, so
// an error on only some of the shards is UNCERTAIN.
func (s *settling) split(on dispatcher) error {
	var tasks []keyspace.Task
	var legs []*settling
	for _, h := range s.holders {
		shard := on.shardOf(h.key)
		i := slices.IndexFunc(tasks, func(t keyspace.Task) bool { return t.Shard == shard })
		if i < 0 {
			i, legs = len(legs), append(legs, &settling{costs: s.costs, finish: s.finish})
			tasks = append(tasks, on.task(shard, legs[i]))
		}
		legs[i].holders = append(legs[i].holders, h)
	}
	on.round(tasks)
	var failure error
	s.holders = s.holders[:0]
	for i, task := range tasks {
		switch {
		case task.Err == nil:
			s.holders = append(s.holders, legs[i].holders...)
		case failure == nil || errors.Is(task.Err, keyspace.ErrUncertain):
			failure = task.Err
		}
	}
	if failure != nil && (s.known() > 0 || !s.finish && len(s.holders) > 0) {
		return uncertain("the token was settled on only some keys, and it is safe to send the command again", failure)
	}
	return failure
}

func (s *settling) arguments(c *codec) {
	list(c, &s.holders, 2*MaxKeys, func(h *holder) {
		c.key(&h.key)
		c.text(&h.token)
	})
	list(c, &s.costs, maxTrueCosts, c.cost)
	c.flag(&s.finish)
}

func (s *settling) results(c *codec) {
	for i := range s.holders {
		c.flag(&s.holders[i].knew)
	}
}
