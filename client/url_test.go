package client

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInvalidURLIsNotQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"hunter2":                           "want redis://",
		"ada:hunter2@host":                  "want redis://",
		"http://:hunter2@host":              "want redis://",
		"redis://:hunter2":                  "want redis://",
		"redis://:hunter2@host:port":        "want redis://",
		"redis://:hunter2@host\n":           "want redis://",
		"redis://:hunter2@host/zero":        "invalid database number",
		"redis://host?password=hunter2":     "unexpected option: password",
		"redis://:hunter2@host?pool_size=x": "pool_size",
	} {
		_, err := parseURL(url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// A password that is pasted into a URL as it is must end up in no error, and in
// no setting that an error may quote later.
func FuzzPasswordStaysSecret(f *testing.F) {
	for _, around := range []string{"", "/", "?", "#", "%", "%zz", "@", " ", "1/", "1#", "1?", "@x/", "[", "\x00"} {
		f.Add(around, "")
		f.Add("", around)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "31337"
		settings, err := parseURL("redis://ada:" + before + secret + after + "@host:6379/1")
		if err != nil {
			assert.NotContains(t, err.Error(), secret)
			return
		}
		assert.Equal(t, "host:6379", settings.Addr)
		assert.True(t, strings.HasPrefix(settings.Username, "ada"))
	})
}

func TestURLNamesSeveralNodes(t *testing.T) {
	nodes, err := parseURLs([]string{"rediss://:a,b@one:1,[::1]:2,three/4"})
	require.NoError(t, err)
	require.Len(t, nodes, 3)
	for i, addr := range []string{"one:1", "[::1]:2", "three:6379"} {
		assert.Equal(t, addr, nodes[i].Addr)
		assert.Equal(t, "a,b", nodes[i].Password)
		assert.Equal(t, 4, nodes[i].DB)
		assert.NotNil(t, nodes[i].TLSConfig)
	}
	for _, url := range []string{"", "redis://one,", "redis://one,redis://:hunter2@two", "redis://:1,hunter2/@one"} {
		_, err := parseURLs([]string{url})
		assert.ErrorIs(t, err, errURLForm, url)
	}
}
