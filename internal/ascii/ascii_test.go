package ascii

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIs(t *testing.T) {
	assert.True(t, Is([]byte("pEeK"), "PEEK"))
	assert.False(t, Is([]byte("PEE\u212a"), "PEEK"))
	assert.False(t, Is([]byte("{"), "["), "only letters have a case")
}

func TestQuote(t *testing.T) {
	assert.Equal(t, `'a\r\n\x1b[0m\xff'`, Quote([]byte("a\r\n\x1b[0m\xff")))
	assert.Len(t, Quote(bytes.Repeat([]byte("x"), 1<<20)), 128+len("'...'"))
}

func TestIsFoldsOnlyLetters(t *testing.T) {
	for pair := range 1 << 16 {
		a, b := byte(pair>>8), byte(pair)
		if want := lower(a) == lower(b); Is([]byte{a}, string([]byte{b})) != want {
			assert.Fail(t, "wrong answer", "%q and %q: want %v", a, b, want)
		}
	}
}
