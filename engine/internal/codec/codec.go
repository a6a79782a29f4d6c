// Package codec has the pieces that the stored form of keys is made of: numbers,
// strings, and logs of the changes to a large value. See docs/storage.md.
package codec

import (
	"encoding/binary"

	"rlserver/internal/wire"
)

// ErrMalformed is the error of a Reader that did not find what it was asked for.
var ErrMalformed = wire.ErrMalformed

// AppendInt appends a number. A negative one takes ten bytes.
func AppendInt(b []byte, n int64) []byte { return binary.AppendUvarint(b, uint64(n)) }

// AppendBool appends a 1 or a 0.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends a string with its length in front.
func AppendBytes[S []byte | string](b []byte, s S) []byte { return wire.AppendBytes(b, s) }

// AppendWith is AppendBytes for a string that write appends, and that may be too
// long to copy. Its length is padded, since it is not known beforehand.
func AppendWith(b []byte, write func([]byte) []byte) []byte {
	const lengthBytes = 6
	at := len(b)
	b = write(append(b, make([]byte, lengthBytes)...))
	length := len(b) - at - lengthBytes
	for i := range lengthBytes {
		b[at+i] = byte(length>>(7*i)) | 0x80
	}
	b[at+lengthBytes-1] &^= 0x80
	return b
}

// A Reader takes apart what the Append functions made.
type Reader = wire.Reader

// NewReader returns a Reader of b.
func NewReader(b []byte) *Reader { return new(wire.NewReader(b)) }
