package server

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/resptest"
	"rlserver/persist"
	"rlserver/rules"
)

func openRules(tb testing.TB, text string) *rules.File {
	tb.Helper()
	return openRulesAt(tb, filepath.Join(tb.TempDir(), "rules.toml"), text)
}

func openRulesAt(tb testing.TB, path, text string) *rules.File {
	tb.Helper()
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o600))
	file, err := rules.Open(path)
	require.NoError(tb, err)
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

func TestARefusalIsCountedOnlyByTheRuleThatRefused(t *testing.T) {
	file := openRules(t, "[rules]\n'a:*' = '5/minute'\nb = '1/minute'")
	client := newFixture(t, setup{Rules: file}).dial()
	for range 3 {
		client.Do("RL.CHECK a:1 AND b AND a:2")
	}
	assert.Equal(t, engine.Outcomes{Admitted: 1}, file.Rules().All()[0].Outcomes())
	assert.Equal(t, engine.Outcomes{Admitted: 1, Refused: 2}, file.Rules().All()[1].Outcomes())
}

func TestAnOverrideSurvivesARestart(t *testing.T) {
	clock, opts := new(enginetest.Clock), persist.Options{Dir: "/dir", FS: vfs.NewMem()}
	f, stop := newDiskFixture(t, clock, opts)
	c := f.dial()
	require.Equal(t, "+OK", c.Do("RL.OVERRIDE k 2/hour FOR 1d"))
	require.Regexp(t, `^\[1 2 1 `, c.Do("RL.CHECK k"))
	stop()
	f, _ = newDiskFixture(t, clock, opts)
	assert.Regexp(t, `^\[1 2 0 `, f.dial().Do("RL.CHECK k"))
}

func TestRulesAndGroupsDoNotAllocate(t *testing.T) {
	f := newFixture(t, setup{Rules: openRules(t, `[rules]
		"one:*" = "sliding 500 1m lockout 1m"
		"many:*" = ["bucket 500 1s", "fixed 100000 month tz Asia/Tokyo", "sliding 5 1m shadow"]
		"units:*" = ["500/minute", "9k/minute of tokens"]
		free = "unlimited"
		[plans]
		pro = "900/minute"`)})
	c := newOffline(f.Server)
	require.Equal(t, "+OK", f.dial().Do("RL.ASSIGN one:2 pro"))
	require.Equal(t, "+OK", f.dial().Do("RL.OVERRIDE one:2 5/s"))
	for _, command := range []string{
		"RL.CHECK one:1", "RL.CHECK many:1 COST 2", "RL.CHECK free", "RL.CHECK one:2",
		"RL.CHECK units:1 AND free AND other PLAN pro COST tokens 3",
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

func TestAPipelineUnderManyRulesGetsEachKeysOwn(t *testing.T) {
	text := []byte("[rules]\n")
	for i := range 5000 {
		text = fmt.Appendf(text, "'k%04d:*' = 'fixed %d 1m'\n", i, 100+i)
	}
	c := newFixture(t, setup{Rules: openRules(t, string(text))}).dial()
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 { // each pipeline's keys lie where those of the last one did
		var batch string
		rules := random.Perm(5000)[:1+random.IntN(20)]
		for _, i := range rules {
			batch += resptest.Encode("RL.CHECK", fmt.Sprintf("k%04d:a", i))
		}
		c.Send(batch)
		for _, i := range rules {
			require.Regexp(t, fmt.Sprintf(`^\[1 %d `, 100+i), c.Receive().String())
		}
	}
}
