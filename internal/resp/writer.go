package resp

import (
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"rlserver/internal/budget"
	"rlserver/internal/number"
)

// A Writer gathers replies. Callers name the type that RESP3 has for a value,
// and get its RESP2 stand-in where that is what the client speaks. The zero
// value is ready, and speaks RESP2.
type Writer struct {
	buf   []byte
	resp3 bool
	// missing counts the bytes of strings that did not fit.
	missing int

	// Memory covers the buffer.
	Memory budget.Claim
}

// MaxBytes is the most that a Writer holds of strings.
const MaxBytes = 64 << 20

// Full reports whether strings are missing from the last reply, because of MaxBytes
// or a lack of memory. That reply has to be taken back with Truncate.
func (w *Writer) Full() bool { return w.missing > 0 }

// Needed returns the length that a Full writer would have with nothing missing.
func (w *Writer) Needed() int { return len(w.buf) + w.missing }

// framingBytes is more than any string needs around it.
const framingBytes = 20

// Fit makes room for a string, if that can be had without waiting. If not, w is Full.
func (w *Writer) Fit(length int) bool {
	return length+framingBytes <= cap(w.buf)-len(w.buf) || w.grow(length+framingBytes)
}

// Expect claims the memory of a reply that is still being gathered elsewhere, and
// has this many bytes so far. If there is none, w is Full.
func (w *Writer) Expect(bytes int) bool {
	if w.Full() || !w.Memory.TrySet(max(len(w.buf)+bytes, w.Memory.Bytes())) {
		w.missing = max(w.missing, bytes)
	}
	return !w.Full()
}

// Reserve makes sure that the next strings fit, up to this many bytes in all, whether
// or not there is memory for them. It is for short replies that report a change.
func (w *Writer) Reserve(bytes int) {
	w.buf = slices.Grow(w.buf, bytes+framingBytes)
	w.Memory.Set(max(cap(w.buf), w.Memory.Bytes()))
}

func (w *Writer) grow(more int) bool {
	need := len(w.buf) + more
	// Memory that was awaited for this reply is all used, and none is given back.
	size := max(need, w.Memory.Bytes())
	if size > w.Memory.Bytes() {
		size = max(need, min(2*cap(w.buf), MaxBytes, w.Memory.Most()))
	}
	if need <= budget.SmallBytes {
		size = min(size, max(budget.SmallBytes, w.Memory.Bytes()))
	}
	if w.Full() || need > MaxBytes || !w.Memory.TrySet(size) {
		w.missing += more
		return false
	}
	w.buf = append(make([]byte, 0, size), w.buf...)
	return true
}

// RESP3 reports whether w speaks version 3 of the protocol.
func (w *Writer) RESP3() bool { return w.resp3 }

// SetRESP3 chooses between versions 3 and 2.
func (w *Writer) SetRESP3(resp3 bool) { w.resp3 = resp3 }

// Bytes returns the replies written since the last Reset.
func (w *Writer) Bytes() []byte { return w.buf }

// Len returns the length of Bytes.
func (w *Writer) Len() int { return len(w.buf) }

// Truncate takes back what was written after the first n bytes.
func (w *Writer) Truncate(n int) { w.buf, w.missing = w.buf[:n], 0 }

// Reset empties the writer.
func (w *Writer) Reset() {
	w.Truncate(0)
	if size := cap(w.buf); size > keptBufferBytes || size > leanBufferBytes && w.Memory.Tight() {
		w.buf = nil
	}
	w.Memory.Set(cap(w.buf))
}

// Raw writes replies that are encoded already.
func (w *Writer) Raw(replies []byte) { w.buf = append(w.buf, replies...) }

// Status writes a simple string. Line breaks in it become spaces.
func (w *Writer) Status(s string) { w.buf = redcon.AppendString(w.buf, s) }

// OK writes the status OK.
func (w *Writer) OK() { w.buf = redcon.AppendOK(w.buf) }

// Error writes an error, which starts with its code. Line breaks become spaces.
func (w *Writer) Error(s string) { w.buf = redcon.AppendError(w.buf, s) }

// Bulk writes a string of any bytes.
func (w *Writer) Bulk(b []byte) {
	if w.Fit(len(b)) {
		w.buf = redcon.AppendBulk(w.buf, b)
	}
}

// String is Bulk for a string.
func (w *Writer) String(s string) {
	if w.Fit(len(s)) {
		w.buf = redcon.AppendBulkString(w.buf, s)
	}
}

// Strings writes each string, as part of an array or map already started.
func (w *Writer) Strings(ss ...string) {
	for _, s := range ss {
		w.String(s)
	}
}

// Array starts an array of n values.
func (w *Writer) Array(n int) { w.buf = redcon.AppendArray(w.buf, n) }

// Map starts a map of n keys, each followed by its value.
func (w *Writer) Map(n int) {
	if w.resp3 {
		w.header('%', n)
	} else {
		w.Array(2 * n)
	}
}

// Set starts a set of n values.
func (w *Writer) Set(n int) { w.arrayLike('~', n) }

// Push starts a message of n values that is no reply to a command.
func (w *Writer) Push(n int) { w.arrayLike('>', n) }

func (w *Writer) arrayLike(kind byte, n int) {
	if w.resp3 {
		w.header(kind, n)
	} else {
		w.Array(n)
	}
}

// Null writes the absence of a string.
func (w *Writer) Null() {
	if w.resp3 {
		w.buf = append(w.buf, "_\r\n"...)
	} else {
		w.buf = redcon.AppendNull(w.buf)
	}
}

// NullArray writes the absence of an array.
func (w *Writer) NullArray() {
	if w.resp3 {
		w.Null()
	} else {
		w.Array(-1)
	}
}

// Double writes a floating-point number.
func (w *Writer) Double(f float64) {
	var digits [32]byte
	w.Decimal(number.AppendFloat(digits[:0], f))
}

// Decimal is Double for a number that has been printed.
func (w *Writer) Decimal(digits []byte) {
	if w.resp3 {
		w.buf = append(append(append(w.buf, ','), digits...), "\r\n"...)
	} else {
		w.buf = redcon.AppendBulk(w.buf, digits) // it may report a change, so it always fits
	}
}

// Text writes a string that is meant to be shown to a person as it is.
func (w *Writer) Text(text []byte) {
	if !w.resp3 {
		w.Bulk(text)
		return
	}
	if !w.Fit(len(text)) {
		return
	}
	const format = "txt:"
	w.header('=', len(format)+len(text))
	w.buf = append(append(append(w.buf, format...), text...), "\r\n"...)
}

func (w *Writer) header(kind byte, n int) {
	w.buf = append(strconv.AppendInt(append(w.buf, kind), int64(n), 10), "\r\n"...)
}
