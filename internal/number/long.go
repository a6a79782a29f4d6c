package number

import (
	"bytes"
	"math"
	"math/big"
)

// INCRBYFLOAT and its relatives work in x86's long double, and print 17 decimals.
// That is why 0.1 + 0.2 is 0.3 in Redis, where float64 would end it with a 4.
const (
	longPrecision   = 64
	longMaxExponent = 16384
	longMaxBytes    = 5 << 10
	longDecimals    = 17
)

// MaxLong is the largest finite long double. It must not be changed.
var MaxLong = new(big.Float).SetMantExp(new(big.Float).SetUint64(math.MaxUint64), longMaxExponent-longPrecision)

// ParseLong reads a long double, which may be infinite.
func ParseLong(word []byte) (*big.Float, bool) {
	if len(word) >= longMaxBytes {
		return nil, false
	}
	f, inRange, ok := ParseFloat(string(word))
	switch {
	case !ok || math.IsNaN(f):
		return nil, false
	case inRange && math.IsInf(f, 0):
		return big.NewFloat(f), true
	}
	long, _, err := big.ParseFloat(string(word), 0, longPrecision, big.ToNearestEven)
	if err != nil || long.IsInf() {
		return nil, false
	}
	exponent := long.MantExp(nil)
	return long, -longMaxExponent-longPrecision < exponent && exponent <= longMaxExponent
}

// AddLong returns a + b, if that is finite.
func AddLong(a, b *big.Float) (*big.Float, bool) {
	if a.IsInf() || b.IsInf() {
		return nil, false
	}
	sum := new(big.Float).SetPrec(longPrecision).Add(a, b)
	return sum, sum.MantExp(nil) <= longMaxExponent
}

// FormatLong prints a finite long double.
func FormatLong(f *big.Float) []byte {
	text := trimZeros(f.Append(nil, 'f', longDecimals))
	if string(text) == "-0" {
		return text[1:]
	}
	return text
}

// trimZeros is for a number that has a point.
func trimZeros(text []byte) []byte { return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte(".")) }
