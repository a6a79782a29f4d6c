package command

import (
	"errors"

	"rlserver/engine"
	"rlserver/internal/limiter"
)

// This file is how handlers call the limiter.

const (
	errSharedCrossSlot codedError = "CROSSSLOT The key's rule has a shared count on another shard: send the command outside the transaction or script"
	errRulesDiffer     codedError = "TRYAGAIN the key's rule has a shared count on its leader and not yet on this node, so the command was not run"
)

// apply answers a request in the command's transaction.
func (c *Context) apply(r limiter.Request) error {
	l := c.service.config.Limiter
	in := limiter.Scope{Tx: c.tx, Rules: c.rules, Matches: c.matches, Site: c.site}
	if in.Rules == nil {
		in.Rules = l.Rules()
	}
	err := l.Apply(in, r)
	switch {
	case err == nil || !errors.Is(err, limiter.ErrOtherShard):
		return err
	case c.atomic:
		return errSharedCrossSlot
	}
	return errRulesDiffer
}

// failed turns a handler's error into the client's, unless the call only lacked the
// lock of a rule's shared count. Then it runs the call again with that lock:
//   - A plain call has released its locks by now, and takes them all in order.
//   - A script tries for the lock as it does for an undeclared key.
//   - A transaction never lacks one; see pinRules.
func (c *Context) failed(call *call, err error) error {
	more, lacking := errors.AsType[limiter.LocksError](err)
	switch {
	case !lacking:
		return explain(call.cmd, err)
	case c.atomic && !c.tx.Extend(engine.Locks(more)):
		return errStartAgain
	}
	call.locks |= engine.Locks(more)
	c.tally.add(call.cmd, -1)
	return c.invoke(call)
}

// pinRules returns the locks of the shared counts that a transaction may use, and
// has its calls go by the same rules even if the file is reloaded meanwhile.
func (c *Context) pinRules(calls []call) (locks engine.Locks) {
	l := c.service.config.Limiter
	c.rules = l.Rules()
	for i := range calls {
		if calls[i].cmd.flags&byRules != 0 {
			locks |= l.SharedLocks(c.rules, calls[i].keys)
		}
	}
	return locks
}

func (c *Context) unpinRules() { c.rules = nil }
