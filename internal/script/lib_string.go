package script

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua's own functions convert numbers wrongly, treat bytes as UTF-8, or
// cannot be stopped.
var stringFunctions = map[string]function{
	"byte": stringByte, "char": stringChar, "rep": stringRep, "reverse": stringReverse, "format": stringFormat,
	"find": stringFind, "match": stringMatch, "gmatch": stringGmatch, "gfind": stringGmatch, "gsub": stringGsub,

	"len":   func(s state) int { return s.returnNumber(float64(len(s.text(1)))) },
	"sub":   func(s state) int { return s.returnText(substring(s.text(1), s.integer(2), s.integerOr(3, -1))) },
	"lower": changeCase('A', 'a'),
	"upper": changeCase('a', 'A'),
}

// position turns an index that may count from the end into one from the start.
func position(i int, text string) int {
	if i < 0 {
		return max(0, len(text)+i+1)
	}
	return i
}

func substring(text string, first, last int) string {
	first, last = max(1, position(first, text)), min(len(text), position(last, text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func stringByte(s state) int {
	first := s.integerOr(2, 1)
	part := substring(s.text(1), first, s.integerOr(3, first))
	if len(part) > maxResults {
		return s.fail("string slice too long")
	}
	for i := range len(part) {
		s.returnNumber(float64(part[i]))
	}
	return len(part)
}

func stringChar(s state) int {
	b := make([]byte, s.GetTop())
	for i := range b {
		c := s.integer(i + 1)
		if b[i] = byte(c); int(b[i]) != c {
			return s.badArgument(i+1, "invalid value")
		}
	}
	return s.returnText(string(b))
}

func stringRep(s state) int {
	text, times := s.text(1), max(0, s.integer(2))
	s.vm.allocate(0, len(text)*times)
	return s.returnText(strings.Repeat(text, times))
}

func stringReverse(s state) int {
	b := []byte(s.text(1))
	slices.Reverse(b)
	return s.returns(lua.LString(b))
}

func changeCase(from, to byte) function {
	return func(s state) int {
		b := []byte(s.text(1))
		for i, c := range b {
			if c-from < 26 {
				b[i] = c - from + to
			}
		}
		return s.returns(lua.LString(b))
	}
}
