package httppath

import (
	"errors"
	"net/http"
	"strings"
)

// ErrMethod is the error for a method that no request could have.
var ErrMethod = errors.New(`want one method, such as "POST", or none for any`)

// A Matcher matches requests by their method and path.
type Matcher struct {
	method string // in upper case, or "" for any
	path   Pattern
}

// NewMatcher takes a method, or "" for any, and a path as ParsePattern does.
func NewMatcher(method, path string) (Matcher, error) {
	method = strings.ToUpper(method)
	if strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return Matcher{}, ErrMethod
	}
	pattern, err := ParsePattern(path)
	return Matcher{method, pattern}, err
}

// Matches reports whether m covers a method, in any letter case, and a path from
// Interpret. GET also covers HEAD, which routers send to the same handler.
func (m *Matcher) Matches(method, path string) bool {
	return m.matchesMethod(method) && m.path.Matches(path)
}

func (m *Matcher) matchesMethod(method string) bool {
	return m.method == "" || strings.EqualFold(method, m.method) ||
		m.method == http.MethodGet && strings.EqualFold(method, http.MethodHead)
}

// Covers reports whether m matches every request that other does.
func (m *Matcher) Covers(other *Matcher) bool {
	return m.matchesMethod(other.method) && m.path.covers(other.path)
}

func (p Pattern) covers(other Pattern) bool {
	switch {
	case p.suffix && p.text == "", p.prefix && p.text == "/":
		return true
	case other.prefix:
		return p.prefix && strings.HasPrefix(other.text, p.text)
	case other.suffix:
		return p.suffix && strings.HasSuffix(other.text, p.text)
	default:
		return p.Matches(other.text)
	}
}
