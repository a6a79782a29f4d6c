package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/resptest"
	"rlserver/rules"
)

func openRules(t *testing.T, text string) *rules.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	file, err := rules.Open(path)
	require.NoError(t, err)
	return file
}

func TestDecisionsAreCountedByRule(t *testing.T) {
	file := openRules(t, "[rules]\n'a:*' = ['sliding 5 1m', 'sliding 2 1m shadow']\nb = 'unlimited'")
	client := newFixture(t, setup{Rules: file}).dial()
	for range 8 {
		client.Do("RL.CHECK a:1")
		client.Do("RL.CHECK a:1 PEEK")
		client.Do("RL.CHECK b")
	}
	assert.Equal(t, engine.Outcomes{Admitted: 2, WouldRefuse: 3, Refused: 3}, file.Rules().All()[0].Outcomes())
	assert.Equal(t, engine.Outcomes{Admitted: 8}, file.Rules().All()[1].Outcomes())
}

func TestRulesAndGroupsDoNotAllocate(t *testing.T) {
	f := newFixture(t, setup{Rules: openRules(t, `[rules]
		"one:*" = "sliding 500 1m lockout 1m"
		"many:*" = ["bucket 500 1s", "fixed 100000 month tz Asia/Tokyo", "sliding 5 1m shadow"]
		free = "unlimited"`)})
	c := newOffline(f.Server)
	for _, command := range []string{
		"RL.CHECK one:1", "RL.CHECK many:1 COST 2", "RL.CHECK free",
		"RL.ALL a SLIDING 500 1s AND a FIXED 10000 month TZ Asia/Tokyo AND b COUNTER 5000 1m COST 3",
	} {
		request := []byte(resptest.Encode(strings.Fields(command)...))
		var err error
		calls := func() { // these go on past the limits
			for range 10 {
				err = c.feed(request)
			}
		}
		assert.Zero(t, testing.AllocsPerRun(300, calls), command)
		require.NoError(t, err)
		assert.Regexp(t, `^\*`, string(c.replies))
	}
}
