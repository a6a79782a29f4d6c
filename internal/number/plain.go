package number

import (
	"bytes"
	"math/bits"
	"strconv"
)

// AddPlain gives what ParseLong, AddLong and FormatLong do for a + b, if both are
// plain decimals of an everyday size. math/big takes longer over that than Redis
// takes over the whole command.
func AddPlain(dst, a, b []byte) (sum []byte, ok bool) {
	x, okX := parseFixed(a)
	y, okY := parseFixed(b)
	if !okX || !okY {
		return nil, false
	}
	total := x.plus(y)
	negative := int64(total.hi) < 0
	if negative {
		total = total.negated()
	}
	return total.rounded().append(dst, negative), true
}

// IsPlain reports whether AddPlain takes word, which is then a finite long double.
func IsPlain(word []byte) bool {
	_, ok := parseFixed(word)
	return ok
}

// A fixed is a number in units of 2^-80, in two's complement. It holds every long
// double from 2^-17 to 2^47 exactly.
type fixed struct{ hi, lo uint64 }

const pointAt = 16 // in hi

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17}

// parseFixed returns the long double that is nearest to word.
func parseFixed(word []byte) (x fixed, ok bool) {
	const mostWholeDigits = 13 // so that a sum fits
	word, negative := bytes.CutPrefix(word, []byte("-"))
	before, after, _ := bytes.Cut(word, []byte("."))
	if len(before) == 0 || len(before) > mostWholeDigits || len(after) > longDecimals {
		return x, false
	}
	whole, okWhole := digitsOf(before)
	part, okPart := digitsOf(after)
	if !okWhole || !okPart {
		return x, false
	}
	scale := powersOfTen[len(after)]
	hi, rest := bits.Div64(part>>(64-pointAt), part<<pointAt, scale)
	lo, rest := bits.Div64(rest, 0, scale)
	x = fixed{whole<<pointAt | hi, lo | min(rest, 1)} // the last bit only breaks a tie,
	if x.hi < 2 && rest != 0 {                        // for which rounding has to drop two
		return x, false
	}
	if x = x.rounded(); negative {
		x = x.negated()
	}
	return x, true
}

func (x fixed) plus(y fixed) fixed {
	lo, carry := bits.Add64(x.lo, y.lo, 0)
	return fixed{x.hi + y.hi + carry, lo}
}

func (x fixed) negated() fixed { return fixed{^x.hi, ^x.lo}.plus(fixed{lo: 1}) }

// rounded keeps the 64 highest bits of an x that is not negative. A tie goes to the even one.
func (x fixed) rounded() fixed {
	drop := bits.Len64(x.hi)
	if drop > 0 {
		x = x.plus(fixed{lo: 1<<(drop-1) - 1 + x.lo>>drop&1})
		x.lo = x.lo >> drop << drop
	}
	return x
}

// append prints an x that is not negative, as FormatLong would.
func (x fixed) append(b []byte, negative bool) []byte {
	const scale = 1e17
	hi, lo := bits.Mul64(x.hi%(1<<pointAt), scale)
	carry, below := bits.Mul64(x.lo, scale)
	scaled := fixed{hi, lo}.plus(fixed{lo: carry}) // the fraction, with the point in lo
	scaled = scaled.plus(fixed{lo: 1<<(pointAt-1) - 1 + min(below|scaled.lo>>pointAt&1, 1)})
	decimals := scaled.hi<<(64-pointAt) | scaled.lo>>pointAt

	whole := x.hi>>pointAt + decimals/scale
	if negative && whole|decimals != 0 {
		b = append(b, '-')
	}
	b = strconv.AppendUint(b, whole, 10)
	point := len(b)
	b = strconv.AppendUint(b, scale+decimals%scale, 10) // its leading 1 keeps the zeros
	b[point] = '.'
	return trimZeros(b)
}
