package script

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A state is the stack of a call to one of the library's functions. Its methods
// convert arguments by Lua's rules, and raise Lua's errors.
type state struct {
	*lua.LState
	vm *vm
}

// A function returns how many values it has left on top of the stack.
type function func(s state) int

func newFunction(f function) *lua.LFunction {
	return &lua.LFunction{IsG: true, GFunction: func(l *lua.LState) int {
		v := l.G.Registry.RawGetInt(1).(*lua.LUserData).Value.(*vm)
		v.poll()
		return f(state{l, v})
	}}
}

func (s state) returns(values ...lua.LValue) int {
	for _, v := range values {
		s.Push(v)
	}
	return len(values)
}

func (s state) returnNumber(n float64) int { return s.returns(s.vm.arena.number(n)) }
func (s state) returnText(text string) int { return s.returns(lua.LString(text)) }

// call calls a Lua value, and returns its first result.
func (s state) call(f lua.LValue, args ...lua.LValue) lua.LValue {
	s.Push(f)
	s.Call(s.returns(args...), 1)
	result := s.Get(-1)
	s.Pop(1)
	return result
}

// raise throws a Lua error. It never returns: like fail and badArgument, it has
// a result only so that a function can end with "return s.raise(v)".
func (s state) raise(v lua.LValue) int {
	s.vm.raised = v
	s.Error(v, 0)
	return 0
}

// where returns "user_script:12: " for the caller this many levels up, if it is Lua.
func (s state) where(level int) string {
	if where := s.Where(level); strings.HasPrefix(where, chunkName) {
		return where + " "
	}
	return ""
}

func (s state) fail(format string, args ...any) int {
	return s.raise(lua.LString(s.where(1) + fmt.Sprintf(format, args...)))
}

func (s state) badArgument(n int, problem string) int {
	return s.fail("bad argument #%d (%s)", n, problem)
}

func (s state) badType(n int, want string) {
	got := "no value"
	if n <= s.GetTop() {
		got = s.Get(n).Type().String()
	}
	s.badArgument(n, want+" expected, got "+got)
}

func (s state) value(n int) lua.LValue {
	if n > s.GetTop() {
		s.badArgument(n, "value expected")
	}
	return s.Get(n)
}

func (s state) number(n int) float64 {
	arg := s.Get(n)
	if f, ok := arg.(lua.LNumber); ok {
		return float64(f)
	}
	s.vm.poll() // the string may be long, and one of thousands
	f, ok := toNumber(arg)
	if !ok {
		s.badType(n, "number")
	}
	return f
}

// integer clamps its result, so that adding a few of them cannot overflow.
func (s state) integer(n int) int { return int(min(max(toInteger(s.number(n)), -1<<30), 1<<30)) }

func (s state) integerOr(n, otherwise int) int {
	if s.Get(n) == lua.LNil {
		return otherwise
	}
	return s.integer(n)
}

func (s state) text(n int) string {
	text, ok := toText(s.Get(n))
	if !ok {
		s.badType(n, "string")
	}
	s.vm.work(len(text) / bytesPerWork)
	return text
}

// table returns the first argument, which is where every function takes its table.
func (s state) table() *lua.LTable {
	table, ok := s.Get(1).(*lua.LTable)
	if !ok {
		s.badType(1, "table")
	}
	return table
}

const readOnlyMessage = "Attempt to modify a readonly table"

// willWrite must be called before anything changes a table that it was given.
func (s state) willWrite(table *lua.LTable) *lua.LTable {
	if isShared(table) {
		s.fail(readOnlyMessage)
	}
	s.vm.stopReusing(table)
	return table
}
