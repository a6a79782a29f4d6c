package command

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/acl"
)

func TestTheManualShowsEveryCommandAsItIs(t *testing.T) {
	var manual string
	for _, page := range []string{"commands.md", "redis-commands.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		require.NoError(t, err)
		manual += strings.ReplaceAll(string(text), `\|`, "|")
	}
	for _, cmd := range newCommandTable().withSubcommands() {
		if cmd.subcommands == nil && cmd.name != "help" && !strings.Contains(manual, "`"+cmd.usage()+"`") {
			t.Errorf("the manual lacks `%s`", cmd.usage())
		}
	}
}

func TestNothingRunsWithoutThePassword(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.Users = acl.WithPassword("correct-horse", c.Logger) })
	c := f.connect()
	for _, cmd := range f.table.withSubcommands() {
		if cmd.flags&beforeAuth == 0 {
			words := strings.Split(cmd.String(), "|")
			for !cmd.accepts(len(words)) || cmd.subcommands != nil && len(words) == 1 {
				words = append(words, "help")
			}
			assert.Equal(t, []string{"-" + string(errNoAuth)}, c.do(strings.Join(words, " ")), cmd)
		}
	}
}

func TestEveryRouteHasWhatItNeeds(t *testing.T) {
	for _, cmd := range newCommandTable().withSubcommands() {
		assert.Equal(t, cmd.route == toAllShards, cmd.merge != nil, "%v: only a command for all shards has a merger", cmd)
		if cmd.keys.first != 0 {
			assert.True(t, cmd.route.usesKeys(), cmd)
		}
		if cmd.keys.last == 1 {
			assert.Zero(t, cmd.flags&locksAll, "%v: a command with one key takes one lock", cmd)
		}
		if cmd.route == toSession {
			assert.NotZero(t, cmd.flags&notInScripts, "%v: a script may run where there is no session", cmd)
		}
	}
}
