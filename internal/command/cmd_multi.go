package command

import (
	"errors"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/budget"
)

func transactionCommands() []*command {
	const control = skipsQueue | notInScripts
	return []*command{
		{name: "multi", arity: 1, flags: control, route: toSession, run: multi, summary: "Starts to queue commands, to be run as one."},
		{
			name: "exec", arity: 1, flags: control | ownLocking | needsUser, route: toTransaction, run: exec,
			summary: "Runs the queued commands, with nothing in between.",
		},
		{name: "discard", arity: 1, flags: control | ownLocking, route: toSession, run: discard, summary: "Drops the queued commands."},
		{
			name: "watch", arity: -2, keys: allKeys, flags: control, route: toWatch, run: watch,
			syntax: "key ...", summary: "Makes the next EXEC do nothing if one of the keys has changed.",
		},
		{name: "unwatch", arity: 1, flags: notInScripts | ownLocking, run: unwatch, summary: "Stops watching keys."},
	}
}

func multi(c *Context, _ [][]byte) error {
	if c.session.multi.open {
		return errors.New("MULTI calls can not be nested")
	}
	c.session.begin()
	c.out.OK()
	return nil
}

func exec(c *Context, _ [][]byte) error {
	calls, locks := c.queued, c.tx.WatchLocks()
	for i := range calls {
		if err := calls[i].err; err != nil { // only a leader of another version can find one
			c.unwatch()
			return codedError("EXECABORT Transaction discarded because of: " + err.Error())
		}
		locks |= calls[i].locks
	}
	// EXEC cannot wait for memory and run again, so a small one must find room however
	// many replies are before it.
	if c.wire.Len() > budget.SmallBytes/2 {
		c.wire.Reserve(budget.SmallBytes / 2)
	}
	locks |= c.pinRules(calls)
	defer c.unpinRules()
	// The clock is read anew, as for a script, which may be among the calls.
	return c.tx.Change(locks, engine.Instant{}, func() {
		if c.tx.Unwatch() {
			c.out.NullArray()
			return
		}
		c.out.Array(len(calls))
		c.atomic = true
		for i := range calls {
			c.answerQueued(&calls[i])
		}
		c.atomic = false
	})
}

// answerQueued checks a call again, since the user may have changed after it was queued.
func (c *Context) answerQueued(call *call) {
	denial := c.authorize(call)
	if denial == nil {
		c.answer(call)
		return
	}
	c.fail(codedError("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
		"This command is no longer allowed for the following reason: " + reasonsAtExec[denial.Reason]))
}

var reasonsAtExec = map[acl.Reason]string{
	acl.DeniedCommand: "no permission to execute the command or subcommand",
	acl.DeniedKey:     "no permission to touch the specified keys",
	acl.DeniedChannel: "no permission to access one of the channels used as arguments",
}

func discard(c *Context, _ [][]byte) error {
	if !c.session.multi.open {
		return errors.New("DISCARD without MULTI")
	}
	c.session.endTransaction()
	c.out.OK()
	return nil
}

func watch(c *Context, _ [][]byte) error {
	for _, key := range c.keys {
		if err := c.tx.Watch(key); err != nil {
			return err
		}
	}
	c.out.OK()
	return nil
}

func unwatch(c *Context, _ [][]byte) error {
	c.unwatch()
	c.out.OK()
	return nil
}
