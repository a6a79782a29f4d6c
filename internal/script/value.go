package script

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/number"
)

func isSpace(c rune) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// parseNumber reads a number as Lua 5.1 does.
func parseNumber(text string) (float64, bool) {
	if n, ok := number.ParseInt([]byte(text)); ok {
		return float64(n), true
	}
	n, _, ok := number.ParseFloat(strings.TrimFunc(text, isSpace))
	return n, ok
}

func toNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return parseNumber(string(v))
	}
	return 0, false
}

// toInteger truncates as x86 does, which scripts written for Redis may rely on.
func toInteger(n float64) int64 {
	if math.Abs(n) < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}

// appendNumber appends a number as Lua prints it: C's %.14g.
func appendNumber(b []byte, n float64) []byte {
	switch {
	case n == math.Trunc(n) && n != 0 && math.Abs(n) < 1e14:
		return number.AppendInt(b, int64(n))
	case math.IsInf(n, 0) || math.IsNaN(n):
		return append(b, number.NotFinite(n)...)
	}
	return strconv.AppendFloat(b, n, 'g', 14, 64)
}

func isText(v lua.LValue) bool { return v.Type() == lua.LTString || v.Type() == lua.LTNumber }

func toText(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		return string(appendNumber(nil, float64(v))), true
	}
	return "", false
}

// smallNumbers saves the allocation of putting a number in an interface.
var smallNumbers = func() (table [1024]lua.LValue) {
	for n := range table {
		table[n] = lua.LNumber(n)
	}
	return table
}()

func numberValue(n float64) lua.LValue {
	if i := int(n); uint(i) < uint(len(smallNumbers)) && math.Float64bits(float64(i)) == math.Float64bits(n) {
		return smallNumbers[i]
	}
	return lua.LNumber(n)
}
