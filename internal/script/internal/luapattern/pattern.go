// Package luapattern matches the patterns of Lua 5.1's string library.
//
// gopher-lua has a matcher, but it cannot be interrupted, and a pattern such as
// "a*a*a*a*a*b" would hold a script's keys for hours.
package luapattern

import "strings"

const (
	maxCaptures = 32
	maxDepth    = 200
	failed      = -1
)

// What a Capture has in place of an End.
const (
	// Position marks the capture "()", whose value is its Start.
	Position   = -1
	unfinished = -2
)

// A Capture is the part of the subject from Start up to End.
type Capture struct{ Start, End int }

// A Matcher matches one pattern against one subject.
type Matcher struct {
	Pattern, Subject string
	// Work is told of each n steps taken, and may panic to end the match.
	Work func(n int)
	// Fail is called for a bad pattern, and must panic.
	Fail func(message string)

	// Captures are those of the last match.
	Captures []Capture
	depth    int
}

// MatchAt returns where a match that starts at an offset ends.
func (m *Matcher) MatchAt(at int) (end int, ok bool) {
	m.Captures, m.depth = m.Captures[:0], 0
	if end = m.match(at, m.Pattern); end == failed {
		return 0, false
	}
	for _, c := range m.Captures {
		if c.End == unfinished {
			m.Fail("unfinished capture")
		}
	}
	return end, true
}

// match matches all of p from an offset, and returns the end, or failed.
func (m *Matcher) match(at int, p string) int {
	if m.depth++; m.depth > maxDepth {
		m.Fail("pattern too complex")
	}
	for p != "" && at != failed {
		m.Work(1)
		at, p = m.step(at, p)
	}
	m.depth--
	return at
}

// step matches the first item of p, and returns what is left to match. An item
// that may have to backtrack matches the rest too.
func (m *Matcher) step(at int, p string) (int, string) {
	switch {
	case p[0] == '(':
		return m.open(at, p[1:]), ""
	case p[0] == ')':
		return m.close(at, p[1:]), ""
	case p == "$":
		return orFailed(at, at == len(m.Subject)), ""
	case strings.HasPrefix(p, "%b"):
		return m.balanced(at, p[2:]), p[min(4, len(p)):]
	case strings.HasPrefix(p, "%f"):
		return m.frontier(at, p[2:])
	case len(p) > 1 && p[0] == '%' && p[1]-'0' <= 9:
		return m.repeatCapture(at, int(p[1])-'1'), p[2:]
	}
	class, rest := m.cutClass(p)
	if rest == "" || strings.IndexByte("?*+-", rest[0]) < 0 {
		return orFailed(at+1, m.has(at, class)), rest
	}
	switch rest[0] {
	case '?':
		return m.greedy(at, class, 0, 1, rest[1:]), ""
	case '*':
		return m.greedy(at, class, 0, len(m.Subject), rest[1:]), ""
	case '+':
		return m.greedy(at, class, 1, len(m.Subject), rest[1:]), ""
	}
	return m.lazy(at, class, rest[1:]), ""
}

func orFailed(at int, ok bool) int {
	if !ok {
		return failed
	}
	return at
}

func (m *Matcher) has(at int, class string) bool {
	m.Work(len(class))
	return at < len(m.Subject) && inClass(class, m.Subject[at])
}

func (m *Matcher) greedy(at int, class string, least, most int, rest string) int {
	n := 0
	for n < most && m.has(at+n, class) {
		n++
	}
	for ; n >= least; n-- {
		if end := m.match(at+n, rest); end != failed {
			return end
		}
	}
	return failed
}

func (m *Matcher) lazy(at int, class, rest string) int {
	for ; ; at++ {
		if end := m.match(at, rest); end != failed || !m.has(at, class) {
			return end
		}
	}
}

func (m *Matcher) open(at int, rest string) int {
	if len(m.Captures) == maxCaptures {
		m.Fail("too many captures")
	}
	c := Capture{at, unfinished}
	if after, ok := strings.CutPrefix(rest, ")"); ok {
		c.End, rest = Position, after
	}
	m.Captures = append(m.Captures, c)
	end := m.match(at, rest)
	if end == failed {
		m.Captures = m.Captures[:len(m.Captures)-1]
	}
	return end
}

func (m *Matcher) close(at int, rest string) int {
	i := len(m.Captures) - 1
	for i >= 0 && m.Captures[i].End != unfinished {
		i--
	}
	if i < 0 {
		m.Fail("invalid pattern capture")
	}
	m.Captures[i].End = at
	end := m.match(at, rest)
	if end == failed {
		m.Captures[i].End = unfinished
	}
	return end
}

func (m *Matcher) repeatCapture(at, i int) int {
	if i < 0 || i >= len(m.Captures) || m.Captures[i].End == unfinished {
		m.Fail("invalid capture index")
	}
	c := m.Captures[i]
	m.Work(max(0, c.End-c.Start))
	return orFailed(at+c.End-c.Start, c.End != Position && strings.HasPrefix(m.Subject[at:], m.Subject[c.Start:c.End]))
}

func (m *Matcher) balanced(at int, pair string) int {
	if len(pair) < 2 {
		m.Fail("unbalanced pattern")
	}
	if !strings.HasPrefix(m.Subject[at:], pair[:1]) {
		return failed
	}
	for depth, i := 1, at+1; i < len(m.Subject); i++ {
		m.Work(1)
		switch m.Subject[i] {
		case pair[1]:
			if depth--; depth == 0 {
				return i + 1
			}
		case pair[0]:
			depth++
		}
	}
	return failed
}

func (m *Matcher) frontier(at int, p string) (int, string) {
	if !strings.HasPrefix(p, "[") {
		m.Fail("missing '[' after '%f' in pattern")
	}
	class, rest := m.cutClass(p)
	m.Work(len(class))
	var before, here byte
	if at > 0 {
		before = m.Subject[at-1]
	}
	if at < len(m.Subject) {
		here = m.Subject[at]
	}
	return orFailed(at, !inClass(class, before) && inClass(class, here)), rest
}
