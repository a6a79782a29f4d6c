package command

import (
	"errors"

	"rlserver/internal/limiter"
)

// What is here is how handlers put their requests to the limiter.

const (
	errSharedCrossSlot codedError = "CROSSSLOT The key's rule has a shared count on another shard: send the command outside the transaction or script"
	errRulesDiffer     codedError = "TRYAGAIN the key's rule has a shared count on its leader and not yet on this node, so the command was not run"
)

// apply answers a request in the command's transaction.
func (c *Context) apply(r limiter.Request) error {
	l := c.service.config.Limiter
	err := l.Apply(limiter.Scope{Tx: c.tx, Rules: l.Rules(), Matches: c.matches, Site: c.site}, r)
	switch {
	case err == nil || !errors.Is(err, limiter.ErrOtherShard):
		return err
	case c.atomic:
		return errSharedCrossSlot
	}
	return errRulesDiffer
}

// await is for a command's across. It answers a request on whichever shards that
// needs, and calls reply if there is no error.
func (c *Context) await(r limiter.Request, reply func()) error {
	err := c.service.config.Limiter.DoIn(c.tx.DB(), r)
	if err == nil {
		reply()
	}
	return err
}
