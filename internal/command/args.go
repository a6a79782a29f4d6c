package command

import (
	"errors"
	"math"
	"math/big"

	"rlserver/internal/number"
)

var (
	errNotInteger  = errors.New("value is not an integer or out of range")
	errNotFloat    = errors.New("value is not a valid float")
	errNotPositive = errors.New("value is out of range, must be positive")
)

func parseInt(word []byte) (int64, error) {
	n, ok := number.ParseInt(word)
	if !ok {
		return 0, errNotInteger
	}
	return n, nil
}

func parseCount(word []byte) (int64, error) {
	n, ok := number.ParseInt(word)
	if !ok || n < 0 {
		return 0, errNotPositive
	}
	return n, nil
}

// parseOptionalCount reads "[count]" at the end of a command. The count is 1 if none is given.
func parseOptionalCount(words [][]byte) (count int64, given bool, err error) {
	switch len(words) {
	case 0:
		return 1, false, nil
	case 1:
		count, err = parseCount(words[0])
		return count, true, err
	}
	return 0, false, errSyntax
}

func parseFloat(word []byte) (float64, error) {
	if n, ok := number.ParseInt(word); ok { // as timestamps are
		return float64(n), nil
	}
	f, inRange, ok := number.ParseFloat(string(word))
	if !ok || !inRange || math.IsNaN(f) {
		return 0, errNotFloat
	}
	return f, nil
}

func parseLong(word []byte) (*big.Float, error) {
	f, ok := number.ParseLong(word)
	if !ok {
		return nil, errNotFloat
	}
	return f, nil
}

// An indexRange is a first and a last index. Negative ones count from the end.
type indexRange struct{ first, last int64 }

func parseIndexRange(first, last []byte) (r indexRange, err error) {
	if r.first, err = parseInt(first); err == nil {
		r.last, err = parseInt(last)
	}
	return r, err
}

// within returns the part of r that n elements have, from one index up to another.
func (r indexRange) within(n int) (from, to int) {
	if r.first < 0 {
		r.first = max(0, r.first+int64(n))
	}
	if r.last < 0 {
		r.last += int64(n)
	}
	if r.last = min(r.last, int64(n)-1); r.first > r.last {
		return 0, 0
	}
	return int(r.first), int(r.last) + 1
}
