package script

import (
	"encoding/binary"
	"math"

	lua "github.com/yuin/gopher-lua"
)

var msgpackFunctions = map[string]function{
	"pack":         msgpackPack,
	"unpack":       func(s state) int { return msgpackUnpack(s, 0, 0) },
	"unpack_one":   func(s state) int { return msgpackUnpack(s, 1, s.integerOr(2, 0)) },
	"unpack_limit": func(s state) int { return msgpackUnpack(s, s.integer(2), s.integerOr(3, 0)) },
}

// The first bytes of MessagePack's values. A short form holds its length in its
// low bits. The other forms of a kind follow the one named, each twice as wide.
const (
	packShortMap    = 0x80
	packShortArray  = 0x90
	packShortString = 0xa0
	packNil         = 0xc0
	packFalse       = 0xc2
	packTrue        = 0xc3
	packFloat32     = 0xca
	packFloat64     = 0xcb
	packUint8       = 0xcc
	packInt8        = 0xd0
	packString8     = 0xd9
	packArray16     = 0xdc
	packMap16       = 0xde
	packShortMinus  = 0xe0
)

// maxPackDepth is where cmsgpack writes nil for a table, which is how it ends a cycle.
const maxPackDepth = 16

func msgpackPack(s state) int {
	s.value(1)
	e := msgpackEncoder{s.newText()}
	for i := range s.GetTop() {
		e.encode(s.Get(i+1), 0)
	}
	return s.returns(e.finish())
}

type msgpackEncoder struct{ text }

// put adds a first byte, and then the low bytes of n.
func (e *msgpackEncoder) put(first byte, n uint64, width int) {
	var b [9]byte
	binary.BigEndian.PutUint64(b[1:], n)
	b[8-width] = first
	e.add(string(b[8-width:]))
}

// putUnsigned adds n in the narrowest form that holds it, from the one given.
func (e *msgpackEncoder) putUnsigned(first byte, n uint64, width int) {
	for n>>(8*width) != 0 {
		first, width = first+1, 2*width
	}
	e.put(first, n, width)
}

func (e *msgpackEncoder) putLength(n int, short byte, shortLimit int, long byte, width int) {
	if n < shortLimit {
		e.put(short+byte(n), 0, 0)
	} else {
		e.putUnsigned(long, uint64(n), width)
	}
}

func (e *msgpackEncoder) encode(value lua.LValue, depth int) {
	switch v := value.(type) {
	case lua.LString:
		e.putLength(len(v), packShortString, 32, packString8, 1)
		e.add(string(v))
	case lua.LNumber:
		e.number(float64(v))
	case lua.LBool:
		if v {
			e.put(packTrue, 0, 0)
		} else {
			e.put(packFalse, 0, 0)
		}
	case *lua.LTable:
		e.table(v, depth)
	default:
		e.put(packNil, 0, 0)
	}
}

func (e *msgpackEncoder) number(f float64) {
	switch n := toInteger(f); {
	case float64(n) != f && float64(float32(f)) == f:
		e.put(packFloat32, uint64(math.Float32bits(float32(f))), 4)
	case float64(n) != f:
		e.put(packFloat64, math.Float64bits(f), 8)
	case -32 <= n && n < packShortMap:
		e.put(byte(n), 0, 0)
	case n > 0:
		e.putUnsigned(packUint8, uint64(n), 1)
	default:
		first, width := byte(packInt8), 1
		for n>>(8*width-1) != -1 {
			first, width = first+1, 2*width
		}
		e.put(first, uint64(n), width)
	}
}

func (e *msgpackEncoder) table(table *lua.LTable, depth int) {
	if depth == maxPackDepth {
		e.put(packNil, 0, 0)
		return
	}
	n := count(table)
	if n == sequenceLength(table) {
		e.putLength(n, packShortArray, 16, packArray16, 2)
		for i := range n {
			e.encode(table.RawGetInt(i+1), depth+1)
		}
		return
	}
	e.putLength(n, packShortMap, 16, packMap16, 2)
	for key, value := range pairs(table) {
		e.encode(key, depth+1)
		e.encode(value, depth+1)
	}
}
