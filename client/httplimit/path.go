package httplimit

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var errPattern = errors.New(`want a path such as "/login", a prefix such as "/api/*" or a suffix such as "*.pdf", ` +
	"with no query, {name} or :name, percent-encoding, dot segment or empty segment")

// unmatchable finds what no path from readPath contains: a query, a router's
// placeholder, percent-encoding, and empty or dot segments.
var unmatchable = regexp.MustCompile(`[?{}%]|/:|//|/\.\.?(/|$)`)

// A pattern matches the paths that readPath returns.
type pattern struct {
	text           string
	prefix, suffix bool
}

// parsePattern rejects a pattern that could never match, since its route would
// silently go unlimited.
func parsePattern(s string) (pattern, error) {
	var p pattern
	if p.text, p.suffix = strings.CutPrefix(strings.ToLower(s), "*"); !p.suffix {
		p.text, p.prefix = strings.CutSuffix(p.text, "*")
	}
	if !p.suffix && !strings.HasPrefix(s, "/") || strings.Contains(p.text, "*") || unmatchable.MatchString(s) {
		return pattern{}, errPattern
	}
	if !p.prefix && (p.suffix || p.text != "/") {
		p.text = strings.TrimSuffix(p.text, "/")
	}
	return p, nil
}

func (p pattern) matches(path string) bool {
	switch {
	case p.prefix:
		return strings.HasPrefix(path, p.text) || path == strings.TrimSuffix(p.text, "/")
	case p.suffix:
		return strings.HasSuffix(path, p.text)
	default:
		return path == p.text
	}
}

// readPath returns every way in which a router may interpret a path. All are
// decoded, in lower case, and have no empty segments.
//
// In resolved, %2F is a slash and dot segments are then removed. An ordinary path
// has no others. A path with %2F or dot segments has one for each choice that a
// router can make: %2F as a slash or not, and dot segments removed before
// decoding, after it, or never.
func readPath(u *url.URL) (resolved string, others []string) {
	decoded := strings.ToLower(u.Path)
	if !strings.HasPrefix(decoded, "/") {
		decoded = "/" + decoded
	}
	resolved = path.Clean(decoded)
	if u.RawPath == "" && !strings.Contains(decoded, "/.") {
		return resolved, nil
	}

	sent := "/" + escapedPath(u)
	for _, escaped := range slices.Compact([]string{sent[1:], path.Clean(sent)}) {
		for _, slash := range []string{"%2f", "/"} {
			reading := decodePath(escaped, slash)
			others = append(others, reading, path.Clean(reading))
		}
	}
	return resolved, others
}

// decodePath decodes a path, with slash in place of each %2F.
func decodePath(escaped, slash string) string {
	segments := strings.Split(escaped, "/")
	for i, segment := range segments {
		if plain, err := url.PathUnescape(segment); err == nil {
			segments[i] = strings.ReplaceAll(plain, "/", slash)
		}
	}
	segments = strings.FieldsFunc(strings.Join(segments, "/"), func(r rune) bool { return r == '/' })
	return "/" + strings.ToLower(strings.Join(segments, "/"))
}

// escapedPath returns the path as it was sent. URL.EscapedPath would lose each
// %2F of a path that also holds a byte which should have been escaped.
func escapedPath(u *url.URL) string {
	if plain, err := url.PathUnescape(u.RawPath); err == nil && plain == u.Path {
		return u.RawPath
	}
	return u.EscapedPath()
}
