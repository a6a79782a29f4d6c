package rules

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func describe(rules *Rules) map[string]string {
	all := make(map[string]string)
	for _, rule := range rules.All() {
		all[rule.Pattern] = strings.Join(rule.Lines(), ", ")
	}
	return all
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

// asSaved returns a text as various editors save it.
func asSaved(t *testing.T, text string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"plain": text, "CRLF": crlf, "BOM": "\ufeff" + crlf,
		"UTF-16LE": utf16(t, unicode.LittleEndian, crlf), "UTF-16BE": utf16(t, unicode.BigEndian, text),
	}
}

func TestTheExampleReadsTheSameHoweverItIsSaved(t *testing.T) {
	example, err := os.ReadFile("../deploy/rules.toml")
	require.NoError(t, err)
	forms := asSaved(t, string(example))
	forms["no last newline"] = strings.TrimSpace(string(example))
	forms["single quotes"] = strings.ReplaceAll(string(example), `"`, "'")
	forms["capitals"] = strings.NewReplacer("[rules]", "[Rules]", "sliding", "SLIDING", "1m", "1 MIN").Replace(string(example))
	forms["spaces"] = strings.NewReplacer(" ", " \t ", `= "`, `="  `, "1m", "1 m ", "\n", " \n  ").Replace(string(example))
	for name, text := range forms {
		rules, err := Parse([]byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, map[string]string{
			"*": "counter 300 1m", "login:*": "sliding 5 1m", "register:*": "sliding 3 1m",
			"password:*": "sliding 5 1m", "invite:*": "sliding 10 1m", "validation:*": "sliding 30 1m",
		}, describe(rules), name)
	}
}

func TestABadFileIsToldWithItsLineAndCause(t *testing.T) {
	const good = "# limits\n[rules]\n'ok' = 'sliding 1 1s'\n"
	for text, want := range map[string]string{
		"":                                       "line 1: there are no rules",
		"[rules]\n# none\n":                      "line 1: there are no rules",
		"\n[rule]\n":                             `line 2: unknown table "rule"`,
		"\n[[rules]]\n":                          `line 2: unknown table \[\[rules]]: .* in single brackets`,
		"\n[rules\n":                             "line 2: ",
		"\na = 'unlimited'\n[rules]":             `line 2: "a" comes before \[rules]`,
		good + "[rules.api]":                     `line 4: unknown table "rules.api"`,
		good + "a.b = 'unlimited'":               `line 4: a pattern with a dot needs quotes: "a.b"`,
		good + "login:* = 'unlimited'\n\n":       `line 4: .*a rule looks like "login:\*" = `,
		good + "a = sliding 5 1m\n\n":            "line 4: .*a rule looks like",
		good + "a = “sliding 5 1m”\n\n":          "line 4: .*a rule looks like",
		good + "a = \"sliding 5\nb = 1\n":        "line 4: .*a rule looks like",
		good + "a = \"sliding 5":                 "line 4: .*a rule looks like",
		good + "a =":                             "line 4: .*a rule looks like",
		good + "a = [\n'sliding 1 1s',":          "line [45]: .*a rule looks like",
		good + "\x00\x00\x00":                    "line 4: ",
		good + "ok = 'unlimited'":                `line 4: "ok" has a rule on line 3 already`,
		good + "'' = 'unlimited'":                "line 4: the pattern .* is empty",
		good + "'a ' = 'unlimited'":              "line 4: .* ends with a space",
		good + "a = 5":                           `line 4: "a" needs a limit in quotes`,
		good + "a = {limit = 5}":                 `line 4: "a" needs a limit in quotes`,
		good + "a = [['sliding 1 1s']]":          `line 4: "a" needs a limit in quotes`,
		good + "a = []":                          `line 4: "a" needs from 1 to 16 limits`,
		good + "a = ''":                          `line 4: "a": the limit is empty`,
		good + "a = 'slidng 5 1m'":               "line 4: .*invalid algorithm 'slidng': want SLIDING",
		good + "a = 'sliding 5'":                 "line 4: .*a limit and a window are required",
		good + "a = 'sliding 1,000 1m'":          "line 4: .*invalid limit '1,000'",
		good + "a = 'sliding 1 000 1m'":          "line 4: .*invalid window '000 1m'",
		good + "a = 'SLIDING 5 1M'":              "line 4: .*a minute or a month",
		good + "a = 'sliding 5 1 M'":             "line 4: .*a minute or a month",
		good + "a = 'sliding 5 month'":           "line 4: .*only a fixed window can be",
		good + "a = 'fixed 5 1 month'":           "line 4: .*a calendar window has no number before it",
		good + "a = 'fixed 5 day tz Mars'":       "line 4: .*invalid time zone 'Mars'",
		good + "a = 'sliding 5 1m cost 2'":       `line 4: .*unknown option 'cost' \(a sliding limit takes LOCKOUT, OF, SHADOW\)`,
		good + "a = ['unlimited', 'fixed 1 1s']": `line 4: "a" cannot be unlimited and have limits too`,

		good + "a = [\n'fixed 1 1m',\n'fixed 2 60s',\n]":              "line 6: .*they would be one count",
		good + "a = [" + strings.Repeat("'fixed 1 1s',", 17) + "]":    `line 4: "a" needs from 1 to 16 limits`,
		good + "'" + strings.Repeat("k", 4097) + "' = 'sliding 5 1m'": "line 4: key is longer than 4096 bytes",
	} {
		for form, saved := range asSaved(t, text) {
			_, err := Parse([]byte(saved))
			if assert.Error(t, err, "%s: %q", form, text) {
				assert.Regexp(t, "^"+want, err.Error(), "%s: %q", form, text)
			}
		}
	}
	_, err := Parse(make([]byte, MaxFileBytes+1))
	assert.ErrorContains(t, err, "over 16 MiB")
}

// escaped returns any text as a string of TOML.
func escaped(text string) (s string) {
	for _, r := range text {
		s += fmt.Sprintf(`\U%08X`, r)
	}
	return `"` + s + `"`
}

func FuzzParse(f *testing.F) {
	f.Add("[rules]\n'*' = 'counter 300 1m'\n\"a\\u0041*\" = [\n'bucket 5 1 s burst 9', # c\n'fixed 1 month tz utc']\nb = 'unlimited'\n")
	f.Add(product)
	f.Add(routed)
	f.Add("\ufeff[Rules]\r\na = \"\"\"sliding\n5 1m\"\"\"")
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := Parse([]byte(text))
		if err != nil {
			require.Regexp(t, `^line \d+: `, err.Error())
			return
		}
		for _, warning := range rules.Warnings() {
			require.Regexp(t, `^line \d+: `, warning)
		}
		written := "[plans]\n"
		for _, plan := range rules.Plans() {
			written += escaped(plan.Name) + " = ['" + strings.Join(plan.Lines(), "', '") + "']\n"
		}
		written += "[rules]\n"
		for _, rule := range rules.All() {
			require.NotNil(t, rules.Match([]byte(rule.Pattern)))
			written += escaped(rule.Pattern) + " = ["
			for _, line := range rule.Lines() {
				written += escaped(line) + ","
			}
			written += "]\n"
		}
		again, err := Parse([]byte(written))
		require.NoError(t, err)
		require.Equal(t, describe(rules), describe(again))
	})
}
