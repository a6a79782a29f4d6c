package rules

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine/limit"
)

const product = `
[rules]
"login:*"           = "5 per 15 minutes lockout 1h"
"key:*"             = ["Plan FREE", "10k/second shared"]
"org:*"             = "500_000_000/month of microusd"
"api:*:export"      = "20/day of shared"
"api:ip:10.0.0.0/8" = "unlimited"
"crawler:*"         = ["100/minute shared lockout 1m", "10/minute"]
"spider:*"          = ["100/minute shared lockout 1m", "10/minute"]

[plans]
free  = ["bucket 1/s burst 5", "1000/month"]
Pro   = ["bucket 50/s burst 100", "100k/month keep 35d", "200k/minute of tokens", "lease 5 2m"]
staff = "unlimited"
`

func TestPlansUnitsAndSharedCounts(t *testing.T) {
	for form, text := range asSaved(t, product) {
		rules, err := Parse([]byte(text))
		require.NoError(t, err, form)
		assert.Equal(t, map[string]string{
			"login:*":           "sliding 5 15m lockout 1h",
			"key:*":             "plan free, sliding 10000 1s shared",
			"org:*":             "fixed 500000000 month of microusd",
			"api:*:export":      "fixed 20 day of shared",
			"api:ip:10.0.0.0/8": "unlimited",
			"crawler:*":         "sliding 10 1m, sliding 100 1m lockout 1m shared",
			"spider:*":          "sliding 10 1m, sliding 100 1m lockout 1m shared",
		}, describe(rules), form)
		assert.Equal(t, []string{"bucket 50 1s burst 100", "fixed 100000 month keep 35d", "sliding 200000 1m of tokens", "lease 5 2m"}, rules.Plan([]byte("pro")).Lines())
		assert.Empty(t, rules.Plan([]byte("staff")).Limits)
		assert.Equal(t, rules.Plan([]byte("free")).Limits, rules.Match([]byte("key:k1")).Limits)
		assert.Equal(t, "__shared__:crawler:*", string(rules.Match([]byte("crawler:a")).SharedKey))
		assert.Equal(t, "__shared__:spider:*", string(rules.Match([]byte("spider:a")).SharedKey))
		assert.Equal(t, []bool{true, true, false}, []bool{rules.HasUnit("tokens"), rules.HasUnit("microusd"), rules.HasUnit("usd")})
		assert.Empty(t, rules.Warnings())
	}
}

func TestAFileMayHaveOnlyPlans(t *testing.T) {
	rules, err := Parse([]byte("[plans]\nfree = '5/s'"))
	require.NoError(t, err)
	assert.NotNil(t, rules.All(), "nil would mean that there is no file")
	assert.Nil(t, rules.Match([]byte("key")))
	assert.Nil(t, rules.Match(nil))
}

