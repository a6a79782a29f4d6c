package glob

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, s string
		want       bool
	}{
		{"*", "", true},
		{"a*c", "a/b/c", true},
		{"a*c", "abcd", false},
		{"?", "é", false},
		{"??", "é", true},
		{"[a-c][^a-c]", "bd", true},
		{"[c-a]", "b", true},
		{"[]", "]", false},
		{`[\]]`, "]", true},
		{"[ab", "b", true},
		{`\*`, "a", false},
		{`a\`, `a\`, true},
		{strings.Repeat("a*", 50) + "b", strings.Repeat("a", 4000), false},
	} {
		assert.Equal(t, c.want, Match([]byte(c.pattern), []byte(c.s)), "%q on %q", c.pattern, c.s)
	}
}

// path.Match agrees wherever there are no slashes, ranges or bytes beyond ASCII.
func FuzzMatch(f *testing.F) {
	f.Add(`a*[^bc]?\*`, "aXXdY*")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		got := Match([]byte(pattern), []byte(s))
		differs := func(r rune) bool { return r == '/' || r == '-' || r > '~' }
		if want, err := path.Match(pattern, s); err == nil && !strings.ContainsFunc(pattern+s, differs) {
			assert.Equal(t, want, got)
		}
	})
}
