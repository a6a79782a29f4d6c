package client

import (
	"log/slog"
	"sync"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/logging"
	"rlserver/rules"
)

// blankDB is a database of the store's engine in which nothing is ever kept.
const blankDB = 1

// A store is a server without the network: an engine, and the same limiter that a
// server has in front of it.
type store struct {
	engine  *engine.Engine
	limiter *limiter.Limiter
	callers sync.Pool // of *caller
}

// A caller has the buffers that let a call on one key allocate nothing.
// Limiter.Do makes a job of each request, and so would allocate.
type caller struct {
	site       *keyspace.Site
	check      limiter.Check
	name, plan []byte
}

func newStore(opts engine.Options, inForce func() *rules.Rules, logger *slog.Logger) *store {
	e := engine.New(opts)
	keys := keyspace.NewLocal(e, nil, nil) // no request publishes a message
	s := &store{engine: e, limiter: limiter.New(keys, inForce)}
	s.limiter.Warnings = logging.NewThrottled(logger)
	s.callers.New = func() any { return &caller{site: keys.NewSite()} }
	return s
}

// decideOne answers a request in d.
func (s *store) decideOne(r *request, d *limit.Decision) error {
	c := s.callers.Get().(*caller)
	defer s.callers.Put(c)
	c.name = appendName(c.name[:0], r.limiter.prefix, r.key)
	if r.limiter.byRule {
		return s.checkOne(c, r, d)
	}
	err := r.validateCall()
	if err != nil {
		return err
	}
	key, tx := engine.KeyOf(c.name), c.site.Tx
	if full := tx.Change(key.Lock(), s.engine.Now(), func() { err = tx.Decide(key, &r.Request, d) }); full != nil {
		return full
	}
	return err
}

// checkOne sets d to the verdict on a request under a rule, whose key is c.name.
func (s *store) checkOne(c *caller, r *request, d *limit.Decision) error {
	c.plan = append(c.plan[:0], r.plan...)
	c.check.Keys = append(c.check.Keys[:0], limiter.Subject{Key: engine.KeyOf(c.name), Plan: c.plan})
	c.check.Call.Request, c.check.Call.Costs = r.Request, r.costs
	err := c.check.Validate()
	if err != nil {
		return err
	}
	in, locks := s.scope(c, &c.check)
	if full := in.Tx.Change(locks, s.engine.Now(), func() { err = s.limiter.Apply(in, &c.check) }); full != nil {
		err = full
	}
	*d = c.check.Verdict
	return err
}

// checkBlank answers a valid check as if its keys had spent nothing, and keeps nothing.
func (s *store) checkBlank(check *limiter.Check) (err error) {
	c := s.callers.Get().(*caller)
	defer s.callers.Put(c)
	in, locks := s.scope(c, check)
	in.Tx.Select(blankDB)
	defer in.Tx.Select(0)
	_ = in.Tx.Attempt(locks, func() (keep bool) { // only what is kept can lack memory
		err = s.limiter.Apply(in, check)
		return false
	})
	return err
}

// scope returns where a caller applies a check, and the locks that it needs there.
func (s *store) scope(c *caller, check *limiter.Check) (in limiter.Scope, locks engine.Locks) {
	in = limiter.Scope{Tx: c.site.Tx, Rules: s.limiter.Rules()}
	for i := range check.Keys {
		key := check.Keys[i].Key
		locks |= key.Lock() | s.limiter.SharedLocks(in.Rules, []engine.Key{key})
	}
	return in, locks
}

func keyOf(name string) engine.Key { return engine.KeyOf([]byte(name)) }
