package httppath

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// origin is what precedes the path of a target in absolute form.
	origin = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://[^/]*`)
	// parameters are what servlet containers drop from a segment, such as ";jsessionid=1".
	parameters = regexp.MustCompile(`;[^/]*`)
)

// InterpretTarget is Interpret for the target of a request line, as a proxy passes
// it on. Any text is accepted.
//
// The server behind a proxy need not be written in Go. So others also has the path
// as it is read by servers that end it at "#", drop ";" parameters, or take a
// backslash for a slash.
func InterpretTarget(target string) (resolved string, others []string) {
	target, _, _ = strings.Cut(target, "?")
	if !strings.HasPrefix(target, "/") {
		target = origin.ReplaceAllLiteralString(target, "")
	}
	resolved, others = interpretEscaped(target)
	if !strings.ContainsAny(target, `#;\`) {
		return resolved, others
	}
	bare, _, _ := strings.Cut(target, "#")
	variants := []string{bare, parameters.ReplaceAllLiteralString(bare, ""), strings.ReplaceAll(bare, `\`, "/")}
	for i, variant := range variants {
		if variant != target && !slices.Contains(variants[:i], variant) {
			first, rest := interpretEscaped(variant)
			others = append(append(others, first), rest...)
		}
	}
	return resolved, others
}

func interpretEscaped(escaped string) (resolved string, others []string) {
	if !strings.Contains(escaped, "%") {
		return Interpret(&url.URL{Path: escaped})
	}
	escaped = escapeStrayPercents(escaped)
	plain, _ := url.PathUnescape(escaped) // every escape is valid now
	return Interpret(&url.URL{Path: plain, RawPath: escaped})
}

// escapeStrayPercents makes each "%" that starts no escape stand for itself, as
// lenient servers do. They still decode the rest of the path.
func escapeStrayPercents(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for i := range len(s) {
		b.WriteByte(s[i])
		if s[i] == '%' && (i+2 >= len(s) || !isHex(s[i+1]) || !isHex(s[i+2])) {
			b.WriteString("25")
		}
	}
	return b.String()
}

func isHex(c byte) bool { return c-'0' <= 9 || c|0x20-'a' < 6 }
