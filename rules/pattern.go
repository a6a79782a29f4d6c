package rules

import (
	"cmp"
	"strings"
	"unicode/utf8"
)

// A pattern is the left side of a rule, taken apart.
type pattern struct {
	// texts are the literal parts, with a star between each and the next. Only
	// the first and the last can be empty.
	texts []string
	// addresses follow the last text, if hasRange.
	addresses addressRange
	hasRange  bool
	// literal counts the characters that a matching key must have.
	literal int
}

func parsePattern(source string) (p pattern) {
	if start, addresses, ok := cutAddress([]byte(source)); ok && strings.Contains(source[start:], "/") {
		source, p.addresses, p.hasRange = source[:start], addresses, true
		p.literal = addresses.fixedCharacters()
	}
	parts := strings.Split(source, "*")
	for i, text := range parts {
		if text != "" || i == 0 || i == len(parts)-1 { // two stars in a row are one
			p.texts = append(p.texts, text)
			p.literal += utf8.RuneCountInString(text)
		}
	}
	return p
}

// compare orders patterns that both match a key, with the winner first. It is not
// for exact keys, which beat all others.
func (p *pattern) compare(other *pattern) int {
	return cmp.Or(cmp.Compare(other.literal, p.literal), cmp.Compare(other.narrowness(), p.narrowness()))
}

func (p *pattern) narrowness() int {
	if !p.hasRange {
		return -1
	}
	return int(p.addresses.bits)
}
