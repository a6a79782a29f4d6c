package clientip

import (
	"net/netip"
	"strings"
)

// parseAddress reads an address, with or without a port or brackets. It returns
// the zero Addr for anything else.
func parseAddress(s string) netip.Addr {
	// These certainly have a port. Failing to parse them whole would allocate an error.
	if strings.Count(s, ":") == 1 || strings.Contains(s, "]:") {
		return parseAddressWithPort(s)
	}
	if addr := parseHost(s); addr.IsValid() {
		return addr
	}
	return parseAddressWithPort(s)
}

// parseAddressWithPort takes what follows the last colon for a port, even in IPv6
// with no brackets, where "2001:db8::1:443" could also be read as an address.
func parseAddressWithPort(s string) netip.Addr {
	if colon := strings.LastIndexByte(s, ':'); colon >= 0 && isPort(s[colon+1:]) {
		if addr := parseHost(s[:colon]); addr.IsValid() {
			return addr
		}
	}
	return parseHost(s)
}

// isPort accepts digits, and the obfuscated ports of RFC 7239, such as "_a1".
func isPort(s string) bool {
	return s != "" && (s[0] == '_' || !strings.ContainsFunc(s, func(c rune) bool { return c < '0' || c > '9' }))
}

func parseHost(s string) netip.Addr {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	addr, _ := netip.ParseAddr(s)
	if addr.Is6() {
		addr = addr.WithZone("").Unmap()
	}
	if addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}

// cutLastAddress takes the last entry off a line of X-Forwarded-For, and reports
// whether there are more.
func cutLastAddress(line string) (rest string, addr netip.Addr, more bool) {
	comma := strings.LastIndexByte(line, ',')
	return line[:max(0, comma)], parseAddress(strings.TrimSpace(line[comma+1:])), comma >= 0
}

// cutLastForwarded takes the last element off a line of Forwarded (RFC 7239), and
// returns the address in its "for" parameter.
//
// Splitting at every comma would be unsafe, since a proxy copies the client's
// Host into a quoted string. So would parsing from the left, where the client can
// leave a quote open.
func cutLastForwarded(line string) (rest string, addr netip.Addr, more bool) {
	for found := 0; ; {
		separator := lastSeparator(line)
		name, value, _ := strings.Cut(line[separator+1:], "=")
		if strings.EqualFold(strings.TrimSpace(name), "for") {
			addr = parseAddress(strings.Trim(value, "\" \t"))
			if found++; found > 1 { // one of them was injected
				addr = netip.Addr{}
			}
		}
		if separator < 0 || line[separator] == ',' {
			return line[:max(0, separator)], addr, separator >= 0
		}
		line = line[:separator]
	}
}

// lastSeparator returns the index of the last comma or semicolon that is outside
// a quoted string, or -1.
func lastSeparator(s string) int {
	quoted := false
	for i := len(s) - 1; i >= 0; i-- {
		switch c := s[i]; {
		case c == '"':
			// Inside a string, every quote but the opening one follows a backslash.
			quoted = !quoted || i > 0 && s[i-1] == '\\'
		case !quoted && (c == ',' || c == ';'):
			return i
		}
	}
	return -1
}
