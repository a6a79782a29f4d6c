package script

import (
	"iter"

	lua "github.com/yuin/gopher-lua"
)

// inArray reports whether a table keeps a key in its array.
func inArray(key lua.LValue) bool {
	n, _ := key.(lua.LNumber)
	return 0 < n && n < maxArrayLength && n == lua.LNumber(int(n))
}

// pairs yields a table's fields in the order in which next does.
func pairs(table *lua.LTable) iter.Seq2[lua.LValue, lua.LValue] {
	return func(yield func(key, value lua.LValue) bool) {
		for key, value := table.Next(lua.LNil); key != lua.LNil && yield(key, value); {
			key, value = table.Next(key)
		}
	}
}

func count(table *lua.LTable) (n int) {
	for range pairs(table) {
		n++
	}
	return n
}

// sequenceLength counts the elements before the first nil.
func sequenceLength(table *lua.LTable) (n int) {
	for table.RawGetInt(n+1) != lua.LNil {
		n++
	}
	return n
}

// element is RawGetInt for any index. That finds only those in the array.
func element(table *lua.LTable, i int) lua.LValue {
	if 0 < i && i < maxArrayLength {
		return table.RawGetInt(i)
	}
	return table.RawGet(lua.LNumber(i))
}
