package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/script/internal/luapattern"
)

// A search is a pattern being looked for in a string.
type search struct {
	state // of the call that is in progress
	luapattern.Matcher
	anchored   bool
	start, end int // of the last match
}

func newSearch(s state, mayAnchor bool) *search {
	m := &search{state: s}
	m.Subject, m.Pattern = s.text(1), s.text(2)
	if mayAnchor {
		m.Pattern, m.anchored = strings.CutPrefix(m.Pattern, "^")
	}
	m.Work = func(n int) { s.vm.work(8 * n) }
	m.Fail = func(message string) { m.fail("%s", message) }
	return m
}

// find looks for the first match from an offset on.
func (m *search) find(from int) (ok bool) {
	for m.start = from; m.start <= len(m.Subject); m.start++ {
		if m.end, ok = m.MatchAt(m.start); ok || m.anchored {
			break
		}
	}
	return ok
}

// after returns where to look for the match after the last.
func (m *search) after() int { return max(m.end, m.start+1) }

// capture returns a capture of the last match. With none, the first is all of it.
func (m *search) capture(i int) lua.LValue {
	if i >= len(m.Captures) {
		if i > 0 {
			m.Fail("invalid capture index")
		}
		return lua.LString(m.Subject[m.start:m.end])
	}
	c := m.Captures[i]
	if c.End == luapattern.Position {
		return numberValue(float64(c.Start + 1))
	}
	return lua.LString(m.Subject[c.Start:c.End])
}

func (m *search) captures(least int) []lua.LValue {
	values := make([]lua.LValue, max(least, len(m.Captures)))
	for i := range values {
		values[i] = m.capture(i)
	}
	return values
}

// startOffset reads the third argument of find and match.
func startOffset(s state, subject string) int {
	return min(max(0, position(s.integerOr(3, 1), subject)-1), len(subject))
}

func stringFind(s state) int {
	subject, pattern := s.text(1), s.text(2)
	from := startOffset(s, subject)
	if lua.LVAsBool(s.Get(4)) || !strings.ContainsAny(pattern, "^$*+?.([%-") {
		if i := strings.Index(subject[from:], pattern); i >= 0 {
			return s.returnNumber(float64(from+i+1)) + s.returnNumber(float64(from+i+len(pattern)))
		}
	} else if m := newSearch(s, true); m.find(from) {
		return s.returnNumber(float64(m.start+1)) + s.returnNumber(float64(m.end)) + s.returns(m.captures(0)...)
	}
	return s.returns(lua.LNil)
}

func stringMatch(s state) int {
	if m := newSearch(s, true); m.find(startOffset(s, m.Subject)) {
		return s.returns(m.captures(1)...)
	}
	return s.returns(lua.LNil)
}

func stringGmatch(s state) int {
	m, from := newSearch(s, false), 0
	return s.returns(newFunction(func(s state) int {
		if m.state = s; !m.find(from) {
			return 0
		}
		from = m.after()
		return s.returns(m.captures(1)...)
	}))
}

func stringGsub(s state) int {
	m, with := newSearch(s, true), s.Get(3)
	if !isText(with) && with.Type() != lua.LTTable && with.Type() != lua.LTFunction {
		return s.badArgument(3, "string/function/table expected")
	}
	most := s.integerOr(4, len(m.Subject)+1)
	if m.anchored {
		most = min(most, 1)
	}
	out, copied, n := s.newText(), 0, 0
	for from := 0; n < most && m.find(from); from, n = m.after(), n+1 {
		out.add(m.Subject[copied:m.start])
		m.replace(&out, with)
		copied = m.end
	}
	out.add(m.Subject[copied:])
	return s.returns(out.finish(), numberValue(float64(n)))
}

// replace adds what takes the place of the last match.
func (m *search) replace(out *text, with lua.LValue) {
	var value lua.LValue
	switch with.Type() {
	case lua.LTFunction:
		value = m.call(with, m.captures(1)...)
	case lua.LTTable:
		value = m.GetTable(with, m.capture(0))
	default:
		m.expand(out, plainText(with))
		return
	}
	switch {
	case !lua.LVAsBool(value):
		out.add(m.Subject[m.start:m.end])
	case isText(value):
		out.addValue(value)
	default:
		m.fail("invalid replacement value (a %s)", value.Type())
	}
}

func (m *search) expand(out *text, template string) {
	for {
		plain, rest, _ := strings.Cut(template, "%")
		out.add(plain)
		switch {
		case rest == "":
			return
		case rest[0] == '0':
			out.add(m.Subject[m.start:m.end])
		case rest[0]-'1' < 9:
			out.addValue(m.capture(int(rest[0] - '1')))
		default:
			out.add(rest[:1])
		}
		template = rest[1:]
	}
}
