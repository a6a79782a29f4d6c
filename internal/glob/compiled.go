package glob

import "bytes"

// A Pattern gives the answers of Match in less time, for a pattern that is used often.
// What follows its last star is compared only with the end of a name, and text
// between stars is searched for, and not tried at each byte.
type Pattern struct {
	// front is the pattern up to and including its last star, and is empty if there is none.
	front []byte
	// texts are what comes before each star, or nil if front has other wildcards.
	texts [][]byte
	// end has the bytes that are allowed in each of a name's last places.
	end []byteSet
}

// A byteSet has a bit for each value of a byte.
type byteSet [32]uint8

func (s *byteSet) add(c byte)      { s[c/8] |= 1 << (c % 8) }
func (s *byteSet) has(c byte) bool { return s[c/8]&(1<<(c%8)) != 0 }

// Compile returns the Pattern of a text, which must not change afterwards.
func Compile(pattern []byte) *Pattern {
	p := new(Pattern)
	for rest := pattern; len(rest) > 0; {
		if rest[0] == '*' {
			rest = rest[1:]
			p.front = pattern[:len(pattern)-len(rest)]
		} else {
			rest, _ = matchByte(rest, 0)
		}
	}
	if len(p.front) > 0 && !bytes.ContainsAny(p.front, `?[\`) {
		p.texts = bytes.Split(p.front[:len(p.front)-1], []byte("*"))
	}
	for rest := pattern[len(p.front):]; len(rest) > 0; rest, _ = matchByte(rest, 0) {
		var allowed byteSet
		for c := range 256 {
			if _, ok := matchByte(rest, byte(c)); ok {
				allowed.add(byte(c))
			}
		}
		p.end = append(p.end, allowed)
	}
	return p
}

// Match reports whether all of name matches.
func (p *Pattern) Match(name []byte) bool {
	endAt := len(name) - len(p.end)
	if endAt < 0 {
		return false
	}
	for i, c := range name[endAt:] {
		if !p.end[i].has(c) {
			return false
		}
	}
	return len(p.front) == len("*") || p.matchFront(name[:endAt])
}

func (p *Pattern) matchFront(name []byte) bool {
	if p.texts == nil {
		return Match(p.front, name)
	}
	name, ok := bytes.CutPrefix(name, p.texts[0])
	for i := 1; ok && i < len(p.texts); i++ {
		_, name, ok = bytes.Cut(name, p.texts[i])
	}
	return ok
}
