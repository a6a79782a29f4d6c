package script

import (
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const maxResults = 8000 // of one call, as in Lua

var baseFunctions = map[string]function{
	"assert": baseAssert, "error": raiseError, "pcall": pcall, "xpcall": xpcall,
	"tonumber": baseToNumber, "tostring": baseToString, "select": selectArguments, "unpack": unpack,
	"getmetatable": getMetatable, "setmetatable": setMetatable, "rawget": rawGet, "rawset": rawSet, "next": next,

	"type":     func(s state) int { return s.returnText(s.value(1).Type().String()) },
	"rawequal": func(s state) int { return s.returns(lua.LBool(s.value(1) == s.value(2))) },
	"pairs":    func(s state) int { return s.returns(nextField, s.table(), lua.LNil) },
	"ipairs":   func(s state) int { return s.returns(nextElement, s.table(), numberValue(0)) },
}

var (
	nextField   = newFunction(next)
	nextElement = newFunction(func(s state) int {
		i := s.integer(2) + 1
		if element := s.table().RawGetInt(i); element != lua.LNil {
			return s.returns(numberValue(float64(i)), element)
		}
		return 0
	})
)

func next(s state) int {
	table, last := s.table(), s.Get(2)
	key, value := table.Next(last)
	// From past the end of an array that table.remove has shortened, gopher-lua
	// skips the first of the other fields. So go on from the present end.
	if inArray(last) && !inArray(key) && table.RawGet(last) == lua.LNil {
		last = lua.LNil
		if n := table.Len(); n > 0 {
			last = lua.LNumber(n)
		}
		key, value = table.Next(last)
	}
	if key == lua.LNil {
		return s.returns(lua.LNil)
	}
	return s.returns(key, value)
}

func baseAssert(s state) int {
	switch {
	case lua.LVAsBool(s.value(1)):
		return s.GetTop()
	case s.Get(2) == lua.LNil:
		return s.fail("assertion failed!")
	}
	return s.fail("%s", s.text(2))
}

func baseToNumber(s state) int {
	base := 10
	if s.GetTop() > 1 {
		base = s.integerOr(2, base)
	}
	if base < 2 || base > 36 {
		return s.badArgument(2, "base out of range")
	}
	if base == 10 {
		return s.returns(s.vm.toNumber(s.value(1)))
	}
	digits := strings.ToLower(strings.TrimFunc(s.text(1), isSpace))
	if base == 16 {
		digits = strings.TrimPrefix(digits, "0x")
	}
	if n, err := strconv.ParseUint(digits, base, 64); err == nil {
		return s.returnNumber(float64(n))
	}
	return s.returns(lua.LNil)
}

// toNumber is Lua's tonumber, in base 10.
func (v *vm) toNumber(value lua.LValue) lua.LValue {
	if _, ok := value.(lua.LNumber); ok {
		return value
	}
	if n, ok := toNumber(value); ok {
		return v.arena.number(n)
	}
	return lua.LNil
}

func baseToString(s state) int {
	if n, ok := s.Get(1).(lua.LNumber); ok {
		var digits [32]byte
		return s.returns(s.vm.arena.text(appendNumber(digits[:0], float64(n))))
	}
	if method := s.GetMetaField(s.value(1), "__tostring"); method != lua.LNil {
		return s.returns(s.call(method, s.Get(1)))
	}
	return s.returnText(plainText(s.Get(1)))
}

func plainText(v lua.LValue) string {
	if text, ok := toText(v); ok {
		return text
	}
	return v.String()
}

func selectArguments(s state) int {
	n := s.GetTop() - 1
	if s.Get(1) == lua.LString("#") {
		return s.returnNumber(float64(n))
	}
	from := s.integer(1)
	if from < 0 {
		from += n + 1
	}
	if from < 1 {
		return s.badArgument(1, "index out of range")
	}
	return max(0, n-from+1)
}

func unpack(s state) int {
	table := s.table()
	from, to := s.integerOr(2, 1), s.integerOr(3, table.Len())
	if to-from >= maxResults {
		return s.fail("too many results to unpack")
	}
	for i := from; i <= to; i++ {
		s.Push(element(table, i))
	}
	return max(0, to-from+1)
}

func getMetatable(s state) int {
	if table, ok := s.value(1).(*lua.LTable); ok && isShared(table) {
		return s.returns(lua.LNil)
	}
	return s.returns(s.GetMetatable(s.Get(1)))
}

func setMetatable(s state) int {
	table, metatable := s.willWrite(s.table()), s.value(2)
	if metatable != lua.LNil && metatable.Type() != lua.LTTable {
		return s.badArgument(2, "nil or table expected")
	}
	if s.GetMetaField(table, "__metatable") != lua.LNil {
		return s.fail("cannot change a protected metatable")
	}
	table.Metatable = metatable
	return s.returns(table)
}

func rawGet(s state) int {
	table, key := s.table(), s.value(2)
	if list := s.vm.listTable(key); list != nil && table.Metatable == globalsMetatable {
		return s.returns(list)
	}
	return s.returns(table.RawGet(key))
}

func rawSet(s state) int {
	s.RawSet(s.willWrite(s.table()), s.value(2), s.value(3))
	return s.returns(s.Get(1))
}
