package command

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/internal/limiter"
	"rlserver/internal/number"
)

const wordUnlimited = "unlimited"

func planCommands() []*command {
	const flags = writes | explains
	return []*command{
		keyed("rl.assign", -3, flags|audited, assign, "key <plan | NONE> [FOR duration]", "Puts a key on a plan, in place of its rule."),
		keyed("rl.override", -3, flags|audited, override, "key <limit | NONE> [FOR duration]", "Replaces one of a key's limits, or adds one."),
		keyed("rl.reset", 2, flags|needsUser, resetKey, "key", "Forgets a key's counts, leases, lockouts and ban, and keeps its plan."),
		keyed("rl.unban", 2, flags|audited, unban, "key", "Lifts a key's ban and lockouts, and keeps its counts."),
	}
}

// isWord reports whether an argument is a word, in any letter case and with any space around it.
func isWord(arg []byte, word string) bool { return ascii.Is(bytes.TrimSpace(arg), word) }

// parseSetting reads "<value | NONE> [FOR duration]". The length is zero if there is no FOR.
func parseSetting(words [][]byte) (none bool, length time.Duration, err error) {
	none = isWord(words[0], "NONE")
	switch {
	case len(bytes.TrimSpace(words[0])) == 0:
		return false, 0, errors.New("the value is empty: to remove one, write NONE")
	case len(words) == 1:
		return none, 0, nil
	case !isWord(words[1], "FOR"):
		return false, 0, fmt.Errorf("unknown option %s: a value with spaces goes in quotes", ascii.Quote(words[1]))
	case len(words) != 3:
		return false, 0, errors.New("FOR takes one duration, such as 24h")
	case none:
		return false, 0, errors.New("NONE takes effect at once and for good, so it takes no FOR")
	}
	length, err = limit.ParseBan(words[2])
	return false, length, err
}

func assign(c *Context, args [][]byte) error {
	none, length, err := parseSetting(args[2:])
	if err != nil {
		return err
	}
	r := limiter.Assign{Key: c.keys[0], For: length}
	if !none {
		r.Plan = string(bytes.TrimSpace(args[2]))
	}
	c.out.OK()
	return c.apply(&r)
}

func override(c *Context, args [][]byte) error {
	none, length, err := parseSetting(args[2:])
	r := limiter.Override{Key: c.keys[0], For: length, None: none}
	if err == nil && !none && !isWord(args[2], wordUnlimited) {
		r.Limit, err = limit.ParseLimit(string(args[2]))
	}
	if err != nil {
		return err
	}
	c.out.OK()
	return c.apply(&r)
}

// resetKey is audited only if it lifts a ban, since an application may reset a key at every login.
func resetKey(c *Context, args [][]byte) error {
	before, err := c.tx.Report(c.keys[0])
	if err != nil {
		return err
	}
	r := limiter.Reset{Key: c.keys[0]}
	err = c.apply(&r)
	c.out.Int(number.OneIf(r.Had))
	if err == nil && before.BannedUntilMs != 0 {
		c.audit(args)
	}
	return err
}

func unban(c *Context, _ [][]byte) error {
	r := limiter.Unban{Key: c.keys[0]}
	err := c.apply(&r)
	c.out.Int(number.OneIf(r.Had))
	return err
}
