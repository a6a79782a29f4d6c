package glob

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACompiledPatternMatchesAsItsTextDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(pieces ...string) (text []byte) {
		for range random.IntN(6) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		return text
	}
	matches := 0
	for range 5000 {
		pattern := draw("a", "b", "ab", "*", "*", "*", "?", "[a*]", "[^a]", "[b-\xff]", "[", "]", `\`)
		compiled := Compile(pattern)
		for range 40 {
			name := draw("a", "a", "b", "*", "\x00", "\xff", `\`)
			want := Match(pattern, name)
			if compiled.Match(name) != want {
				t.Fatalf("%q on %q is not %v", pattern, name, want)
			}
			if want {
				matches++
			}
		}
	}
	assert.Greater(t, matches, 10_000)
}