func TestAMistakeWithAPlanIsToldWithItsLine(t *testing.T) {
	const plans = "[plans]\nfree = '5/s'\npro = '50/s'\n"
	for text, want := range map[string]string{
		"[rules]\na = 'plan free'":                          `line 2: "a": unknown plan 'free': the file has no [plans]`,
		plans + "[rules]\na = [\n'plan gold']":              `line 6: "a": unknown plan 'gold': [plans] has 'free', 'pro'`,
		plans + "[rules]\na = 'free'":                       `line 5: "a": to use that plan, write "plan free"`,
		plans + "[rules]\na = 'plan'":                       `line 5: "a": want the name of one plan`,
		plans + "[rules]\na = 'plan free shared'":           `line 5: "a": want the name of one plan`,
		plans + "[rules]\na = ['plan free', '1/day']":       `line 5: "a": a rule has one plan or limits of its own`,
		plans + "[rules]\na = ['1/day', 'plan free']":       `line 5: "a": a rule has one plan or limits of its own`,
		plans + "[rules]\na = ['plan pro', 'plan free']":    `line 5: "a": a rule has one plan`,
		plans + "FREE = '1/s'":                              `line 4: there is a plan "free" on line 2 already`,
		plans + "none = '1/s'":                              `line 4: a plan cannot be named "none"`,
		plans + "'a b' = '1/s'":                             "line 4: the name of a plan is one word",
		plans + "'login:*' = '1/s'":                         `line 4: "login:*" is a pattern`,
		plans + "team = 'plan pro'":                         `line 4: "team": a plan cannot name another plan`,
		plans + "team = '1/s shared'":                       `line 4: "team": a plan cannot be shared`,
		plans + "team = ['lease 1 1m',\n'lease 2 1h']":      `line 5: "team": "lease 2 1h" is a second lease`,
		plans + "team = ['1/s of tokens', '2/s of Tokens']": "would be one count",
		plans + "[plans.team]":                              `line 4: unknown table "plans.team"`,
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPatternsThatMayNotMeanWhatTheySeemGetWarnings(t *testing.T) {
	for pattern, want := range map[string]string{
		"api:{tenant}:export": "'{tenant}' matches only", "api:${id}": "'${id}' matches only", "api:<user>": "'<user>' matches only",
		"/users/:id": "':id' matches only", "api:$ip": "'$ip' matches only", "user:%s": "'%s' matches only",
		"^login:.*": "no regular expression", "api:.*": "no regular expression", "user:[0-9]": "no regular expression",
		"ip:10.0.0.0/33": "no address range", "ip:10.0.0.0/8:*": "no address range", "ip:10.0.0/8": "no address range",
	} {
		warnings := parsePatterns(t, "api:{*}:x", "ip:10.0.*", "ip:::/0", pattern).Warnings()
		if assert.Len(t, warnings, 1, pattern) {
			assert.Contains(t, warnings[0], "line 5: ")
			assert.Contains(t, warnings[0], want)
		}
	}
}

func TestAReloadLogsWhatChanged(t *testing.T) {
	f := newFixture(t)
	f.write("rules.toml", "[plans]\nfree = '1/s'\npro = '2/s'\n[rules]\n'*' = '2/minute'\na = 'plan free'\nb = '1/s'\nc = '1/s'\n")
	f.polls(2)
	assert.Contains(t, f.log.String(), `rules_added="'a', 'b', 'c'" plans_added="'free', 'pro'"`+"\n")

	text := "[plans]\nfree = '5/s'\n[rules]\n'*' = '2/minute'\na = 'plan free'\nb = '2/s'\n"
	for i := range 1000 {
		text += fmt.Sprintf("k%03d = '1/s'\n", i)
	}
	f.write("rules.toml", text)
	f.polls(2)
	assert.Contains(t, f.log.String(), `'k009' and 990 more" rules_changed='b' rules_removed='c' plans_changed='free' plans_removed='pro'`)
}

func TestAFollowersOwnFileWaitsUntilItLeads(t *testing.T) {
	f, logger := newFixture(t), slog.New(slog.DiscardHandler)
	f.check()
	require.NoError(t, f.Follow(versionOf([]byte(allowing(7))), "a peer", logger))
	f.write("rules.toml", allowing(30))
	f.polls(2)
	require.Error(t, f.Follow(versionOf([]byte(strings.Repeat("?", 9))), "a peer", logger))
	assert.Equal(t, int64(7), f.check().Limit)
	assert.Equal(t, allowing(30), string(f.Own().Text))

	require.NoError(t, f.Lead(logger))
	assert.Equal(t, int64(30), f.check().Limit)
	assert.Equal(t, int64(3), f.Rules().All()[0].Outcomes().Admitted, "the rule's counts go on through each change")
}

func TestTheManualsExamplesMeanWhatItSays(t *testing.T) {
	manual, err := os.ReadFile("../docs/rules.md")
	require.NoError(t, err)
	files := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(manual, -1)
	require.NotEmpty(t, files)
	for _, file := range files {
		_, err := Parse(file[1])
		assert.NoError(t, err)
	}
	rows := regexp.MustCompile("(?m)^\\| `(.*)` \\| `((?:sliding|fixed|bucket) .*?)`").FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		for written := range strings.SplitSeq(row[1], "`, `") {
			l, err := limit.ParseLimit(written)
			require.NoError(t, err)
			assert.Equal(t, row[2], strings.Join(l.Words(), " "))
		}
	}
}
