package script

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
)

func jsonDecode(s state) int {
	if s.GetTop() != 1 {
		return s.badArgument(1, "expected 1 argument")
	}
	d := jsonDecoder{state: s, all: s.text(1)}
	d.rest = d.all
	value := d.decode(0)
	if d.skipSpaces(); d.rest != "" {
		d.expected("the end")
	}
	return s.returns(value)
}

type jsonDecoder struct {
	state
	all, rest string
}

func (d *jsonDecoder) expected(what string) {
	d.fail("Expected %s but found something else at character %d", what, len(d.all)-len(d.rest)+1)
}

func (d *jsonDecoder) skipSpaces() { d.rest = strings.TrimLeft(d.rest, " \t\r\n") }

// take skips a token, if it is next.
func (d *jsonDecoder) take(token string) (ok bool) {
	d.skipSpaces()
	d.rest, ok = strings.CutPrefix(d.rest, token)
	return ok
}

func (d *jsonDecoder) need(token string) {
	if !d.take(token) {
		d.expected("'" + token + "'")
	}
}

func (d *jsonDecoder) decode(depth int) lua.LValue {
	if d.vm.work(64); depth > maxJSONDepth {
		d.fail("Found too many nested data structures (%d)", depth)
	}
	switch {
	case d.take(`"`):
		return d.string()
	case d.take("["):
		return d.members("]", func(table *lua.LTable) {
			if table.Len() == maxArrayLength-1 {
				d.vm.abort(errLongArray)
			}
			table.Append(d.decode(depth + 1))
		})
	case d.take("{"):
		return d.members("}", func(table *lua.LTable) {
			d.need(`"`)
			name := d.string()
			d.need(":")
			table.RawSet(name, d.decode(depth+1))
		})
	case d.take("true"):
		return lua.LTrue
	case d.take("false"):
		return lua.LFalse
	case d.take("null"):
		return jsonNull
	}
	end := strings.IndexAny(d.rest, ",]} \t\r\n")
	if end < 0 {
		end = len(d.rest)
	}
	n, ok := parseNumber(d.rest[:end])
	if !ok {
		d.expected("value")
	}
	d.rest = d.rest[end:]
	return numberValue(n)
}

// members reads an array or an object, after its opening bracket.
func (d *jsonDecoder) members(closing string, readOne func(*lua.LTable)) *lua.LTable {
	table := d.CreateTable(0, 0)
	if d.take(closing) {
		return table
	}
	for readOne(table); d.take(","); {
		readOne(table)
	}
	d.need(closing)
	return table
}

// string reads a string, after its opening quote.
func (d *jsonDecoder) string() lua.LValue {
	var b []byte
	for {
		i := strings.IndexAny(d.rest, `"\`)
		if i < 0 || d.rest[i:] == `\` {
			d.expected("the end of a string")
		}
		if b, d.rest = append(b, d.rest[:i]...), d.rest[i:]; d.take(`"`) {
			return lua.LString(b)
		}
		if short := strings.IndexByte(jsonEscapes, d.rest[1]); short >= 0 {
			b, d.rest = append(b, jsonEscaped[short]), d.rest[2:]
			continue
		}
		r := d.codeUnit()
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, d.codeUnit()); r == utf8.RuneError {
				d.expected("a surrogate pair")
			}
		}
		b = utf8.AppendRune(b, r)
	}
}

func (d *jsonDecoder) codeUnit() rune {
	digits, ok := strings.CutPrefix(d.rest, `\u`)
	unit, err := strconv.ParseUint(digits[:min(4, len(digits))], 16, 16)
	if !ok || err != nil || len(digits) < 4 {
		d.expected("an escape code")
	}
	d.rest = digits[4:]
	return rune(unit)
}
