package script

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// structFunctions pack values into bytes, as on a little-endian 64-bit machine.
var structFunctions = map[string]function{"pack": structPack, "unpack": structUnpack, "size": structSize}

// A structField is one letter of a format, with all that bears on it.
type structField struct {
	letter    byte
	size      int
	bigEndian bool
	alignment int
}

var structSizes = map[byte]int{'x': 1, 'b': 1, 'B': 1, 'c': 1, 'h': 2, 'H': 2, 'i': 4, 'I': 4, 'f': 4, 'l': 8, 'L': 8, 'T': 8, 'd': 8, 's': 0}

// structFields yields the fields of the format that is the first argument.
func structFields(s state) iter.Seq[structField] {
	return func(yield func(structField) bool) {
		f := structField{alignment: 1}
		for format := s.text(1); format != ""; {
			s.vm.work(16)
			f.letter, format = format[0], format[1:]
			size, isField := structSizes[f.letter]
			switch f.letter {
			case '<', '>':
				f.bigEndian = f.letter == '>'
			case '!':
				if f.alignment, format = cutCount(format, 8); f.alignment == 0 || f.alignment&(f.alignment-1) != 0 {
					s.fail("alignment %d is not a power of 2", f.alignment)
				}
			case 'i', 'I', 'c':
				if size, format = cutCount(format, size); size > 32 && f.letter != 'c' {
					s.fail("integral size %d is larger than limit of 32", size)
				}
			case ' ':
			default:
				if !isField {
					s.badArgument(1, "invalid format option")
				}
			}
			if f.size = size; isField && !yield(f) {
				return
			}
		}
	}
}

func cutCount(format string, otherwise int) (n int, rest string) {
	rest = strings.TrimLeft(format, "0123456789")
	if count, ok := parseNumber(format[:len(format)-len(rest)]); ok {
		return int(min(count, math.MaxInt32)), rest
	}
	return otherwise, rest
}

// padding returns how many bytes go before the field, at an offset.
func (f structField) padding(at int) int {
	if f.size == 0 || f.letter == 'c' {
		return 0
	}
	return -at & (min(f.size, f.alignment) - 1)
}

// ordered swaps between little-endian bytes and those of the field.
func (f structField) ordered(b []byte) []byte {
	if f.bigEndian {
		slices.Reverse(b)
	}
	return b
}

func structPack(s state) int {
	out, arg := s.newText(), 1
	for f := range structFields(s) {
		out.add(strings.Repeat("\x00", f.padding(len(out.bytes))))
		if f.letter == 'x' {
			out.add("\x00")
			continue
		}
		arg++
		out.add(f.pack(s, arg))
	}
	return s.returns(out.finish())
}

func (f structField) pack(s state, arg int) string {
	var bits uint64
	switch f.letter {
	case 's':
		return s.text(arg) + "\x00"
	case 'c':
		text := s.text(arg)
		if len(text) < f.size {
			s.badArgument(arg, "string too short")
		}
		if f.size == 0 {
			return text
		}
		return text[:f.size]
	case 'f':
		bits = uint64(math.Float32bits(float32(s.number(arg))))
	case 'd':
		bits = math.Float64bits(s.number(arg))
	default:
		bits = toUnsigned(s.number(arg))
	}
	b := make([]byte, max(8, f.size))
	binary.LittleEndian.PutUint64(b, bits)
	return string(f.ordered(b[:f.size]))
}

func structUnpack(s state) int {
	data, at := s.text(2), s.integerOr(3, 1)-1
	if at < 0 {
		return s.badArgument(3, "offset must be 1 or greater")
	}
	var values []lua.LValue
	for f := range structFields(s) {
		at += f.padding(at)
		if f.letter == 'c' && f.size == 0 { // the value before it is its length
			if len(values) == 0 || values[len(values)-1].Type() != lua.LTNumber {
				return s.fail("format 'c0' needs a previous size")
			}
			f.size, values = int(toInteger(float64(values[len(values)-1].(lua.LNumber)))), values[:len(values)-1]
		}
		if f.letter == 's' {
			f.size = strings.IndexByte(data[min(at, len(data)):], 0)
		}
		if f.size < 0 || f.size > len(data)-at || len(values) == maxResults {
			return s.badArgument(2, "data string too short")
		}
		if f.letter != 'x' {
			values = append(values, f.unpack(data[at:at+f.size]))
		}
		if at += f.size; f.letter == 's' {
			at++
		}
	}
	return s.returns(values...) + s.returnNumber(float64(at+1))
}

func (f structField) unpack(data string) lua.LValue {
	if f.letter == 's' || f.letter == 'c' {
		return lua.LString(data)
	}
	bits := binary.LittleEndian.Uint64(append(f.ordered([]byte(data)), make([]byte, 8)...))
	switch unused := max(0, 64-8*f.size); {
	case f.letter == 'f':
		return lua.LNumber(math.Float32frombits(uint32(bits)))
	case f.letter == 'd':
		return lua.LNumber(math.Float64frombits(bits))
	case f.letter >= 'a': // signed
		return lua.LNumber(int64(bits<<unused) >> unused)
	}
	return lua.LNumber(bits)
}

func structSize(s state) int {
	size := 0
	for f := range structFields(s) {
		if f.size == 0 {
			return s.badArgument(1, "the format has no fixed size")
		}
		size += f.padding(size) + f.size
	}
	return s.returnNumber(float64(size))
}
