package acl

import (
	"bytes"
	"encoding/binary"
	"slices"

	"rlserver/internal/glob"
)

// A pattern is a glob of keys or channels, and the access that it grants.
type pattern struct {
	// A name can match only if its head, under mask, is this head. That settles
	// most patterns in one comparison; see BenchmarkCheck.
	head, mask uint64
	access     access
	// headOnly is set if that comparison is all there is to it, as for "team:*".
	headOnly bool
	text     []byte
	literal  int // how many bytes come before the first wildcard
}

const headBytes = 8

// headOf returns the first bytes of a name, with zeros for any that it lacks.
func headOf(name []byte) (head uint64) {
	if len(name) >= headBytes {
		return binary.LittleEndian.Uint64(name)
	}
	for i, c := range name {
		head |= uint64(c) << (8 * i)
	}
	return head
}

func newPattern(text string, granted access) pattern {
	p := pattern{text: []byte(text), access: granted, literal: len(text)}
	if i := bytes.IndexAny(p.text, `*?[\`); i >= 0 {
		p.literal = i
	}
	p.head, p.mask = headOf(p.text[:p.literal]), 1<<(8*min(p.literal, headBytes))-1
	p.headOnly = p.literal <= headBytes && p.isPrefix() // a pattern has no zero bytes to confuse with a short name
	return p
}

func (p *pattern) isPrefix() bool { return string(p.text[p.literal:]) == "*" }

func (p *pattern) matches(name []byte) bool {
	return bytes.HasPrefix(name, p.text[:p.literal]) && (p.isPrefix() || glob.Match(p.text[p.literal:], name[p.literal:]))
}

// patterns are a user's keys, or its channels.
type patterns []pattern

// allow reports whether one pattern both matches name and grants all that is needed.
// As in Redis, two patterns do not add up to read and write.
func (ps patterns) allow(name []byte, needed access) bool {
	head := headOf(name)
	for i := range ps {
		if p := &ps[i]; head&p.mask == p.head && p.access&needed == needed && (p.headOnly || p.matches(name)) {
			return true
		}
	}
	return false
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
