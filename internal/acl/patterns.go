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
	// A name can match only if its head, under mask, is this head. That settles
	// most patterns in one comparison; see BenchmarkCheck.
	head, mask uint64
	access     access
	// shortPrefix is set for a pattern such as "team:*", whose literal bytes are all in
	// its head and its tail, which is the word of them that starts at tailAt.
	shortPrefix bool
	tail        uint64
	tailAt      int
	text        []byte
	// pieces are what lies between the stars, if those are the only wildcards.
	pieces [][]byte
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
	p, literal := pattern{text: []byte(text), access: granted}, text
	if i := strings.IndexAny(text, `*?[\`); i >= 0 {
		literal = text[:i]
	}
	p.head, p.mask = headOf([]byte(literal)), 1<<(8*min(len(literal), headBytes))-1
	// A pattern has no zero bytes, so a name that is too short cannot have its head.
	p.shortPrefix = len(literal) <= 2*headBytes && text == literal+"*"
	p.tailAt = max(0, len(literal)-headBytes)
	p.tail = headOf([]byte(literal[p.tailAt:]))
	if !strings.ContainsAny(text, `?[\`) {
		p.pieces = bytes.Split(p.text, []byte("*"))
	}
	return p
}

// matches is glob.Match, which goes a byte at a time, made faster for the usual patterns.
func (p *pattern) matches(name []byte) bool {
	switch len(p.pieces) {
	case 0:
		return glob.Match(p.text, name)
	case 1:
		return bytes.Equal(name, p.text)
	}
	last := len(p.pieces) - 1
	name, ok := bytes.CutPrefix(name, p.pieces[0])
	for i := 1; ok && i < last; i++ {
		_, name, ok = bytes.Cut(name, p.pieces[i])
	}
	return ok && (len(p.pieces[last]) == 0 || bytes.HasSuffix(name, p.pieces[last]))
}

// patterns are a user's keys, or its channels.
type patterns []pattern

// allow reports whether one pattern both matches name and grants all that is needed.
// As in Redis, two patterns do not add up to read and write.
func (ps patterns) allow(name []byte, needed access) bool {
	head := headOf(name)
	for i := range ps {
		if p := &ps[i]; head&p.mask == p.head && p.access&needed == needed && (p.shortPrefix && p.tailAt == 0 || p.matches(name)) {
			return true
		}
	}
	return false
}

// allowQuickly is the part of allow that calls nothing. If it returns false, allow may not.
func (ps patterns) allowQuickly(name []byte, needed access) bool {
	if len(name) < headBytes {
		return false
	}
	head := binary.LittleEndian.Uint64(name)
	for i := range ps {
		if p := &ps[i]; head&p.mask == p.head {
			return p.shortPrefix && p.access&needed == needed &&
				len(name) >= p.tailAt+headBytes && binary.LittleEndian.Uint64(name[p.tailAt:])&p.mask == p.tail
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
