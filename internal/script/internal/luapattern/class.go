package luapattern

// cutClass splits off the start of p that stands for one byte: a, ., %d or [a-z].
func (m *Matcher) cutClass(p string) (class, rest string) {
	switch p[0] {
	case '%':
		if len(p) == 1 {
			m.Fail("malformed pattern (ends with '%')")
		}
		return p[:2], p[2:]
	case '[':
		first := 1
		if len(p) > 1 && p[1] == '^' {
			first++
		}
		for i := first; i < len(p); i++ {
			if p[i] == ']' && i > first {
				return p[:i+1], p[i+1:]
			}
			if p[i] == '%' {
				i++
			}
		}
		m.Fail("malformed pattern (missing ']')")
	}
	return p[:1], p[1:]
}

func inClass(class string, c byte) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inNamedClass(class[1], c)
	case '[':
		if class[1] == '^' {
			return !inSet(class[2:len(class)-1], c)
		}
		return inSet(class[1:len(class)-1], c)
	}
	return class[0] == c
}

func inSet(set string, c byte) bool {
	for set != "" {
		found, size := set[0] == c, 1
		switch {
		case set[0] == '%' && len(set) > 1:
			found, size = inNamedClass(set[1], c), 2
		case len(set) > 2 && set[1] == '-':
			found, size = set[0] <= c && c <= set[2], 3
		}
		if found {
			return true
		}
		set = set[size:]
	}
	return false
}

// inNamedClass matches %a and the like, in the C locale. A capital negates.
func inNamedClass(name, c byte) bool {
	letter, digit := (c|0x20)-'a' < 26, c-'0' <= 9
	var in bool
	switch name | 0x20 {
	case 'a':
		in = letter
	case 'c':
		in = c < ' ' || c == 0x7f
	case 'd':
		in = digit
	case 'l':
		in = c-'a' < 26
	case 'p':
		in = '!' <= c && c <= '~' && !letter && !digit
	case 's':
		in = c == ' ' || '\t' <= c && c <= '\r'
	case 'u':
		in = c-'A' < 26
	case 'w':
		in = letter || digit
	case 'x':
		in = digit || (c|0x20)-'a' < 6
	case 'z':
		in = c == 0
	default:
		return name == c
	}
	return in == (name >= 'a')
}
