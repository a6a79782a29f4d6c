package resp

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/tidwall/redcon"

	"rlserver/internal/number"
)

// A decision is five integers, and printing them with strconv took a sixth of the
// server's time (BenchmarkBatch in package server). Most are small, and come from
// a table. The rest are printed eight digits at a time.

// smallInts has the reply for each number in its low bytes, and its length in the top one.
var smallInts = func() (table [1024]uint64) {
	for n := range table {
		var reply [8]byte
		reply[7] = byte(len(redcon.AppendInt(reply[:0], int64(n))))
		table[n] = binary.LittleEndian.Uint64(reply[:])
	}
	return table
}()

// intRoom is more than is written for any integer, counting bytes past its end.
const intRoom = 24

// Ints writes an array of integers.
func (w *Writer) Ints(ns ...int64) {
	if len(ns) == decisionInts {
		w.decision((*[decisionInts]int64)(ns))
		return
	}
	at, b := len(w.buf), slices.Grow(w.buf, (1+len(ns))*intRoom)
	b = b[:cap(b)]
	header := at
	at += putInt((*[intRoom]byte)(b[at:]), int64(len(ns)))
	b[header] = '*'
	for _, n := range ns {
		at += putInt((*[intRoom]byte)(b[at:]), n)
	}
	w.buf = b[:at]
}

const decisionInts = 5

// decision is Ints for as many as a decision has. They fit in an array, in which
// masking an offset takes the place of checking it.
func (w *Writer) decision(ns *[decisionInts]int64) {
	const mask, room = 127, 127 + intRoom
	if cap(w.buf)-len(w.buf) < room {
		w.buf = slices.Grow(w.buf, room)
	}
	b := (*[room]byte)(w.buf[len(w.buf):cap(w.buf)])
	at := copy(b[:], "*5\r\n")
	for _, n := range ns {
		at += putInt((*[intRoom]byte)(b[at&mask:]), n)
	}
	w.buf = w.buf[:len(w.buf)+at]
}

// Int writes an integer.
func (w *Writer) Int(n int64) {
	at, b := len(w.buf), slices.Grow(w.buf, intRoom)
	w.buf = b[:at+putInt((*[intRoom]byte)(b[at:cap(b)]), n)]
}

// putInt writes the reply for n at the start of b, and returns its length.
func putInt(b *[intRoom]byte, n int64) int {
	if uint64(n) >= uint64(len(smallInts)) {
		return putLargeInt(b, n)
	}
	binary.LittleEndian.PutUint64(b[:], smallInts[n])
	return int(b[7])
}

func putLargeInt(b *[intRoom]byte, n int64) int {
	if uint64(n) >= 1e16 {
		return len(redcon.AppendInt(b[:0], n))
	}
	const zeros = 0x3030303030303030
	high, low := uint64(n)/1e8, uint64(n)%1e8
	first := high
	if high == 0 {
		first = low
	}
	first = number.EightDigits(first)
	leading := bits.TrailingZeros64(first) / 8 & 7
	b[0] = ':'
	binary.LittleEndian.PutUint64(b[1:], (first|zeros)>>(8*leading))
	end := 9 - leading
	if high != 0 {
		binary.LittleEndian.PutUint64(b[end:], number.EightDigits(low)|zeros)
		end += 8
	}
	b[end], b[end+1] = '\r', '\n'
	return end + 2
}
