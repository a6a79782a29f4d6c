package resp

import (
	"encoding/binary"
	"slices"

	"github.com/tidwall/redcon"
)

// An encodedInt is an integer and its reply. Encoding the five of a decision
// took a sixth of the server's time, yet most are small, and the one that is
// not, a time, tends to repeat through a batch.
type encodedInt struct {
	n     int64
	bytes [16]byte
	size  int
}

var smallInts = func() (table [1024]encodedInt) {
	for n := range table {
		table[n].set(int64(n))
	}
	return table
}()

// maxEncodedInt is the largest number that fits, and more than any Unix millisecond.
const maxEncodedInt = 1e13 - 1

func (e *encodedInt) set(n int64) { e.n, e.size = n, len(redcon.AppendInt(e.bytes[:0], n)) }

// Ints writes an array of integers.
func (w *Writer) Ints(ns ...int64) {
	w.Array(len(ns))
	const longest = len(":-9223372036854775808\r\n")
	at := len(w.buf)
	b := slices.Grow(w.buf, len(ns)*longest)
	b = b[:cap(b)]
	for _, n := range ns {
		e := &w.lastLarge
		switch {
		case uint64(n) < uint64(len(smallInts)):
			e = &smallInts[n]
		case uint64(n) > maxEncodedInt:
			at = len(redcon.AppendInt(b[:at], n))
			continue
		case n != e.n:
			e.set(n)
		}
		to := b[at : at+len(e.bytes)] // all of it takes two moves; the rest is written over
		binary.LittleEndian.PutUint64(to, binary.LittleEndian.Uint64(e.bytes[:]))
		binary.LittleEndian.PutUint64(to[8:], binary.LittleEndian.Uint64(e.bytes[8:]))
		at += e.size
	}
	w.buf = b[:at]
}
