package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// The functions that rewritten code calls.
var (
	opSetGlobal = newFunction(func(s state) int { return s.fail(readOnlyMessage) })
	opWritable  = newFunction(writable)
	opBound     = newFunction(loopBound)
	opLength    = newFunction(length)
	opConcat    = newFunction(concat)
)

var arithmeticOperators = map[string]*lua.LFunction{
	"+": arithmetic("__add", func(a, b float64) float64 { return a + b }),
	"-": arithmetic("__sub", func(a, b float64) float64 { return a - b }),
	"*": arithmetic("__mul", func(a, b float64) float64 { return a * b }),
	"/": arithmetic("__div", func(a, b float64) float64 { return a / b }),
	"%": arithmetic("__mod", func(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }),
	"^": arithmetic("__pow", math.Pow),
}

// stringOperators are the metamethods of strings. Without them gopher-lua
// converts a string by Go's rules, in which "010" is eight.
var stringOperators = map[string]lua.LValue{
	"__add": arithmeticOperators["+"],
	"__sub": arithmeticOperators["-"],
	"__mul": arithmeticOperators["*"],
	"__div": arithmeticOperators["/"],
	"__pow": arithmeticOperators["^"],
	"__unm": newFunction(func(s state) int { return s.returnNumber(-s.number(1)) }),
}

func arithmetic(event string, op func(a, b float64) float64) *lua.LFunction {
	return newFunction(func(s state) int {
		a, aOK := toNumber(s.Get(1))
		b, bOK := toNumber(s.Get(2))
		if aOK && bOK {
			return s.returnNumber(op(a, b))
		}
		return s.returns(s.metamethod(event, s.Get(1), s.Get(2), aOK, "perform arithmetic on"))
	})
}

// metamethod applies an operator to operands that it is not defined for.
func (s state) metamethod(event string, a, b lua.LValue, aOK bool, verb string) lua.LValue {
	for _, operand := range []lua.LValue{a, b} {
		if method := s.GetMetaField(operand, event); method != lua.LNil && operand.Type() != lua.LTString {
			return s.call(method, a, b)
		}
	}
	if aOK {
		a = b
	}
	s.fail("attempt to %s a %s value", verb, a.Type())
	return nil
}

// concat joins its arguments from the right, as a .. b .. c does.
func concat(s state) int {
	if joined, ok := s.join(1); ok { // as nearly always, no metamethod is needed
		return s.returns(joined)
	}
	for s.GetTop() > 1 {
		top := s.GetTop()
		first := top + 1
		for first > 1 && isText(s.Get(first-1)) {
			first--
		}
		var joined lua.LValue
		if first < top {
			joined, _ = s.join(first)
		} else {
			first = top - 1
			joined = s.metamethod("__concat", s.Get(first), s.Get(top), isText(s.Get(first)), "concatenate")
		}
		s.SetTop(first - 1)
		s.Push(joined)
	}
	return 1
}

// join concatenates the stack from an index up, if that is all strings and numbers.
func (s state) join(first int) (joined lua.LValue, ok bool) {
	text := s.newText()
	for i, top := first, s.GetTop(); i <= top; i++ {
		if !text.addValue(s.Get(i)) {
			return nil, false
		}
	}
	return text.finish(), true
}

// length is #. In Lua 5.1 it ignores a table's __len, which gopher-lua calls.
func length(s state) int {
	switch v := s.Get(1).(type) {
	case lua.LString:
		return s.returnNumber(float64(len(v)))
	case *lua.LTable:
		return s.returnNumber(float64(v.Len()))
	default:
		return s.fail("attempt to get length of a %s value", v.Type())
	}
}

func loopBound(s state) int {
	n, ok := toNumber(s.Get(1))
	if !ok {
		return s.fail("'for' bounds must be numbers")
	}
	return s.returnNumber(n)
}

// writable returns its first argument, unless assigning to the field that the
// second names could change a shared table, or overfill an array.
func writable(s state) int {
	first, key := s.Get(1), s.Get(2)
	target := first
	for range lua.MaxTableGetLoop {
		table, ok := target.(*lua.LTable)
		if !ok {
			break
		}
		s.willWrite(table)
		if n, ok := key.(lua.LNumber); ok && n == maxArrayLength && table.Len() == maxArrayLength-1 {
			s.vm.abort(errLongArray)
		}
		if table.Metatable == lua.LNil {
			break
		}
		target = s.GetMetaField(table, "__newindex")
	}
	return s.returns(first)
}
