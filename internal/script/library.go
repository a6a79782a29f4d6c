package script

import (
	"maps"
	"math"
	"sync"

	lua "github.com/yuin/gopher-lua"
)

// A library is all that a script can reach. There is one, which every
// interpreter shares and nothing writes to.
type library struct {
	globals         *lua.LTable
	stringMetatable *lua.LTable

	// The rewriter treats calls of these specially.
	redisCall, redisPcall, toNumber lua.LValue
}

// The metatables of shared tables, by which they are known.
var (
	sharedMetatable  = &lua.LTable{Metatable: lua.LNil}
	globalsMetatable = &lua.LTable{Metatable: lua.LNil}
)

func isShared(table *lua.LTable) bool {
	return table.Metatable == sharedMetatable || table.Metatable == globalsMetatable
}

var sharedLibrary = sync.OnceValue(func() *library {
	str, redis := module(stringFunctions, nil), module(redisFunctions, redisConstants)
	globals := module(baseFunctions, map[string]lua.LValue{
		"_VERSION": lua.LString("Lua 5.1"),
		"redis":    redis,
		"string":   str,
		"table":    module(tableFunctions, nil),
		"math":     module(mathFunctions(), map[string]lua.LValue{"pi": lua.LNumber(math.Pi), "huge": lua.LNumber(math.Inf(1))}),
		"bit":      module(bitFunctions, nil),
		"struct":   module(structFunctions, nil),
		"cmsgpack": module(msgpackFunctions, nil),
		"os":       module(osFunctions, nil),
		"cjson":    module(jsonFunctions, map[string]lua.LValue{"null": jsonNull}),
	})
	globals.RawSetString("_G", globals)
	globals.Metatable = globalsMetatable
	globalsMetatable.RawSetString("__index", newFunction(missingGlobal))

	methods := maps.Clone(stringOperators)
	methods["__index"] = str
	return &library{
		globals: globals, stringMetatable: module(nil, methods),
		redisCall: redis.RawGetString("call"), redisPcall: redis.RawGetString("pcall"), toNumber: globals.RawGetString("tonumber"),
	}
})

func module(functions map[string]function, values map[string]lua.LValue) *lua.LTable {
	table := &lua.LTable{Metatable: sharedMetatable}
	for name, f := range functions {
		table.RawSetString(name, newFunction(f))
	}
	for name, value := range values {
		table.RawSetString(name, value)
	}
	return table
}

func missingGlobal(s state) int {
	if list := s.vm.listTable(s.Get(2)); list != nil {
		return s.returns(list)
	}
	return s.fail("Script attempted to access nonexistent global variable '%s'", s.text(2))
}
