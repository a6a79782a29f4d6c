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
