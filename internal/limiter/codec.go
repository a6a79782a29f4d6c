package limiter

import (
	"encoding/binary"
	"errors"
	"slices"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
	"rlserver/rules"
)

// A codec writes the fields that it is shown, or reads them. So a request lists
// its fields once, for both.
type codec struct {
	reading bool
	out     []byte
	in      wire.Reader
}

func number[N ~int | ~int64 | ~uint8](c *codec, n *N) {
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

func list[T any](c *codec, items *[]T, each func(*T)) {
	if c.reading {
		*items = make([]T, min(c.in.Count(), engine.MaxParts+1))
	} else {
		number(c, new(len(*items)))
	}
	for i := range *items {
		each(&(*items)[i])
	}
}

func (c *codec) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	number(c, &n)
	*b = n != 0
}

func (c *codec) text(s *string) {
	if c.reading {
		*s = string(c.in.Bytes())
	} else {
		c.out = wire.AppendBytes(c.out, *s)
	}
}

func (c *codec) key(k *engine.Key) {
	if c.reading {
		*k = engine.KeyOf(c.in.Bytes())
	} else {
		c.out = wire.AppendBytes(c.out, k.Name())
	}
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

// knownErrors are those that errors.Is still finds after they have travelled. Their
// places are part of the protocol between nodes.
var knownErrors = [...]error{
	nil, engine.ErrFull, engine.ErrWrongType, engine.ErrKeyTooLong, engine.ErrTooManyParts, limit.ErrTooMany, rules.ErrNoRule, ErrNoRules,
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
	if c.reading && text != "" {
		*err = &remoteError{text, knownErrors[uint(known)%uint(len(knownErrors))]}
	}
}

// The types of Request, as they are numbered between nodes.
const (
	groupType = iota
	checkType
	settleType
)

// AppendRequest implements keyspace.Job.
func (j *job) AppendRequest(b []byte) []byte {
	switch j.request.(type) {
	case *Group:
		b = append(b, groupType)
	case *Check:
		b = append(b, checkType)
	case *Settle:
		b = append(b, settleType)
	}
	c := codec{out: b}
	j.request.arguments(&c)
	return c.out
}

// AppendResponse implements keyspace.Received.
func (j *job) AppendResponse(b []byte) []byte {
	c := codec{out: b}
	c.failure(&j.err)
	j.request.results(&c)
	return c.out
}

// ReadResponse implements keyspace.Job.
func (j *job) ReadResponse(b []byte) error {
	c := codec{reading: true, in: wire.NewReader(b)}
	c.failure(&j.err)
	j.request.results(&c)
	return c.in.Err()
}

// A handler takes the requests of another node.
type handler struct{ limiter *Limiter }

// Decode implements keyspace.Handler.
func (h handler) Decode(encoded []byte, _ *budget.Account) (keyspace.Received, error) {
	c, j := codec{reading: true, in: wire.NewReader(encoded)}, &job{limiter: h.limiter}
	switch c.in.Byte() {
	case groupType:
		j.request = new(Group)
	case checkType:
		j.request = new(Check)
	case settleType:
		j.request = new(Settle)
	default:
		return nil, wire.ErrMalformed
	}
	j.request.arguments(&c)
	return j, errors.Join(c.in.Err(), j.request.Validate())
}

// Close implements keyspace.Handler.
func (handler) Close() {}
