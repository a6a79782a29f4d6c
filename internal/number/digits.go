package number

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// A script prints and reads several timestamps in each call, so these functions
// handle eight digits at a time, one in each byte of a word with the first digit
// lowest. See BenchmarkAppendInt.

const eachByte = 0x0101010101010101

// AppendInt is strconv.AppendInt in base 10. It may write to b's spare capacity.
func AppendInt(b []byte, n int64) []byte {
	switch u := uint64(n); {
	case u < 1e8:
		return appendShort(b, u)
	case u < 1e16:
		return binary.LittleEndian.AppendUint64(appendShort(b, u/1e8), EightDigits(u%1e8)+'0'*eachByte)
	}
	return strconv.AppendInt(b, n, 10)
}

// appendShort appends a number of up to eight digits.
func appendShort(b []byte, n uint64) []byte {
	digits := EightDigits(n)
	zeros := bits.TrailingZeros64(digits|1<<56) / 8 // the last digit always stays
	b = binary.LittleEndian.AppendUint64(b, (digits+'0'*eachByte)>>(8*zeros))
	return b[:len(b)-zeros]
}

// EightDigits returns the decimal digits of a number below 10^8, one in each byte with
// the first lowest. It splits n into halves, quarters and eighths, and divides
// all the parts at once by multiplying with a reciprocal.
func EightDigits(n uint64) uint64 {
	halves := n/1e4 | n%1e4<<32
	hundreds := halves * 10486 >> 20 & 0x0000007f_0000007f
	quarters := hundreds | (halves-100*hundreds)<<16
	tens := quarters * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (quarters-10*tens)<<8
}

// joinDigits is the reverse of EightDigits.
func joinDigits(digits uint64) uint64 {
	quarters := (digits*10 + digits>>8) & 0x00ff_00ff_00ff_00ff
	halves := (quarters*100 + quarters>>16) & 0x0000ffff_0000ffff
	return (halves*1e4 + halves>>32) & 0xffffffff
}

// digitsOf reads up to 19 decimal digits.
func digitsOf(b []byte) (n uint64, ok bool) {
	for ; len(b) >= 8; b = b[8:] {
		digits := binary.LittleEndian.Uint64(b) ^ '0'*eachByte
		if (digits|(digits+6*eachByte))&(0xf0*eachByte) != 0 { // a byte is over 9
			return 0, false
		}
		n = n*1e8 + joinDigits(digits)
	}
	for _, c := range b {
		if c -= '0'; c > 9 {
			return 0, false
		}
		n = n*10 + uint64(c)
	}
	return n, true
}
