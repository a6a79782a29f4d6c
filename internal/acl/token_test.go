package acl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANameInATokenMayHaveColons(t *testing.T) {
	for file, tokens := range map[string]map[string]string{
		"user svc:shop:eu on >p >x:y": {
			"svc:shop:eu:p": "svc:shop:eu", "svc:shop:eu:x:y": "svc:shop:eu",
			"svc:shop:eu:wrong": "", "svc:shop:eu": "", "svc:shop:p": "", strings.Repeat(":", 1<<20): "",
		},
		"user a on >b:p\nuser a:b on >q":         {"a:b:p": "a", "a:b:q": "a:b", "a:b:wrong": ""},
		"user a on >b:p\nuser a:b on nopass":     {"a:b:p": "a", "a:b:": "a:b"},
		"user a on nopass\nuser a:b on >p":       {"a:b:p": "a:b", "a:b:wrong": "", "a:other": "a"},
		"user default on nopass\nuser a:b on >p": {"a:b:p": "a:b", "a:b:wrong": "", "a:other": "default"},
	} {
		f := openUsers(t, file)
		for token, want := range tokens {
			assert.Equal(t, want, nameOf(f.LoginToken(token, "a test")), "%.20q in %q", token, file)
		}
	}
}
