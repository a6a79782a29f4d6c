package rules

import (
	"net/http"
	"slices"
	"strings"
)

// This file compares the keys that a route can make with the patterns of the rules.

// examples returns some of t's keys, with each kind of value that a variable can have.
func (t *KeyTemplate) examples() (keys [][]byte) {
	for _, address := range []string{"203.0.113.7", "2001:db8::/64"} {
		for _, value := range []string{"some-value", ""} {
			v := Visitor{Address: []byte(address), Host: value, Header: make(http.Header)}
			for _, name := range t.variables {
				v.Header.Set(string(name), value)
			}
			key, _, _ := t.Append(nil, &v)
			keys = append(keys, key)
		}
	}
	return keys
}

// canMatch returns false only if no rule matches any of t's keys.
func (rs *Rules) canMatch(t *KeyTemplate) bool {
	if slices.ContainsFunc(t.examples(), func(key []byte) bool { return rs.Match(key) != nil }) {
		return true
	}
	s := t.shape()
	return len(t.variables) > 0 && slices.ContainsFunc(rs.list, func(r *Rule) bool {
		// Most patterns are ruled out by their first bytes, with no need to parse them.
		start, _, _ := strings.Cut(r.Pattern, "*")
		return (strings.HasPrefix(start, t.texts[0]) || strings.HasPrefix(t.texts[0], start) || strings.Contains(start, "/")) &&
			s.overlaps(parsePattern(r.Pattern))
	})
}

// A shape is a template, with one byte for each variable. Those bytes are not in UTF-8.
type shape []byte

const (
	anyAddress = 0xfe
	anyText    = 0xff
)

func (t *KeyTemplate) shape() shape {
	s := shape(t.texts[0])
	for i, name := range t.variables {
		if name == addressVariable {
			s = append(s, anyAddress)
		} else {
			s = append(s, anyText)
		}
		s = append(s, t.texts[i+1]...)
	}
	return s
}

// overlaps reports whether some key fits both s and p, taking p's range for a star.
// It reads p from the left, and keeps the places in s that a key can have reached.
func (s shape) overlaps(p pattern) bool {
	reached := make([]bool, len(s)+1)
	reached[0] = true
	for i, text := range p.texts {
		if i > 0 { // a star can take in any part of s
			for at := slices.Index(reached, true); at < len(reached); at++ {
				reached[at] = true
			}
		}
		for j := range len(text) {
			if !s.advance(reached, text[j]) {
				return false
			}
		}
	}
	return p.hasRange || reached[len(s)]
}

// advance moves each reached place past c, and reports whether any is left.
func (s shape) advance(reached []bool, c byte) bool {
	reached[len(s)] = false
	for at, want := range slices.Backward(s) {
		if !reached[at] {
			continue
		}
		inVariable := want == anyText || want == anyAddress && strings.IndexByte("0123456789abcdef.:/", c) >= 0
		reached[at], reached[at+1] = inVariable, reached[at+1] || inVariable || want == c
	}
	return slices.Contains(reached, true)
}
