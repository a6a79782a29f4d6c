package command

import (
	"errors"
	"slices"
	"sync"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/limiter"
	"rlserver/internal/number"
)

func checkCommands() []*command {
	const flags = writes | explains | byRules
	return []*command{
		{
			name: "rl.check", arity: -2, keys: subjectKeys, flags: flags, run: check, across: checkAcross,
			syntax:  "key [PLAN name] [AND key [PLAN name]] ... [COST [unit] cost] ... [PEEK] [ID token] [TTL duration] [FORCE] [DELAY duration] [VERBOSE | HEADERS]",
			summary: "Decides on a call by the server's rules for its keys, and charges all their limits or none.",
		},
		{
			name: "rl.finish", arity: -4, keys: subjectKeys, flags: flags, run: finish, across: finishAcross,
			syntax:  "key [AND key] ... ID token [COST [unit] cost] ...",
			summary: "Sets the true costs of the call that was made with a token, and ends its leases.",
		},
	}
}

var errKeyAfterAnd = errors.New("missing key after AND")

func check(c *Context, args [][]byte) error {
	r := &c.reused().check
	err := parseCheck(r, c.keys, args)
	if err == nil {
		err = c.apply(r)
	}
	if err == nil {
		c.writeCheck(r)
	}
	r.Forget() // its keys point into the read buffer
	return err
}

func checkAcross(c *Context, args [][]byte) error {
	var r limiter.Check
	if err := parseCheck(&r, c.keys, args); err != nil {
		return err
	}
	return c.await(&r, func() { c.writeCheck(&r) })
}

func parseCheck(r *limiter.Check, keys []engine.Key, args [][]byte) error {
	if len(keys) > limiter.MaxKeys {
		return limiter.ErrTooManyKeys
	}
	r.Keys = slices.Grow(r.Keys[:0], len(keys))[:len(keys)]
	rest, more := args[1:], true
	for i := range keys {
		var words [][]byte
		r.Keys[i].Key, r.Keys[i].Plan = keys[i], nil // in place: appending a Subject stalls the processor
		if words, rest, more = cutSubject(rest); len(words) == 1 {
			continue
		}
		if len(words) == 2 || len(words[2]) == 0 {
			return errors.New("missing name after PLAN")
		}
		r.Keys[i].Plan = words[2]
	}
	if more {
		return errKeyAfterAnd
	}
	if err := r.Call.ParseCheck(rest); err != nil {
		return misplaced(rest, err)
	}
	return nil
}

// misplaced explains an error in some options that is due to an AND or a PLAN among them.
func misplaced(options [][]byte, err error) error {
	var call limit.Call
	for i, word := range options {
		if (isWord(word, "AND") || isWord(word, "PLAN")) && call.ParseCheck(options[:i]) == nil {
			return errors.New("keys and their plans come before the options, which apply to them all")
		}
	}
	return err
}

func (c *Context) writeCheck(r *limiter.Check) {
	switch {
	case r.Call.Headers:
		c.writeHeaders(r)
	case r.Call.Verbose:
		c.writeVerbose(r)
	default:
		c.decision(&r.Verdict)
	}
}

func (c *Context) writeVerbose(r *limiter.Check) {
	// The call has been charged, so its reply must not be refused for memory.
	const fixedBytes = 512 // of a map, but for its key, rule and plan
	size := fixedBytes
	for i := range r.Limits {
		o := &r.Limits[i]
		size += fixedBytes + len(r.Keys[o.Key].Key.Name()) + len(o.Rule) + len(o.Plan)
	}
	c.wire.Reserve(size)

	w := c.out
	field := func(name string, n int64) {
		w.String(name)
		w.Int(n)
	}
	w.Array(1 + len(r.Limits))
	c.decision(&r.Verdict)
	for i := range r.Limits {
		o := &r.Limits[i]
		algorithm, window := "ban", ""
		if o.Limit.Algorithm != 0 {
			algorithm, window = o.Limit.Algorithm.String(), o.Limit.WindowWord()
		}
		w.Map(12 + int(number.OneIf(o.Limit.Shadow)))
		w.String("key")
		w.Bulk(r.Keys[o.Key].Key.Name())
		w.Strings("rule", o.Rule, "plan", o.Plan, "algorithm", algorithm, "window", window, "unit", o.Limit.Unit)
		field("allowed", number.OneIf(o.Decision.Allowed))
		field("limit", o.Decision.Limit)
		field("used", o.Used)
		field("remaining", o.Decision.Remaining)
		field("retry_after_ms", o.Decision.RetryAfterMs)
		if field("reset_at_ms", o.Decision.ResetAtMs); o.Limit.Shadow {
			field("shadow", 1)
		}
	}
}

var finishes = sync.Pool{New: func() any { return new(limiter.Finish) }}

func finish(c *Context, args [][]byte) error {
	r := finishes.Get().(*limiter.Finish)
	err := c.parseFinish(r, args)
	if err == nil {
		err = c.apply(r)
	}
	if err == nil {
		c.out.Int(int64(r.Known))
	}
	r.Forget() // its keys point into the read buffer
	finishes.Put(r)
	return err
}

func finishAcross(c *Context, args [][]byte) error {
	var r limiter.Finish
	if err := c.parseFinish(&r, args); err != nil {
		return err
	}
	return c.await(&r, func() { c.out.Int(int64(r.Known)) })
}

func (c *Context) parseFinish(r *limiter.Finish, args [][]byte) error {
	if len(c.keys) > limiter.MaxKeys {
		return limiter.ErrTooManyKeys
	}
	rest, more := args[1:], true
	for range c.keys {
		var words [][]byte
		if words, rest, more = cutSubject(rest); len(words) > 1 {
			return errors.New("a token knows its limits, so leave PLAN out")
		}
	}
	if more {
		return errKeyAfterAnd
	}
	call := &c.reused().check.Call // which remembers the names of units
	if err := call.ParseFinish(rest); err != nil {
		return misplaced(rest, err)
	}
	r.Keys, r.Token, r.Costs = c.keys, call.ID, r.Costs[:0]
	if call.HasCost {
		r.Costs = append(r.Costs, limit.Cost{Amount: call.Cost})
	}
	for _, cost := range call.Costs {
		r.Costs = append(r.Costs, limit.Cost{Unit: cost.Unit, Amount: cost.Cost})
	}
	return nil
}
