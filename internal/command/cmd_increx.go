package command

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
)

// An increxCall is the arguments of INCREX. It works in long doubles if longBy
// is set, and otherwise in integers.
type increxCall struct {
	by, lower, upper             int64
	longBy, longLower, longUpper *big.Float

	lowerWord, upperWord          []byte
	hasBy, hasLower, hasUpper     bool
	saturate, keepsExistingExpiry bool
	expiry                        expiryOption
}

var errBounds = errors.New("LBOUND can't be greater than UBOUND")

func increx(c *Context, args [][]byte) error {
	x := increxCall{by: 1}
	for words := args[2:]; len(words) > 0; {
		n, err := x.take(words)
		if err != nil {
			return err
		}
		if n == 0 || x.keepsExistingExpiry && x.expiry.name == "PERSIST" {
			return errSyntax
		}
		words = words[n:]
	}
	if err := x.parseBounds(); err != nil {
		return err
	}
	if x.keepsExistingExpiry && !x.expiry.hasTime() {
		return errors.New("ENX flag requires an expiration")
	}
	at, err := x.expiry.expiresAt(c, engine.Unchanged)
	if err != nil {
		return err
	}
	if old, exists := c.tx.ExpiresAt(c.keys[0]); x.keepsExistingExpiry && exists && old != engine.Never {
		at = engine.Unchanged
	}

	text, err := getNumber(c)
	switch {
	case err != nil:
		return err
	case x.longBy != nil:
		text, err = x.addLong(c, text)
	default:
		text, err = x.addInt(c, text)
	}
	if text == nil {
		return err
	}
	return c.tx.Set(c.keys[0], text, at)
}

// take is like that of an expiryOption, but lets no option come twice.
func (x *increxCall) take(words [][]byte) (n int, err error) {
	switch word, hasOperand := words[0], len(words) > 1; {
	case ascii.Is(word, "SATURATE") && !x.saturate:
		x.saturate = true
		return 1, nil
	case ascii.Is(word, "ENX") && !x.keepsExistingExpiry:
		x.keepsExistingExpiry = true
		return 1, nil
	case ascii.Is(word, "BYINT") && hasOperand && !x.hasBy:
		x.hasBy = true
		x.by, err = namedInt("Increment", words[1])
	case ascii.Is(word, "BYFLOAT") && hasOperand && !x.hasBy:
		x.hasBy = true
		if x.longBy, err = namedLong("Increment", words[1]); err == nil && x.longBy.IsInf() {
			err = errors.New("BYFLOAT increment cannot be Infinity")
		}
	case ascii.Is(word, "LBOUND") && hasOperand && !x.hasLower:
		x.hasLower, x.lowerWord = true, words[1]
	case ascii.Is(word, "UBOUND") && hasOperand && !x.hasUpper:
		x.hasUpper, x.upperWord = true, words[1]
	case x.expiry.name == "":
		return x.expiry.take(words, "PERSIST"), nil
	default:
		return 0, nil
	}
	return 2, err
}

func namedInt(what string, word []byte) (int64, error) {
	if n, ok := number.ParseInt(word); ok {
		return n, nil
	}
	return 0, fmt.Errorf("%s is not an integer or out of range", what)
}

func namedLong(what string, word []byte) (*big.Float, error) {
	if f, ok := number.ParseLong(word); ok {
		return f, nil
	}
	return nil, fmt.Errorf("%s is not a valid float", what)
}

func (x *increxCall) parseBounds() (err error) {
	var crossed bool
	if x.longBy == nil {
		x.lower, x.upper, err = bounds(x, namedInt, math.MinInt64, math.MaxInt64)
		crossed = x.lower > x.upper
	} else {
		x.longLower, x.longUpper, err = bounds(x, namedLong, new(big.Float).Neg(number.MaxLong), number.MaxLong)
		crossed = err == nil && x.longLower.Cmp(x.longUpper) > 0
	}
	if err == nil && crossed {
		err = errBounds
	}
	return err
}

// bounds returns the bounds that x has, in place of those given.
func bounds[T any](x *increxCall, parse func(string, []byte) (T, error), lower, upper T) (_, _ T, err error) {
	var errLower, errUpper error
	if x.hasLower {
		lower, errLower = parse("LBOUND", x.lowerWord)
	}
	if x.hasUpper {
		upper, errUpper = parse("UBOUND", x.upperWord)
	}
	return lower, upper, cmp.Or(errLower, errUpper)
}

// addInt writes the reply, and returns the text to store, or nil if the sum is
// out of bounds.
func (x *increxCall) addInt(c *Context, text []byte) ([]byte, error) {
	old, err := parseInt(text)
	if err != nil {
		return nil, err
	}
	sum := old + x.by
	switch overflows := (sum > old) != (x.by > 0); {
	case !overflows && x.lower <= sum && sum <= x.upper:
	case !x.saturate:
		c.ints(old, 0)
		return nil, nil
	case overflows && x.by > 0, !overflows && sum > x.upper:
		sum = x.upper
	default:
		sum = x.lower
	}
	if cmp.Compare(sum-old, 0) != cmp.Compare(sum, old) {
		return nil, errors.New("applied increment would overflow")
	}
	c.ints(sum, sum-old)
	return c.digits(sum), nil
}

// addLong is addInt for BYFLOAT.
func (x *increxCall) addLong(c *Context, text []byte) ([]byte, error) {
	old, err := parseLong(text)
	if err != nil {
		return nil, err
	}
	sum, ok := number.AddLong(old, x.longBy)
	if !ok {
		return nil, errNotFinite
	}
	stores := true
	switch {
	case x.longLower.Cmp(sum) <= 0 && sum.Cmp(x.longUpper) <= 0:
	case !x.saturate:
		sum, stores = old, false
	case sum.Cmp(x.longUpper) > 0:
		sum = x.longUpper
	default:
		sum = x.longLower
	}
	applied, ok := number.AddLong(sum, new(big.Float).Neg(old))
	if !ok {
		return nil, errors.New("applied increment would be Infinity")
	}
	text = number.FormatLong(sum)
	c.out.Array(2)
	c.out.Decimal(text)
	if c.out.Decimal(number.FormatLong(applied)); !stores {
		return nil, nil
	}
	return text, nil
}
