package command

import (
	"errors"
	"fmt"
	"math"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
)

func expiryCommands() []*command {
	set := func(name string, form timeForm, argument, summary string) *command {
		return keyed(name, -3, writes, expireWith(form), "key "+argument+" [NX | XX | GT | LT]", summary)
	}
	get := func(name string, form timeForm, summary string) *command {
		return keyed(name, 2, reads, ttlWith(form), "key", summary)
	}
	return []*command{
		set("expire", inSeconds, "seconds", "Makes a key expire after some seconds."),
		set("pexpire", inMilliseconds, "milliseconds", "Makes a key expire after some milliseconds."),
		set("expireat", atSecond, "unix-seconds", "Makes a key expire at a Unix time."),
		set("pexpireat", atMillisecond, "unix-milliseconds", "Makes a key expire at a Unix time in milliseconds."),
		get("ttl", inSeconds, "Returns the seconds until a key expires."),
		get("pttl", inMilliseconds, "Returns the milliseconds until a key expires."),
		get("expiretime", atSecond, "Returns the Unix time at which a key expires."),
		get("pexpiretime", atMillisecond, "Returns the Unix time in milliseconds at which a key expires."),
		keyed("persist", 2, writes, persistKey, "key", "Keeps a key from expiring."),
	}
}

// A timeForm is one of the four ways in which commands give a time.
type timeForm struct {
	unitMs   int64
	absolute bool
}

var (
	inSeconds      = timeForm{1000, false}
	inMilliseconds = timeForm{1, false}
	atSecond       = timeForm{1000, true}
	atMillisecond  = timeForm{1, true}
)

func (f timeForm) origin(c *Context) int64 {
	if f.absolute {
		return 0
	}
	return c.tx.UnixMilli()
}

// parse returns the Unix millisecond that word means. It refuses a number
// below the minimum.
func (f timeForm) parse(c *Context, word []byte, minimum int64) (int64, error) {
	n, err := parseInt(word)
	if err != nil {
		return 0, err
	}
	if origin := f.origin(c); n >= max(minimum, math.MinInt64/f.unitMs) && n <= (math.MaxInt64-origin)/f.unitMs {
		return min(max(origin+n*f.unitMs, 0), engine.Never-1), nil
	}
	return 0, fmt.Errorf("invalid expire time in '%s' command", c.cmd)
}

// An expiryOption is EX, PX, EXAT or PXAT and its number, or the one word that a
// command has in their place, such as KEEPTTL.
type expiryOption struct {
	name   string // empty if none was given
	form   timeForm
	number []byte
}

var expiryForms = [...]struct {
	name string
	form timeForm
}{{"EX", inSeconds}, {"PX", inMilliseconds}, {"EXAT", atSecond}, {"PXAT", atMillisecond}}

// take reads the option that words start with, and returns how many that is. It
// returns 0 if they start with none, or with another than was given before.
func (o *expiryOption) take(words [][]byte, plain string) int {
	if ascii.Is(words[0], plain) && (o.name == "" || o.name == plain) {
		o.name = plain
		return 1
	}
	for _, f := range &expiryForms {
		if ascii.Is(words[0], f.name) && (o.name == "" || o.name == f.name) && len(words) > 1 {
			o.name, o.form, o.number = f.name, f.form, words[1]
			return 2
		}
	}
	return 0
}

func (o *expiryOption) hasTime() bool { return o.form.unitMs != 0 }

// expiresAt returns the expiry that was asked for, or otherwise.
func (o *expiryOption) expiresAt(c *Context, otherwise int64) (int64, error) {
	switch o.name {
	case "":
		return otherwise, nil
	case "KEEPTTL":
		return engine.Unchanged, nil
	case "PERSIST":
		return engine.Never, nil
	}
	return o.form.parse(c, o.number, 1)
}

// An expireCondition is the options of EXPIRE.
type expireCondition struct{ nx, xx, gt, lt bool }

func parseExpireCondition(words [][]byte) (c expireCondition, err error) {
	for _, word := range words {
		switch {
		case ascii.Is(word, "NX"):
			c.nx = true
		case ascii.Is(word, "XX"):
			c.xx = true
		case ascii.Is(word, "GT"):
			c.gt = true
		case ascii.Is(word, "LT"):
			c.lt = true
		default:
			return c, fmt.Errorf("Unsupported option %s", ascii.Quote(word))
		}
	}
	if c.nx && (c.xx || c.gt || c.lt) {
		return c, errors.New("NX and XX, GT or LT options at the same time are not compatible")
	}
	if c.gt && c.lt {
		return c, errors.New("GT and LT options at the same time are not compatible")
	}
	return c, nil
}

func (c expireCondition) allows(old, at int64) bool {
	barred := c.nx && old != engine.Never || c.xx && old == engine.Never || c.gt && at <= old || c.lt && at >= old
	return !barred
}

func expireWith(form timeForm) handler {
	return func(c *Context, args [][]byte) error {
		condition, err := parseExpireCondition(args[3:])
		if err != nil {
			return err
		}
		at, err := form.parse(c, args[2], math.MinInt64)
		if err != nil {
			return err
		}
		return expireIf(c, condition, at)
	}
}

func persistKey(c *Context, _ [][]byte) error {
	return expireIf(c, expireCondition{xx: true}, engine.Never)
}

func expireIf(c *Context, condition expireCondition, at int64) error {
	old, ok := c.tx.ExpiresAt(c.keys[0])
	if ok = ok && condition.allows(old, at); ok {
		if err := c.tx.Expire(c.keys[0], at); err != nil {
			return err
		}
	}
	c.out.Int(number.OneIf(ok))
	return nil
}

func ttlWith(form timeForm) handler {
	return func(c *Context, _ [][]byte) error {
		switch at, exists := c.tx.ExpiresAt(c.keys[0]); {
		case !exists:
			c.out.Int(-2)
		case at == engine.Never:
			c.out.Int(-1)
		default:
			ms := at - form.origin(c)
			c.out.Int(ms/form.unitMs + number.OneIf(2*(ms%form.unitMs) >= form.unitMs))
		}
		return nil
	}
}
