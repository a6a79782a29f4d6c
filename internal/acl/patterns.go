package acl

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"rlserver/internal/glob"
)

// A pattern is a glob of keys or channels, and the access that it grants.
type pattern struct {
	// A prefix of up to 16 bytes is compared as two 8-byte words, which may overlap; see
	// BenchmarkCheck. head is its first word, and tail is the word that starts at tailAt.
	// mask covers the bytes that a prefix shorter than a word has.
	head, tail, mask uint64
	tailAt           int
	// wordsSuffice is set for a pattern such as "team:*", which matches any name that has those words.
	wordsSuffice bool
	access       access

	text   []byte
	prefix []byte        // the text before its first wildcard
	rest   *glob.Pattern // the text after the prefix
}

const wordBytes = 8

// firstWord returns the first bytes of a name, with zeros for any that it lacks.
func firstWord(name []byte) (word uint64) {
	if len(name) >= wordBytes {
		return binary.LittleEndian.Uint64(name)
	}
	for i, c := range name {
		word |= uint64(c) << (8 * i)
	}
	return word
}

func newPattern(text string, granted access) pattern {
	length := strings.IndexAny(text, `*?[\`)
	if length < 0 {
		length = len(text)
	}
	p := pattern{text: []byte(text), access: granted, tailAt: max(0, length-wordBytes)}
	p.prefix, p.rest = p.text[:length], glob.Compile(p.text[length:])
	p.head, p.tail, p.mask = firstWord(p.prefix), firstWord(p.prefix[p.tailAt:]), 1<<(8*min(length, wordBytes))-1
	p.wordsSuffice = length <= 2*wordBytes && text[length:] == "*"
	return p
}

// patterns are a user's keys, or its channels.
type patterns []pattern

// allow reports whether one pattern both matches name and grants all that is needed.
// As in Redis, two patterns do not add up to read and write.
func (ps patterns) allow(name []byte, needed access) bool {
	head := firstWord(name)
	for i := range ps {
		p := &ps[i]
		if head&p.mask == p.head && p.access&needed == needed && len(name) >= len(p.prefix) &&
			(p.tailAt == 0 || bytes.HasPrefix(name, p.prefix)) && p.rest.Match(name[len(p.prefix):]) {
			return true
		}
	}
	return false
}

// allowByWords is a shortcut for allow. If it returns false, allow has to be asked.
// It calls nothing, and so needs no stack frame.
func (ps patterns) allowByWords(name []byte, needed access) bool {
	if len(name) < wordBytes {
		return false
	}
	head := binary.LittleEndian.Uint64(name)
	for i := range ps {
		if p := &ps[i]; head&p.mask == p.head && (p.tailAt == 0 || p.hasTail(name)) {
			return p.wordsSuffice && p.access&needed == needed
		}
	}
	return false
}

func (p *pattern) hasTail(name []byte) bool {
	return len(name) >= len(p.prefix) && binary.LittleEndian.Uint64(name[p.tailAt:]) == p.tail
}

// allowAll reports whether the pattern * grants all that is needed.
func (ps patterns) allowAll(needed access) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool { return string(p.text) == "*" && p.access&needed == needed })
}

// with adds a pattern, or adds to the access of one that is there.
func (ps patterns) with(text string, granted access) patterns {
	i := slices.IndexFunc(ps, func(p pattern) bool { return string(p.text) == text })
	if i < 0 {
		i, ps = len(ps), append(ps, newPattern(text, granted))
	}
	ps[i].access |= granted
	if text == "*" && ps[i].access == read|write { // no other pattern matters now
		return ps[i : i+1]
	}
	return ps
}
