package script

import (
	"errors"

	lua "github.com/yuin/gopher-lua"
)

const maxReplyDepth = 200

// arrayResult, as the first result of a script, means that the others are the
// elements of an array. That saves making a table. Only the rewriter can name it.
var arrayResult = &lua.LUserData{}

// writeResults writes the reply for the results on the stack.
func writeResults(s state) {
	first := s.Get(1)
	if first != arrayResult {
		s.vm.writeReply(first, 0)
		return
	}
	elements := make([]lua.LValue, 0, 8)
	for i := 2; ; i++ {
		element := s.Get(i)
		if element == lua.LNil {
			break
		}
		elements = append(elements, element)
	}
	s.vm.out.Array(len(elements))
	for _, element := range elements {
		s.vm.writeReply(element, 1)
	}
}

// writeReply writes what a script returned, as Redis converts it.
func (v *vm) writeReply(value lua.LValue, depth int) {
	v.work(16)
	switch value := value.(type) {
	case lua.LNumber:
		v.out.Int(toInteger(float64(value)))
	case lua.LString:
		v.out.String(string(value))
	case *lua.LTable:
		if depth == maxReplyDepth {
			v.abort(errors.New("its result is nested too deeply, or contains itself"))
		}
		if !v.writeTyped(value, depth+1) {
			v.writeArray(value, depth+1)
		}
	case lua.LBool:
		v.writeBool(bool(value))
	default:
		v.out.Null()
	}
}

// writeBool writes false as a null, unless the script has called redis.setresp(3).
func (v *vm) writeBool(b bool) {
	switch typed := v.resp3 && v.out.RESP3(); {
	case typed && b:
		v.out.Raw([]byte("#t\r\n"))
	case typed:
		v.out.Raw([]byte("#f\r\n"))
	case b:
		v.out.Int(1)
	case v.resp3:
		v.out.Int(0)
	default:
		v.out.Null()
	}
}

// writeArray writes the elements before the first nil.
func (v *vm) writeArray(table *lua.LTable, depth int) {
	n := sequenceLength(table)
	v.out.Array(n)
	for i := range n {
		v.writeReply(table.RawGetInt(i+1), depth)
	}
}

// writeTyped writes a table such as {ok="OK"}, and reports whether it was one.
func (v *vm) writeTyped(table *lua.LTable, depth int) bool {
	if text, ok := errorText(table); ok {
		v.host.CountError(text)
		if v.out.Fit(len(text)) {
			v.out.Error(text)
		}
	} else if text, ok := table.RawGetString("ok").(lua.LString); ok {
		if v.out.Fit(len(text)) {
			v.out.Status(string(text))
		}
	} else if n, ok := table.RawGetString("double").(lua.LNumber); ok {
		v.out.Double(float64(n))
	} else if digits, ok := table.RawGetString("big_number").(lua.LString); ok {
		v.out.String(string(digits))
	} else if text, ok := verbatimText(table); ok {
		v.out.Text([]byte(text))
	} else if fields, ok := table.RawGetString("map").(*lua.LTable); ok {
		v.out.Map(count(fields))
		for key, value := range pairs(fields) {
			v.writeReply(key, depth)
			v.writeReply(value, depth)
		}
	} else if members, ok := table.RawGetString("set").(*lua.LTable); ok {
		v.out.Set(count(members))
		for member := range pairs(members) {
			v.writeReply(member, depth)
		}
	} else {
		return false
	}
	return true
}

// verbatimText returns the text of {verbatim_string={format="txt", string="a"}}.
func verbatimText(table *lua.LTable) (string, bool) {
	fields, ok := table.RawGetString("verbatim_string").(*lua.LTable)
	if !ok || fields.RawGetString("format").Type() != lua.LTString {
		return "", false
	}
	text, ok := fields.RawGetString("string").(lua.LString)
	return string(text), ok
}
