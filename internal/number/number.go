// Package number reads and prints numbers exactly as Redis does. Limiters store
// what one command prints and pass it to the next, so a digit matters.
package number

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
)

// ParseInt reads an integer with no spaces, plus sign or leading zeros.
func ParseInt(word []byte) (int64, bool) {
	digits, negative := word, len(word) > 0 && word[0] == '-'
	if negative {
		digits = word[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(word) > 1 {
		return 0, false
	}
	n, ok := digitsOf(digits)
	if !ok {
		return 0, false
	}
	if negative {
		return -int64(n), n <= -math.MinInt64
	}
	return int64(n), n <= math.MaxInt64
}

// ParseFloat reads all of text as C's strtod does, but for leading spaces. A
// number that is too large or too small comes back rounded, and not inRange.
func ParseFloat(text string) (f float64, inRange, ok bool) {
	f, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) && strings.ContainsAny(text, "xX") { // Go wants an exponent after hexadecimal
		f, err = strconv.ParseFloat(text+"p0", 64)
	}
	if errors.Is(err, strconv.ErrSyntax) || strings.Contains(text, "_") {
		return 0, false, false
	}
	return f, err == nil && (f != 0 || isZero(text)), true
}

func isZero(text string) bool {
	i := strings.IndexAny(text, "123456789eEpP")
	return i < 0 || text[i] > '9'
}

// AppendFloat appends a score, or a number that a script passes to a command:
// plain digits if it is whole, else the shortest text that reads back the same.
func AppendFloat(b []byte, f float64) []byte {
	switch {
	case f == 0 && math.Signbit(f):
		return append(b, "-0"...)
	case f == math.Trunc(f) && math.Abs(f) <= 1<<62:
		return AppendInt(b, int64(f))
	case math.IsInf(f, 0) || math.IsNaN(f):
		return append(b, NotFinite(f)...)
	}
	if size := math.Abs(f); 1e-3 <= size && size < 1e4 {
		return strconv.AppendFloat(b, f, 'f', -1, 64)
	}
	var buffer [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	first, fraction, _ := bytes.Cut(mantissa, []byte("."))
	switch decimals := len(fraction) - exponent; {
	case 0 < decimals && decimals < 7 && exponent > 0: // a timestamp, whose digits need not be found again
		b = append(append(b, first...), fraction[:exponent]...)
		return append(append(b, '.'), fraction[exponent:]...)
	case -8 < decimals && decimals < 7:
		return strconv.AppendFloat(b, f, 'f', -1, 64)
	}
	b = append(append(b, mantissa...), 'e', power[0])
	return append(b, bytes.TrimLeft(power[1:], "0")...)
}

// NotFinite returns C's name for an infinity or a NaN.
func NotFinite(f float64) string {
	name := "inf"
	if math.IsNaN(f) {
		name = "nan"
	}
	if math.Signbit(f) {
		return "-" + name
	}
	return name
}
