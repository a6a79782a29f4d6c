// Package httppath matches the methods and paths of requests against patterns, in such a way that no
// spelling of a path reaches a router's handler without matching its pattern.
package httppath

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// ErrPattern is the error for a pattern that could never match.
var ErrPattern = errors.New(`want a path such as "/login", a prefix such as "/api/*" or a suffix such as "*.pdf", ` +
	"with no query, {name} or :name, percent-encoding, dot segment or empty segment")

// unmatchable finds what no path from Interpret contains: a query, a router's
// placeholder, percent-encoding, and empty or dot segments.
var unmatchable = regexp.MustCompile(`[?{}%]|/:|//|/\.\.?(/|$)`)

// A Pattern matches the paths that Interpret returns.
type Pattern struct {
	text           string
	prefix, suffix bool
}

// ParsePattern reads an exact path, a prefix ("/api/*") or a suffix ("*.pdf"). It
// rejects one that could never match, since its route would silently go unlimited.
func ParsePattern(s string) (Pattern, error) {
	var p Pattern
	if p.text, p.suffix = strings.CutPrefix(strings.ToLower(s), "*"); !p.suffix {
		p.text, p.prefix = strings.CutSuffix(p.text, "*")
	}
	if !p.suffix && !strings.HasPrefix(s, "/") || strings.Contains(p.text, "*") || unmatchable.MatchString(s) {
		return Pattern{}, ErrPattern
	}
	if !p.prefix && (p.suffix || p.text != "/") {
		p.text = strings.TrimSuffix(p.text, "/")
	}
	return p, nil
}

// Matches reports whether p covers a path from Interpret.
func (p Pattern) Matches(path string) bool {
	switch {
	case p.prefix:
		return strings.HasPrefix(path, p.text) || path == strings.TrimSuffix(p.text, "/")
	case p.suffix:
		return strings.HasSuffix(path, p.text)
	default:
		return path == p.text
	}
}

// Interpret returns every way in which a router may interpret a path. All are
// decoded, in lower case, and have no empty segments.
//
// In resolved, %2F is a slash and dot segments are then removed. An ordinary path
// has no others. A path with %2F or dot segments has one for each choice that a
// router can make: %2F as a slash or not, and dot segments removed before
// decoding, after it, or never.
func Interpret(u *url.URL) (resolved string, others []string) {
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
