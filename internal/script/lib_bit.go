package script

import (
	"fmt"
	"math"
	"math/bits"
)

// bitFunctions are those of LuaBitOp, on signed 32-bit numbers.
var bitFunctions = map[string]function{
	"tobit":   func(s state) int { return s.returnBits(s.bits(1)) },
	"bnot":    func(s state) int { return s.returnBits(^s.bits(1)) },
	"bswap":   func(s state) int { return s.returnBits(bits.ReverseBytes32(s.bits(1))) },
	"lshift":  func(s state) int { return s.returnBits(s.bits(1) << (s.bits(2) % 32)) },
	"rshift":  func(s state) int { return s.returnBits(s.bits(1) >> (s.bits(2) % 32)) },
	"arshift": func(s state) int { return s.returnBits(uint32(int32(s.bits(1)) >> (s.bits(2) % 32))) },
	"rol":     func(s state) int { return s.returnBits(bits.RotateLeft32(s.bits(1), int(s.bits(2)%32))) },
	"ror":     func(s state) int { return s.returnBits(bits.RotateLeft32(s.bits(1), -int(s.bits(2)%32))) },
	"band":    foldBits(func(a, b uint32) uint32 { return a & b }),
	"bor":     foldBits(func(a, b uint32) uint32 { return a | b }),
	"bxor":    foldBits(func(a, b uint32) uint32 { return a ^ b }),
	"tohex":   toHex,
}

// bits rounds an argument and keeps its low bits, which adding 2^52 + 2^51 does.
func (s state) bits(n int) uint32 { return uint32(math.Float64bits(s.number(n) + (1<<52 + 1<<51))) }

func (s state) returnBits(b uint32) int { return s.returnNumber(float64(int32(b))) }

func foldBits(op func(a, b uint32) uint32) function {
	return func(s state) int {
		result := s.bits(1)
		for i := 2; i <= s.GetTop(); i++ {
			result = op(result, s.bits(i))
		}
		return s.returnBits(result)
	}
}

func toHex(s state) int {
	format, digits := "%08x", s.integerOr(2, 8)
	if digits < 0 {
		format, digits = "%08X", -digits
	}
	return s.returnText(fmt.Sprintf(format, s.bits(1))[8-min(digits, 8):])
}
