package httppath

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A pattern that is accepted matches something: its own text.
func FuzzPatternMatchesItself(f *testing.F) {
	for _, seed := range []string{"/", "*", "/*", "*/", "/Login/", "/api/*", "/.*", "*.pdf", "*.", "*/a/", "/\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePattern(text)
		if err != nil {
			require.ErrorIs(t, err, ErrPattern)
			return
		}
		resolved, others := Interpret(&url.URL{Path: strings.Replace(text, "*", "x", 1)})
		for _, path := range append(others, resolved) {
			assert.True(t, p.Matches(path), path)
		}
	})
}

// A target that net/http accepts has every reading that the middleware would give it.
func FuzzTargetIsReadAsItsURL(f *testing.F) {
	for _, seed := range []string{"/a?b", "//a/b", "http://host/a/../b", "HTTP://host", "/a%2Fb/%2e%2e", "/%zz%4", `/a;b\c#d`, "/É"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		resolved, others := InterpretTarget(target)
		require.True(t, strings.HasPrefix(resolved, "/"))
		u, err := url.ParseRequestURI(target)
		if err != nil || u.Scheme != "" && u.Host == "" {
			return
		}
		want, wantOthers := Interpret(u)
		assert.Equal(t, want, resolved)
		assert.Subset(t, append(others, resolved), wantOthers)
	})
}

func TestAMatcherCoversAnotherThatMatchesNoMore(t *testing.T) {
	parse := func(s string) *Matcher {
		method, path, _ := strings.Cut(s, " ")
		m, err := NewMatcher(method, path)
		require.NoError(t, err)
		return &m
	}
	for _, pair := range [][2]string{
		{" /a", "GET /a"}, {"GET /a", "HEAD /a"}, {" /a/*", " /a"}, {" /a/*", " /a/b/*"}, {" *", " /a/*"}, {" /*", " *.pdf"}, {" *.pdf", " */a.pdf"},
	} {
		assert.True(t, parse(pair[0]).Covers(parse(pair[1])), pair)
		assert.False(t, parse(pair[1]).Covers(parse(pair[0])), pair)
	}
}
