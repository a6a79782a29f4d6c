package command

import (
	"errors"
	"fmt"
	"strings"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/internal/limiter"
	"rlserver/rules"
)

func limitCommands() []*command {
	const (
		charges = writes | explains
		ofCall  = "[COST cost] [PEEK] [ID token] [TTL duration] [FORCE]"
		options = ofCall + " [LOCKOUT duration] [SHADOW]"
	)
	part := "key <" + strings.Join(limit.AlgorithmNames(), " | ") + "> limit window [option ...]"
	return []*command{
		keyed("rl.sliding", -4, charges, decideWith(limit.Sliding),
			"key limit window "+options, "Decides on a call with an exact log of the last window."),
		keyed("rl.fixed", -4, charges, decideWith(limit.Fixed),
			"key limit window [ALIGNED] [TZ zone] [DAY day] "+options, "Decides on a call with a count that resets when its window ends."),
		keyed("rl.counter", -4, charges, decideWith(limit.Counter),
			"key limit window "+options, "Decides on a call with a weighted blend of this window and the last."),
		keyed("rl.bucket", -4, charges, decideWith(limit.Bucket),
			"key limit window [BURST burst] "+options, "Decides on a call with a token bucket."),
		{
			name: "rl.all", arity: -5, keys: partKeys, flags: charges, run: decideAll,
			syntax: part + " [AND part] ...", summary: "Decides on a call under several limits, and charges all or none.",
		},
		keyed("rl.check", -2, charges, check, "key "+ofCall, "Decides on a call by the server's rule for the key."),
		keyed("rl.settle", 4, charges, settle, "key token cost", "Sets the true cost of the charge that was made with a token."),
		keyed("rl.acquire", -5, charges, acquire, "key limit ttl holder [COST cost]", "Takes or renews a lease, which ends by itself."),
		keyed("rl.release", 3, charges, release, "key holder", "Ends a holder's lease."),
		keyed("rl.ban", 3, charges, ban, "key <duration | FOREVER>", "Refuses every decision on a key for a time, or until DEL."),
		keyed("cl.throttle", -5, charges, throttle,
			"key max_burst count period [quantity]", "Decides on a call with a token bucket, in the words of redis-cell."),
	}
}

func decideWith(algorithm limit.Algorithm) handler {
	return func(c *Context, args [][]byte) error {
		var request limit.Request
		if err := request.Parse(algorithm, args[2:]); err != nil {
			return err
		}
		var d limit.Decision
		if err := c.tx.Decide(c.keys[0], &request, &d); err != nil {
			return err
		}
		c.decision(&d)
		return nil
	}
}

func (c *Context) decision(d *limit.Decision) {
	b := &c.intBuffer // copying them there, as ints does, would stall the processor
	b[0], b[1], b[2], b[3], b[4] = oneIf(d.Allowed), d.Limit, d.Remaining, d.RetryAfterMs, d.ResetAtMs
	c.out.Ints(b[:]...)
}

// ints writes an array of a few integers. Passed straight to an interface, they
// would be allocated.
func (c *Context) ints(ns ...int64) { c.out.Ints(append(c.intBuffer[:0], ns...)...) }

func decideAll(c *Context, args [][]byte) error {
	c.group.Parts = c.group.Parts[:0]
	defer func() { clear(c.group.Parts) }() // they point into the read buffer
	var words [][]byte
	for rest, more := args[1:], true; more; {
		i := len(c.group.Parts)
		if i == engine.MaxParts {
			return engine.ErrTooManyParts
		}
		if words, rest, more = limit.CutPart(rest); len(words) < 4 {
			return fmt.Errorf("limit %d needs a key, an algorithm, a limit and a window", i+1)
		}
		c.group.Parts = append(c.group.Parts, engine.Part{Key: c.keys[i]})
		if err := c.group.Parts[i].ParseNamed(words[1:]); err != nil {
			return fmt.Errorf("in limit %d, %w", i+1, err)
		}
	}
	if err := c.service.config.Limiter.Apply(c.tx, &c.group); err != nil {
		return err
	}
	c.out.Array(1 + len(c.group.Parts))
	c.decision(&c.group.Verdict)
	for i := range c.group.Parts {
		c.decision(&c.group.Parts[i].Decision)
	}
	return nil
}

func check(c *Context, args [][]byte) error {
	r := &c.check
	if err := r.Call.ParseCall(args[2:]); err != nil {
		return err
	}
	r.Key = c.keys[0]
	err := c.service.config.Limiter.Apply(c.tx, r)
	r.Key = engine.Key{} // it points into the read buffer
	switch {
	case err == nil:
		c.decision(&r.Verdict)
	case errors.Is(err, limiter.ErrNoRules):
		return codedError("NORULE " + err.Error())
	case errors.Is(err, rules.ErrNoRule):
		return codedError("NORULE no rule matches the key " + ascii.Quote(args[1]))
	}
	return err
}

func settle(c *Context, args [][]byte) error {
	settlement, err := limit.ParseSettlement(args[2], args[3])
	if err != nil {
		return err
	}
	settled, err := c.tx.Settle(c.keys[0], settlement)
	c.out.Int(oneIf(settled))
	return err
}

func acquire(c *Context, args [][]byte) error {
	var claim limit.Claim
	if err := claim.Parse(args[2:]); err != nil {
		return err
	}
	var d limit.Decision
	err := c.tx.Acquire(c.keys[0], &claim, &d)
	c.decision(&d)
	return err
}

func release(c *Context, args [][]byte) error {
	released, err := c.tx.Release(c.keys[0], string(args[2]))
	c.out.Int(oneIf(released))
	return err
}

func ban(c *Context, args [][]byte) error {
	length, err := limit.ParseBan(args[2])
	if err != nil {
		return err
	}
	c.out.OK()
	return c.tx.Ban(c.keys[0], length)
}
