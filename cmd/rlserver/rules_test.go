package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func writeRule(t *testing.T, path, rule string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte("[rules]\n'*' = '"+rule+"'\n"), 0o600))
}

func TestRulesAreReloadedWhileServing(t *testing.T) {
	path, port := filepath.Join(t.TempDir(), "rules.toml"), resptest.FreePort(t)
	eventually := func(holds func() bool) { require.Eventually(t, holds, resptest.Patience, 5*time.Millisecond) }
	writeRule(t, path, "sliding 1 1h")
	p := start(t, "--port", port, "--rules", path)
	client := p.Dial("tcp", loopback(port))
	assert.Regexp(t, `^\[1 1 0 0 `, client.Do("RL.CHECK k"))

	// With the same file, size and time of change, only a signal can tell of this.
	before, err := os.Stat(path)
	require.NoError(t, err)
	writeRule(t, path, "sliding 5 1h")
	require.NoError(t, os.Chtimes(path, time.Time{}, before.ModTime()))
	require.NoError(t, p.Process.Signal(syscall.SIGHUP))
	eventually(func() bool { return strings.Contains(p.Log(), "reloaded the rules") })
	assert.Regexp(t, `^\[1 5 3 0 `, client.Do("RL.CHECK k"))

	writeRule(t, path, "sliding many 1h")
	eventually(func() bool { return strings.Contains(p.Log(), "invalid limit 'many'") })
	assert.Regexp(t, `^\[1 5 2 0 `, client.Do("RL.CHECK k"))
	assert.Contains(t, client.Do("INFO"), "rules_last_load_status:err")
}

func TestSIGHUPWithNoRulesDoesNotEndTheServer(t *testing.T) {
	port := resptest.FreePort(t)
	p := start(t, "--port", port)
	require.Equal(t, "+PONG", p.Dial("tcp", loopback(port)).Do("PING"))
	require.NoError(t, p.Process.Signal(syscall.SIGHUP))
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, p.ExitCode())
}

func TestBadRulesFailTheCheckAndTheStart(t *testing.T) {
	dir := t.TempDir()
	bad := filepath.Join(dir, "bad.toml")
	writeRule(t, bad, "sliding 5 1M")
	for path, want := range map[string]string{
		bad: bad + `: line 2: "*": invalid window '1M'`, filepath.Join(dir, "none"): "no such file", dir: "is a directory",
	} {
		for _, flag := range []string{"--rules", "--check-rules"} {
			p := start(t, "--port", resptest.FreePort(t), flag, path)
			assert.Equal(t, 1, p.ExitCode(), flag)
			assert.Contains(t, p.Log(), want, flag)
			assert.NotContains(t, p.Log(), "listening", flag)
		}
	}
}

func TestTheExampleRulesPassTheCheck(t *testing.T) {
	p := start(t, "--check-rules", "../../deploy/rules.toml")
	assert.Zero(t, p.ExitCode())
	assert.Equal(t, "../../deploy/rules.toml is good. Rules in it: 6. Routes: 3\n", p.Log())
}

func TestTheCheckShowsEachKeysRuleAndDoubtsAPlaceholder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(path, []byte("[plans]\nfree = '5/s'\n[rules]\n'api:{tenant}:export' = '20/day'\n'key:*' = 'plan free'\n"), 0o600))
	p := start(t, "--check-rules", path, "key:k1")
	assert.Zero(t, p.ExitCode())
	assert.Equal(t, path+` is good. Rules in it: 2. Plans: 1
warning: line 4: in 'api:{tenant}:export', '{tenant}' matches only those very characters: for any text, write *
"key:k1" matches "key:*", on line 5: plan free (free is sliding 5 1s)
`, p.Log())

	p = start(t, "--check-rules="+path, "key:k1", "api:acme:export", "--", "--odd")
	assert.Equal(t, 1, p.ExitCode())
	assert.Contains(t, p.Log(), `"api:acme:export" matches no rule`)
	assert.Contains(t, p.Log(), "no rule matches 2 of the 3 keys")
}
