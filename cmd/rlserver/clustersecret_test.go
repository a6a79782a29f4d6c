package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readSecretsFrom(t *testing.T, text string) (clusterSecrets, error) {
	t.Helper()
	opts := clusterSecretOptions{ClusterSecretFile: filepath.Join(t.TempDir(), "secret")}
	require.NoError(t, os.WriteFile(opts.ClusterSecretFile, []byte(text), 0o600))
	return opts.readSecrets()
}

func TestTheClustersSecretIsReadAsEditorsSaveIt(t *testing.T) {
	for text, want := range map[string]clusterSecrets{
		"one":                      {first: "one"},
		"one\n":                    {first: "one"},
		"\ufeffone\r\n\r\n":        {first: "one"},
		"\n one two\t\n":           {first: "one two"},
		"#one\n":                   {first: "#one"},
		"one\ntwo":                 {"one", "two"},
		"one \r\n \r\n\ttwo\r\n\n": {"one", "two"},
	} {
		got, err := readSecretsFrom(t, text)
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, want, got, "%q", text)
	}
}

func TestABadSecretFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "is empty",
		" \r\n":                             "is empty",
		"hunter2\nb\nc":                     "has 3 lines",
		"# the cluster's secret\nhunter2\n": "takes no comments",
		"\xff\xfeh\x00u\x00":                "UTF-16",
		strings.Repeat("hunter2", 10_000):   "larger than 64 KiB",
	} {
		_, err := readSecretsFrom(t, text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
