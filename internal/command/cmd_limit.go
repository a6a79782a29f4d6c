package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/internal/limiter"
	"rlserver/internal/number"
)

func limitCommands() []*command {
	const (
		charges = writes | explains
		options = "[COST cost] [PEEK] [ID token] [TTL duration] [FORCE] [DELAY duration] [LOCKOUT duration] [SHADOW] [OF unit]"
	)
	part := "key <" + strings.Join(limit.AlgorithmNames(), " | ") + "> limit window [option ...]"
	return []*command{
		keyed("rl.sliding", -4, charges|brief, decideWith(limit.Sliding),
			"key limit window "+options, "Decides on a call with an exact log of the last window."),
		keyed("rl.fixed", -4, charges|brief, decideWith(limit.Fixed),
			"key limit window [ALIGNED] [TZ zone] [MONTH month] [DAY day] [AT time] [KEEP duration] "+options, "Decides on a call with a count that resets when its window ends."),
		keyed("rl.counter", -4, charges|brief, decideWith(limit.Counter),
			"key limit window "+options, "Decides on a call with a weighted blend of this window and the last."),
		keyed("rl.bucket", -4, charges|brief, decideWith(limit.Bucket),
			"key limit window [BURST burst] "+options, "Decides on a call with a token bucket."),
		{
			name: "rl.all", arity: -5, keys: partKeys, flags: charges, run: decideAll, across: decideAllAcross,
			syntax: part + " [AND part] ...", summary: "Decides on a call under several limits, and charges all or none.",
		},
		{
			name: "rl.settle", arity: 4, keys: oneKey, flags: charges | byRules, run: settle, across: settleAcross,
			syntax: "key token cost", summary: "Sets the true cost of the charge that was made with a token.",
		},
		keyed("rl.acquire", -5, charges, acquire, "key limit ttl holder [COST cost]", "Takes or renews a lease, which ends by itself."),
		keyed("rl.release", 3, charges, release, "key holder", "Ends a holder's lease."),
		keyed("rl.ban", 3, charges|audited, ban, "key <duration | FOREVER>", "Refuses every decision on a key for a time, or until RL.UNBAN."),
		keyed("cl.throttle", -5, charges, throttle,
			"key max_burst count period [quantity]", "Decides on a call with a token bucket, in the words of redis-cell."),
	}
}

func decideWith(algorithm limit.Algorithm) handler {
	return func(c *Context, args [][]byte) error {
		var request limit.Request
		if err := request.ParseInPlace(algorithm, args[2:]); err != nil {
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
	b[0], b[1], b[2], b[3], b[4] = number.OneIf(d.Allowed), d.Limit, d.Remaining, d.RetryAfterMs, d.ResetAtMs
	c.out.Ints(b[:]...)
}

// ints writes an array of a few integers. Passed straight to an interface, they
// would be allocated.
func (c *Context) ints(ns ...int64) { c.out.Ints(append(c.intBuffer[:0], ns...)...) }

func decideAll(c *Context, args [][]byte) error {
	g := &c.reused().group
	err := parseGroup(g, c.keys, args)
	if err == nil {
		err = c.apply(g)
	}
	if err == nil {
		c.writeGroup(g)
	}
	clear(g.Parts) // they point into the read buffer
	return err
}

func decideAllAcross(c *Context, args [][]byte) error {
	var g limiter.Group
	if err := parseGroup(&g, c.keys, args); err != nil {
		return err
	}
	return c.await(&g, func() { c.writeGroup(&g) })
}

func parseGroup(g *limiter.Group, keys []engine.Key, args [][]byte) error {
	g.Parts = g.Parts[:0]
	var words [][]byte
	for rest, more := args[1:], true; more; {
		i := len(g.Parts)
		if i == engine.MaxParts {
			return engine.ErrTooManyParts
		}
		if words, rest, more = limit.CutPart(rest); len(words) < 4 {
			return fmt.Errorf("limit %d needs a key, an algorithm, a limit and a window", i+1)
		}
		g.Parts = slices.Grow(g.Parts, 1)[:i+1] // in place, as a Part is slow to copy
		g.Parts[i].Key = keys[i]
		if err := g.Parts[i].ParseNamed(words[1:]); err != nil {
			return fmt.Errorf("in limit %d, %w", i+1, cmp.Or(missingAnd(words), err))
		}
	}
	return nil
}

// missingAnd returns an error if the words of a part go on with another valid part.
func missingAnd(words [][]byte) error {
	var r limit.Request
	for i := 4; i+4 <= len(words); i++ {
		if _, err := limit.ParseAlgorithm(words[i+1]); err != nil {
			continue
		}
		if r.ParseNamed(words[i+1:i+4]) == nil {
			return fmt.Errorf("AND is missing before the key %s", ascii.Quote(words[i]))
		}
	}
	return nil
}

func (c *Context) writeGroup(g *limiter.Group) {
	c.out.Array(1 + len(g.Parts))
	c.decision(&g.Verdict)
	for i := range g.Parts {
		c.decision(&g.Parts[i].Decision)
	}
}

var settles = sync.Pool{New: func() any { return new(limiter.Settle) }}

func settle(c *Context, args [][]byte) (err error) {
	r := settles.Get().(*limiter.Settle)
	if r.Settlement, err = limit.ParseSettlement(args[2], args[3]); err == nil {
		r.Key = c.keys[0]
		err = c.apply(r)
	}
	if err == nil {
		c.out.Int(number.OneIf(r.Settled))
	}
	r.Key = engine.Key{} // it points into the read buffer
	settles.Put(r)
	return err
}

func settleAcross(c *Context, args [][]byte) error {
	settlement, err := limit.ParseSettlement(args[2], args[3])
	if err != nil {
		return err
	}
	r := &limiter.Settle{Key: c.keys[0], Settlement: settlement}
	return c.await(r, func() { c.out.Int(number.OneIf(r.Settled)) })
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
	c.out.Int(number.OneIf(released))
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
