package client

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/slotmap"
)

func TestLongKeyKeepsItsRule(t *testing.T) {
	l := newClient(t, Options{Rules: "[rules]\n" + `"api:user:*" = "sliding 1 1m"` + "\n" + `"*" = "sliding 9 1m"`}).MustRule("api")
	long := strings.Repeat("a", 300)
	for _, name := range []string{long, "{x}" + long, long + "{x}", long[:249] + "{xyz}", "{" + long + "}", "{}" + long, "{" + long} {
		key := "user:" + name
		assert.Equal(t, key[:maxPlainBytes], shorten(key)[:maxPlainBytes])
		d, err := l.Allow(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, int64(1), d.Limit, key)
	}
}

func TestShortenedKeyCannotBeForged(t *testing.T) {
	stored := shorten(strings.Repeat("x", 1000))
	assert.NotEqual(t, stored, shorten(stored))
}

func FuzzLongKeyKeepsItsHashTag(f *testing.F) {
	for _, size := range []int{1, 190, 191, 192, 254, 255, 5000} {
		f.Add(strings.Repeat("t", size))
	}
	f.Fuzz(func(t *testing.T, tag string) {
		tag = "{x" + strings.ReplaceAll(tag, "}", "") + "}"
		long := strings.Repeat("k", 300)
		want := slotmap.SlotOf([]byte(nameOf("org", tag)))
		for _, key := range []string{tag + long, long + tag, long[:190] + tag + long} {
			assert.Equal(t, want, slotmap.SlotOf([]byte(nameOf("user", key))))
			assert.Greater(t, len(shorten(key)), maxPlainBytes)
			assert.Less(t, len(shorten(key)), 3*maxPlainBytes)
		}
	})
}
