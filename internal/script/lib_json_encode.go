package script

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// encoding/json cannot stand in for cjson: it replaces bytes that are not UTF-8,
// and prints numbers and escapes in other ways.
var jsonFunctions = map[string]function{"encode": jsonEncode, "decode": jsonDecode}

var jsonNull = &lua.LUserData{Metatable: lua.LNil}

const maxJSONDepth = 1000

func jsonEncode(s state) int {
	if s.GetTop() != 1 {
		return s.badArgument(1, "expected 1 argument")
	}
	e := jsonEncoder{s.newText()}
	e.encode(s.Get(1), 0)
	return s.returns(e.finish())
}

type jsonEncoder struct{ text }

func (e *jsonEncoder) encode(value lua.LValue, depth int) {
	switch v := value.(type) {
	case lua.LString:
		e.quote(string(v))
	case lua.LNumber:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			e.fail("Cannot serialise number: must not be NaN or Inf")
		}
		e.addValue(v)
	case lua.LBool:
		e.add(v.String())
	case *lua.LTable:
		if depth++; depth > maxJSONDepth {
			e.fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		if n := e.arrayLength(v); n > 0 {
			e.array(v, n, depth)
		} else {
			e.object(v, depth)
		}
	default:
		if value != lua.LNil && value != jsonNull {
			e.fail("Cannot serialise %s: type not supported", value.Type())
		}
		e.add("null")
	}
}

// arrayLength returns the largest key of a table that has only positive whole
// ones, and otherwise 0.
func (e *jsonEncoder) arrayLength(table *lua.LTable) int {
	var largest, keys lua.LNumber
	for key := range pairs(table) {
		n, _ := key.(lua.LNumber)
		if n < 1 || float64(n) != math.Floor(float64(n)) {
			return 0
		}
		largest, keys = max(largest, n), keys+1
	}
	if largest > 10 && largest > 2*keys {
		e.fail("Cannot serialise table: excessively sparse array")
	}
	return int(largest)
}

func (e *jsonEncoder) array(table *lua.LTable, n, depth int) {
	separator := "["
	for i := range n {
		e.add(separator)
		e.encode(element(table, i+1), depth)
		separator = ","
	}
	e.add("]")
}

func (e *jsonEncoder) object(table *lua.LTable, depth int) {
	e.add("{")
	separator := ""
	for key, value := range pairs(table) {
		name, ok := toText(key)
		if !ok {
			e.fail("Cannot serialise %s: table key must be a number or string", key.Type())
		}
		e.add(separator)
		e.quote(name)
		e.add(":")
		e.encode(value, depth)
		separator = ","
	}
	e.add("}")
}

// The bytes that have short escapes, and the letters of those.
const (
	jsonEscaped = "\"\\/\b\f\n\r\t"
	jsonEscapes = `"\/bfnrt`
)

var jsonEscapeOf = func() (table [256]string) {
	for c := range byte(' ') {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	table[0x7f] = `\u007f`
	for i := range len(jsonEscaped) {
		table[jsonEscaped[i]] = `\` + jsonEscapes[i:i+1]
	}
	return table
}()

func (e *jsonEncoder) quote(s string) {
	e.add(`"`)
	copied := 0
	for i := range len(s) {
		if escape := jsonEscapeOf[s[i]]; escape != "" {
			e.add(s[copied:i])
			e.add(escape)
			copied = i + 1
		}
	}
	e.add(s[copied:])
	e.add(`"`)
}
