// Package glob matches bytes against the patterns of KEYS and SCAN.
//
// path.Match will not do: its * stops at a slash, it reads UTF-8, and it
// rejects patterns that Redis gives a meaning to.
package glob

// Match reports whether all of s matches pattern, in which * is any bytes, ? is
// any byte, [a-z] and [^a-z] are classes, and a backslash quotes the next byte.
// It takes at most len(pattern) * len(s) steps.
func Match(pattern, s []byte) bool {
	// Only the last star ever has to take more, so that is all there is to
	// go back to.
	var afterStar, starRest []byte
	starred := false
	for len(s) > 0 {
		if len(pattern) > 0 && pattern[0] == '*' {
			if pattern = pattern[1:]; len(pattern) == 0 {
				return true
			}
			starred, afterStar, starRest = true, pattern, s
			continue
		}
		if rest, ok := matchByte(pattern, s[0]); ok {
			pattern, s = rest, s[1:]
			continue
		}
		if !starred {
			return false
		}
		starRest = starRest[1:]
		pattern, s = afterStar, starRest
	}
	for len(pattern) > 0 && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return len(pattern) == 0
}

// matchByte matches c against the first element of pattern, and returns the rest.
func matchByte(pattern []byte, c byte) (rest []byte, ok bool) {
	switch {
	case len(pattern) == 0:
		return nil, false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchClass(pattern[1:], c)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == c
	}
	return pattern[1:], pattern[0] == c
}

// matchClass is matchByte for what follows a '['. A class that is not closed
// runs to the end of the pattern.
func matchClass(class []byte, c byte) (rest []byte, ok bool) {
	negated := len(class) > 0 && class[0] == '^'
	if negated {
		class = class[1:]
	}
	for len(class) > 0 && class[0] != ']' {
		lo, hi, size := class[0], class[0], 1
		switch {
		case class[0] == '\\' && len(class) > 1:
			lo, hi, size = class[1], class[1], 2
		case len(class) > 2 && class[1] == '-':
			lo, hi, size = min(class[0], class[2]), max(class[0], class[2]), 3
		}
		ok = ok || lo <= c && c <= hi
		class = class[size:]
	}
	return class[min(1, len(class)):], ok != negated
}
