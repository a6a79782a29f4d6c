package limiter

import (
	"encoding/binary"
	"errors"
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/wire"
	"rlserver/rules"
)

// A codec either encodes or decodes each field that is passed to it. So a request lists
// its fields once, and the two directions cannot disagree.
type codec struct {
	reading bool
	out     []byte
	in      wire.Reader
}

func number[N ~int | ~int64 | ~uint8 | ~uint64](c *codec, n *N) {
	if c.reading {
		*n = N(c.in.Uint())
	} else {
		c.out = binary.AppendUvarint(c.out, uint64(*n))
	}
}

// fixed is for a struct of numbers and bools.
func fixed[T any](c *codec, v *T) {
	if !c.reading {
		encoded, _ := binary.Append(nil, binary.LittleEndian, v) // a test shows that it has a fixed size
		c.out = wire.AppendBytes(c.out, encoded)
	} else if _, err := binary.Decode(c.in.Bytes(), binary.LittleEndian, v); err != nil {
		c.in.Fail()
	}
}

// list is for at most a given number of items.
func list[T any](c *codec, items *[]T, most int, each func(*T)) {
	if !c.reading {
		number(c, new(len(*items)))
	} else if n := c.in.Count(); n <= most {
		*items = slices.Grow([]T(nil), n)[:n]
	} else {
		*items = nil
		c.in.Fail()
	}
	for i := range *items {
		each(&(*items)[i])
	}
}

func (c *codec) numbers(ns ...*int64) {
	for _, n := range ns {
		number(c, n)
	}
}

// place is for an index into a list of some length.
func (c *codec) place(i *int, length int) {
	if c.reading {
		*i = c.in.Below(length)
	} else {
		number(c, i)
	}
}

func (c *codec) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	if number(c, &n); c.reading {
		*b = n != 0
	}
}

func (c *codec) text(s *string) {
	if c.reading {
		*s = string(c.in.Bytes())
	} else {
		c.out = wire.AppendBytes(c.out, *s)
	}
}

// bytes copies what it reads, since the buffer of a response is reused.
func (c *codec) bytes(b *[]byte) {
	if c.reading {
		*b = append([]byte(nil), c.in.Bytes()...)
	} else {
		c.out = wire.AppendBytes(c.out, *b)
	}
}

func (c *codec) key(k *engine.Key) {
	name := k.Name()
	if c.bytes(&name); c.reading {
		*k = engine.KeyOf(name)
	}
}

func (c *codec) part(p *engine.Part) {
	c.key(&p.Key)
	c.limit(&p.Limit)
	c.call(&p.Request)
}

func (c *codec) cost(cost *limit.Cost) {
	c.text(&cost.Unit)
	number(c, &cost.Amount)
}

func (c *codec) call(r *limit.Request) {
	number(c, &r.Cost)
	c.text(&r.ID)
	number(c, &r.TTL)
	c.flag(&r.Peek)
	c.flag(&r.Force)
	number(c, &r.Delay)
	number(c, &r.MinDelay)
	c.flag(&r.Deferred)
	c.flag(&r.AnyLockout)
}

func (c *codec) limit(l *limit.Limit) {
	number(c, &l.Algorithm)
	c.flag(&l.Aligned)
	c.flag(&l.Shadow)
	fixed(c, &l.Calendar)
	number(c, &l.Max)
	number(c, &l.Burst)
	number(c, &l.Window)
	number(c, &l.Lockout)
	number(c, &l.Keep)
	c.text(&l.Unit)
}

func (c *codec) decision(d *limit.Decision) {
	c.flag(&d.Allowed)
	c.flag(&d.Banned)
	c.flag(&d.WouldRefuse)
	number(c, &d.Limit)
	number(c, &d.Remaining)
	number(c, &d.RetryAfterMs)
	number(c, &d.ResetAtMs)
}

// knownErrors are those that errors.Is still finds after they have come from another
// node. Their indexes are part of the protocol between nodes.
var knownErrors = [...]error{
	nil, engine.ErrFull, engine.ErrWrongType, engine.ErrKeyTooLong, engine.ErrTooManyParts, limit.ErrTooMany, rules.ErrNoRule, ErrNoRules,
	ErrNoPlan, ErrNoUnit, ErrOtherShard, limit.ErrNoHolder, limit.ErrTooManyOverrides,
}

// A remoteError is the error of another node.
type remoteError struct {
	text  string
	known error
}

func (e *remoteError) Error() string { return e.text }
func (e *remoteError) Unwrap() error { return e.known }

func (c *codec) failure(err *error) {
	var text string
	known := 0
	if *err != nil {
		text, known = (*err).Error(), max(0, slices.IndexFunc(knownErrors[:], func(e error) bool { return errors.Is(*err, e) }))
	}
	c.text(&text)
	number(c, &known)
	if !c.reading {
		return
	}
	if known < 0 || known >= len(knownErrors) { // a newer node knows more errors
		known = 0
	}
	*err = nil
	if text != "" {
		*err = &remoteError{text, knownErrors[known]}
	}
}
