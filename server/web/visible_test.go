package web

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestVisible(t *testing.T) {
	for name, want := range map[string]string{
		"login:ada":       `login:ada`,
		"<b>Zoë 山田</b>":   `<b>Zoë 山田</b>`,
		`a\n`:             `a\n`,
		"a\n":             `"a\n"`,
		`"a\n"`:           `"\"a\\n\""`,
		"":                `""`,
		"ada ":            `"ada "`,
		"\x00\xff":        `"\x00\xff"`,
		"\ufffd":          `"\ufffd"`,
		"ada\u202egnp.js": `"ada\u202egnp.js"`,
		"a\u200bda":       `"a\u200bda"`,
		"a\u3164da":       `"a\u3164da"`,
		"Zoë\u200b山田":     `"Zoë\u200b山田"`,
		"a\ufe0fda":       `"a\ufe0fda"`,
	} {
		assert.Equal(t, want, visible(name))
	}
}

func FuzzWhatIsShownCanBeLookedUp(f *testing.F) {
	for _, name := range []string{"ada", "", " ada", `"a\n"`, "Zoë\u200b\xff\\", "\ufffd\u00a0"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		shown := visible(name)
		assert.True(t, utf8.ValidString(shown))
		parsed, err := parseVisible(" " + shown + "\r\n")
		assert.NoError(t, err)
		assert.Equal(t, name, parsed)
	})
}
