package command

import (
	"errors"
	"math"

	"rlserver/engine"
	"rlserver/internal/number"
)

func incrCommands() []*command {
	return []*command{
		keyed("incr", 2, writes, incrWith(1), "key", "Adds one to a number."),
		keyed("decr", 2, writes, incrWith(-1), "key", "Takes one from a number."),
		keyed("incrby", 3, writes, incrWith(1), "key increment", "Adds to a number."),
		keyed("decrby", 3, writes, incrWith(-1), "key decrement", "Takes from a number."),
		keyed("incrbyfloat", 3, writes, incrByFloat, "key increment", "Adds to a number that need not be whole."),
		keyed("increx", -2, writes, increx,
			"key [BYINT integer | BYFLOAT float] [LBOUND lower] [UBOUND upper] [SATURATE] ["+expirySyntax+" | PERSIST] [ENX]",
			"Adds to a number within bounds, and sets when it expires."),
	}
}

var (
	errOverflow  = errors.New("increment or decrement would overflow")
	errNotFinite = errors.New("increment would produce NaN or Infinity")
)

var zero = []byte("0")

// getNumber returns the text of the string at the command's key, which is zero
// if it is missing.
func getNumber(c *Context) ([]byte, error) {
	text, exists, err := c.tx.Get(c.keys[0])
	if !exists {
		text = zero
	}
	return text, err
}

// addInt returns the sum of a stored integer and an increment.
func addInt(text []byte, by int64, notInteger error) (int64, error) {
	n, ok := number.ParseInt(text)
	if !ok {
		return 0, notInteger
	}
	if (n+by > n) != (by > 0) {
		return 0, errOverflow
	}
	return n + by, nil
}

// addLong returns the text of the sum of a stored number and an increment.
func (c *Context) addLong(text, increment []byte, notFloat error) ([]byte, error) {
	if sum, ok := number.AddPlain(c.digitBuffer[:0], text, increment); ok {
		return sum, nil
	}
	by, err := parseLong(increment)
	if err != nil {
		return nil, err
	}
	f, ok := number.ParseLong(text)
	if !ok {
		return nil, notFloat
	}
	if f, ok = number.AddLong(f, by); !ok {
		return nil, errNotFinite
	}
	return number.FormatLong(f), nil
}

// newNumber replies with a number that the command stores. The reply reports a
// change, so it must not fail for lack of memory.
func (c *Context) newNumber(text []byte) {
	c.wire.Reserve(len(text))
	c.out.Bulk(text)
}

// digits formats n in a buffer that the next call uses again.
func (c *Context) digits(n int64) []byte { return number.AppendInt(c.digitBuffer[:0], n) }

func incrWith(sign int64) handler {
	return func(c *Context, args [][]byte) (err error) {
		by := int64(1)
		if len(args) > 2 {
			if by, err = parseInt(args[2]); err != nil {
				return err
			}
		}
		if sign < 0 && by == math.MinInt64 {
			return errors.New("decrement would overflow")
		}
		text, err := getNumber(c)
		if err != nil {
			return err
		}
		sum, err := addInt(text, sign*by, errNotInteger)
		if err != nil {
			return err
		}
		c.out.Int(sum)
		return c.tx.Set(c.keys[0], c.digits(sum), engine.Unchanged)
	}
}

func incrByFloat(c *Context, args [][]byte) error {
	text, err := getNumber(c)
	if err != nil {
		return err
	}
	if text, err = c.addLong(text, args[2], errNotFloat); err != nil {
		return err
	}
	c.newNumber(text)
	return c.tx.Set(c.keys[0], text, engine.Unchanged)
}
