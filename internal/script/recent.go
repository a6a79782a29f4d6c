package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// recentValues saves allocations: one for a number, and two for a string. A
// limiter meets the same few again and again, such as its window, the second of
// TIME and small counts. They cannot change, so no script can tell that they are shared.
type recentValues struct {
	numbers, texts [1 << 8]lua.LValue // by a byte of their hash
}

// spread mixes all of n into a byte.
func spread(n uint64) byte { return byte(n * 0x9e3779b97f4a7c15 >> 56) }

func (r *recentValues) number(n float64) lua.LValue {
	if n < float64(len(smallNumbers)) {
		return numberValue(n)
	}
	bits := math.Float64bits(n)
	slot := &r.numbers[spread(bits^bits>>32)]
	if last, ok := (*slot).(lua.LNumber); !ok || math.Float64bits(float64(last)) != bits {
		*slot = numberValue(n)
	}
	return *slot
}

func (r *recentValues) text(b []byte) lua.LValue {
	const longest = 13 // a time in milliseconds
	if len(b) > longest {
		return lua.LString(b)
	}
	var hash uint64
	for _, c := range b {
		hash = hash*31 + uint64(c)
	}
	slot := &r.texts[spread(hash)]
	if last, ok := (*slot).(lua.LString); !ok || string(last) != string(b) {
		*slot = lua.LString(b)
	}
	return *slot
}
