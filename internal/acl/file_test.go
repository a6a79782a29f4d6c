package acl

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hashOfP is the SHA-256 of the password "p".
const hashOfP = "148de9c5a7a44d19e56cd9ae1a554bf67847afb0c58f6e12fa29ac7ddfca9940"

func describe(users map[string]*User) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(users)) {
		lines = append(lines, users[name].String())
	}
	return lines
}

func TestRulesApplyInOrder(t *testing.T) {
	const nothing = " sanitize-payload resetchannels -@all"
	for rules, want := range map[string]string{
		"":                                    "off" + nothing,
		"on >p >p":                            "on sanitize-payload #" + hashOfP + " resetchannels -@all",
		"nopass #" + hashOfP:                  "off sanitize-payload #" + hashOfP + " resetchannels -@all",
		">p >q !" + hashOfP + " <q":           "off" + nothing,
		">p nopass":                           "off nopass" + nothing,
		"nopass resetpass":                    "off" + nothing,
		"on >p ~* &* +@all reset":             "off" + nothing,
		"~* resetkeys &* resetchannels":       "off" + nothing,
		"+get nocommands clearselectors":      "off" + nothing,
		"~a &b allkeys allchannels":           "off sanitize-payload ~* &* -@all",
		"%R~a %W~b %W~a %RW~c":                "off sanitize-payload ~a %W~b ~c resetchannels -@all",
		"%R~* ~a %W~*":                        "off sanitize-payload ~* resetchannels -@all",
		"+get +client|id -client +set -get":   "off" + nothing + " -client +set -get",
		"-get allcommands -@admin":            "off sanitize-payload resetchannels +@all -@admin",
		"skip-sanitize-payload":               "off skip-sanitize-payload resetchannels -@all",
		"+xadd -config|set +json.get -@bloom": "off" + nothing + " +xadd -config|set +json.get -@bloom",
	} {
		users, err := parseFile("user u " + rules)
		require.NoError(t, err, rules)
		assert.Equal(t, []string{"user u " + want}, describe(users), rules)
	}
}

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	const a, b = "user a on #" + hashOfP + " %R~Keys:* +@read", "user B off -get"
	clean, err := parseFile(a + "\n" + b + "\n")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"no last newline": a + "\n" + b,
		"Windows":         "\ufeff" + a + "\r\n" + b + "\r\n",
		"carriage return": a + "\r" + b + "\r",
		"joined files":    "\ufeff" + a + "\n\ufeff" + b,
		"spaces":          "\n  " + strings.ReplaceAll(a, " ", " \t") + " \n\n" + strings.ReplaceAll(b, " ", "\u00a0"),
		"comments":        "#teams\n" + a + " # reads only\n  # user c on nopass\n" + b + " #",
		"capitals":        "USER a ON #" + strings.ToUpper(hashOfP) + " %r~Keys:* +@READ\nUser B Off -GET",
	} {
		users, err := parseFile(text)
		require.NoError(t, err, name)
		assert.Equal(t, describe(clean), describe(users), name)
	}
}

func TestWhatIsNotEnforcedIsAnErrorWithItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"user u on (~a +get)":       "rule 2 of user 'u': selectors",
		"user u +select|0":          "first argument is not supported",
		"user u -flushal":           "'-flushal': unknown command",
		"user u -client|lst":        "unknown subcommand",
		"user u -rl.bann":           "unknown command",
		"user u -@unsafe":           "unknown category",
		"user u +":                  "unknown command",
		"user u ~* ~a":              "put resetkeys before it",
		"user u &* &a":              "put resetchannels before it",
		"user u %X~a":               "not a pattern of keys",
		"user u %R":                 "not a pattern of keys",
		"user u on hunter2":         "a password starts with >",
		`user u >"my hunter2"`:      "quotes or spaces",
		"user u #hunter2":           "64 hexadecimal digits",
		"user u #" + hashOfP + "00": "64 hexadecimal digits",
		"user u # " + hashOfP:       "no space",
		"user u <hunter2":           "does not have",
		"user u on >":               "the password is empty",
		"user >hunter2":             "name",
		`user "u" on`:               "no quotes",
		"user":                      "starts with the word user",
		"  >hunter2 +get":           "starts with the word user",
		"requirepass hunter2":       "starts with the word user",
		"user first on":             "is there twice",
		"user u" + strings.Repeat(" on", maxRulesPerUser+1): "more than 2000 rules",
	} {
		_, err := parseFile("user first\r\n\r\n" + line)
		require.ErrorContains(t, err, want, line)
		assert.ErrorContains(t, err, "line 3: ", line)
		assert.NotContains(t, err.Error(), "hunter2", line)
	}
}

func TestAFileThatCannotBeMeantIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no users",
		"# user a on\n":                     "no users",
		"\xff\xfeu\x00s\x00":                "UTF-16",
		strings.Repeat(" ", maxFileBytes+1): "larger than 4 MiB",
	} {
		_, err := parseFile(text)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzParseFile checks that what ACL LIST shows, and what a leader is sent, mean what the file did.
func FuzzParseFile(f *testing.F) {
	f.Add("user a on >p #" + hashOfP + " ~a:* %R~[b]? &c +@all -@write -client +client|id # d\r\nuser b nopass %R~* ~x %W~* reset")
	f.Add("user a +rl.ban -@write +@write +get -@read +@read -acl|list +acl allchannels")
	f.Fuzz(func(t *testing.T, text string) {
		users, err := parseFile(text)
		if err != nil {
			return
		}
		for name, user := range users {
			listed, err := parseLine(user.String())
			require.NoError(t, err)
			assert.Equal(t, user.String(), listed.String())
			sent, err := new(GrantCache).User([]byte(user.Grants()))
			require.NoError(t, err)
			for _, same := range []*User{listed, sent} {
				assert.Equal(t, name, same.Name())
				assert.True(t, slices.Equal(user.commands, same.commands), "%s has other commands", user)
				assert.Equal(t, user.Grants(), same.Grants())
			}
		}
	})
}
