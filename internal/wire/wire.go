// Package wire has the pieces that stored records, and messages between nodes, are made
// of: unsigned varints, and strings after their length.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is the error of a Reader that did not find what it was asked for.
var ErrMalformed = errors.New("a record is malformed")

// AppendBytes appends a string with its length in front.
func AppendBytes[S []byte | string](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// A Reader takes a record apart. After the first failure it returns zeros, so a
// caller need only look at Err before it acts.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a Reader of b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Len returns how many bytes are left.
func (r *Reader) Len() int { return len(r.rest) }

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Fail is for a caller that has read something impossible.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Err returns ErrMalformed if anything has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.Fail()
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
}

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a number that may be negative, and then takes ten bytes.
func (r *Reader) Int() int64 { return int64(r.Uint()) }

// Bool reads a 1 or a 0.
func (r *Reader) Bool() bool { return r.Below(2) == 1 }

// Below reads a number from 0 up to, and not including, end.
func (r *Reader) Below(end int) int {
	if n := r.Uint(); n < uint64(max(end, 0)) {
		return int(n)
	}
	r.Fail()
	return 0
}

// Count reads the number of some items that follow, each of at least a byte.
func (r *Reader) Count() int {
	if n := r.Uint(); n <= uint64(len(r.rest)) {
		return int(n)
	}
	r.Fail()
	return 0
}

// Bytes reads a string, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	s := r.rest[:n:n]
	r.rest = r.rest[n:]
	return s
}
