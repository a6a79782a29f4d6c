package rules

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const routed = `[[Routes]]
Match = "  post   /Login "
keys = " login:$IP "

[rules]
"login:*" = "5/minute"
"key:*" = "5/minute"

[[routes]]
keys = ["key:${x-api-key}", "login:${ip}"]
match = "/api/*"
trusted_proxies = 2
`

func mustParseRoutes(t *testing.T, text string) *Rules {
	t.Helper()
	rs, err := Parse([]byte(text))
	require.NoError(t, err)
	return rs
}

func keyFor(t *testing.T, template string, h http.Header) string {
	t.Helper()
	parsed, err := parseKeyTemplate(value{text: template})
	require.NoError(t, err)
	key, _, _ := parsed.Append(nil, &Visitor{Address: []byte("192.0.2.1"), Host: h.Get("Host"), Header: h})
	return string(key)
}

func TestRoutesReadAsPeopleWriteThem(t *testing.T) {
	for form, text := range asSaved(t, routed) {
		rs := mustParseRoutes(t, text)
		require.Len(t, rs.Routes(), 2, form)
		assert.Same(t, rs.Routes()[0], rs.Route("POST", "/login"), form)
		assert.Same(t, rs.Routes()[1], rs.Route("PUT", "/api"), form)
		assert.Nil(t, rs.Route("GET", "/login"), form)
		assert.Empty(t, rs.Warnings(), form)

		var keys []string
		for _, template := range append(rs.Routes()[0].Keys, rs.Routes()[1].Keys...) {
			key, _, _ := template.Append(nil, &Visitor{Address: []byte("192.0.2.1"), Header: http.Header{"X-Api-Key": {"k1"}}})
			keys = append(keys, string(key))
		}
		assert.Equal(t, []string{"login:192.0.2.1", "key:k1", "login:192.0.2.1"}, keys, form)
	}
}

func TestABadRouteIsToldWithItsLineAndCause(t *testing.T) {
	const (
		start = "[rules]\n'a:*' = '5/s'\n[[routes]]\n"
		match = start + "match = '/'\n"
		keys  = start + "keys = []\n"
	)
	for text, want := range map[string]string{
		"[routes]":                      "line 1: .* double brackets",
		"[[route]]":                     `line 1: unknown table \[\[route]]: want \[\[routes]]`,
		keys:                            "line 3: the route needs .* match",
		match:                           "line 3: the route needs .* keys",
		match + "match = '/b'":          "line 5: the route has match on line 4 already",
		match + "key = 'a:$ip'":         `line 5: a route has match, keys and trusted_proxies, not "key"`,
		match + "'b:*' = '5/s'":         `line 5: .* a rule belongs under \[rules]`,
		match + "keys = [a:$ip]":        "line 5: .*a route has lines like",
		match + "keys = [1]":            "line 5: keys needs a list",
		match + "trusted_proxies = 0":   "line 5: trusted_proxies needs a number from 1",
		match + "trusted_proxies = [1]": "line 5: trusted_proxies needs a number from 1",
		keys + "match = ['/a']":         "line 5: match needs one text",
		keys + "match = ''":             "line 5: match '': want a path",
		keys + "match = 'POST'":         "line 5: match 'POST': want a path",
		keys + "match = 'GET,PUT /a'":   "line 5: .*want one method",
		keys + "match = '* /a'":         "line 5: .*want one method",
		keys + "match = 'GET PUT /a'":   "line 5: .*one method and a path",
		keys + "match = '/a/{id}'":      "line 5: .*want a path",

		match + "keys = ['a:$ip',\n'b:$ip']":    `line 6: the key 'b:\$ip': no rule can match it: .*"b:\*" = `,
		match + "keys = 'b'":                    "line 5: .*no rule can match it",
		match + "keys = ' '":                    "line 5: .*it is empty",
		match + "keys = 'a:*'":                  "line 5: .*a key is no pattern",
		match + "keys = 'a:$remote_addr'":       `line 5: .*unknown variable "\$remote_addr"`,
		match + "keys = 'a:${X-Key'":            "line 5: .*unknown variable",
		match + "keys = 'a:${}'":                "line 5: .*unknown variable",
		match + "keys = 'a:${X-Forwarded-For}'": `line 5: .*use \$ip`,
		match + "keys = 'a:${rlserver-token}'":  "line 5: .*the proxy's password",
		match + "keys = '${A}:$ip'":             "line 5: .*start it with a word",
		match + "keys = 'a:${A}-${B}'":          "line 5: .*put a colon between",

		match + "keys = [" + strings.Repeat("'a:', ", 9) + "]":               "line 5: keys needs a list of up to 8",
		match + "keys = 'a" + strings.Repeat(":${A}", 16) + "'":              "line 5: .*longer than 4096 bytes",
		start + strings.Repeat("match = '/'\nkeys = []\n[[routes]]\n", 1000): "line 3003: a file has up to 1000 routes",
	} {
		_, err := Parse([]byte(text))
		if assert.Error(t, err, text) {
			assert.Regexp(t, "^"+want, err.Error())
		}
	}
}

func TestDoubtfulRoutesAreNamed(t *testing.T) {
	rs := mustParseRoutes(t, `[rules]
"office:10.0.0.0/8" = "unlimited"
"job:*" = "lease 1 1m"
[[routes]]
match = "GET /api/*"
keys = ["office:$ip", "job:$ip"]
[[routes]]
match = "HEAD /api/items"
keys = []
[[routes]]
match = "/api/items"
keys = []`)
	assert.Equal(t, []string{
		"line 6: for 'office:$ip', a request with a key such as 'office:203.0.113.7' is refused, since no rule matches that: add one for 'office:*'",
		"line 6: for 'job:$ip', the lease of the rule on line 3 is released at once, since a proxy does not say when a request ends",
		"line 8: the route 'HEAD /api/items' never applies, since the one on line 5 matches first",
	}, rs.Warnings())
}

func TestAKeyNeedsARuleThatSomeValueMatches(t *testing.T) {
	for _, c := range []struct {
		pattern, key string
		want         bool
	}{
		{"key:live_*", "key:${A}", true},
		{"key:k1", "key:${A}", true},
		{"api:ada:*", "api:${A}:$ip", true},
		{"api:10.*", "api:$ip", true},
		{"*:10.0.0.0/8", "api:$ip", true},
		{"api:user:*", "api:$ip", false},
		{"api:*:export", "api:ip:$ip", false},
		{"api:*:export", "api:${A}:import", false},
		{"login", "login:$ip", false},
		{"Login:*", "login:$ip", false},
	} {
		_, err := Parse([]byte("[rules]\n'" + c.pattern + "' = '5/s'\n[[routes]]\nmatch = '*'\nkeys = '" + c.key + "'"))
		assert.Equal(t, c.want, err == nil, "%+v: %v", c, err)
	}
}

// The model tries every short value.
func TestAShapeOverlapsAPatternIfSomeValueMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string, most int) (s string) {
		for range random.IntN(most + 1) {
			s += string(letters[random.IntN(len(letters))])
		}
		return s
	}
	values := []string{""}
	for i := 0; len(values[i]) < 5; i++ {
		values = append(values, values[i]+"x", values[i]+"y")
	}
	for range 2000 {
		before, after, source := word("xy", 2), word("xy", 2), word("xy*", 5)
		model, want := regexp.MustCompile("^"+strings.ReplaceAll(source, "*", ".*")+"$"), false
		for _, v := range values[1:] {
			want = want || model.MatchString(before+v+after)
		}
		template := KeyTemplate{texts: []string{before, after}, variables: []variable{"A"}}
		require.Equal(t, want, template.shape().overlaps(parsePattern(source)), "%s${A}%s and %s", before, after, source)
	}
}

func TestHowAHeaderIsWrittenInAKey(t *testing.T) {
	const digestOfABC = "sha256:ba7816bf8f01cfea414140de5dae2223"
	for _, c := range [][3]string{
		{"X-Key", "sk_live/A+b= é@a.b", "sk_live/A+b= é@a.b"},
		{"X-Key", "", "ip:192.0.2.1"},
		{"X-Key", "ip:{a}%", "ip%3A%7Ba%7D%25"},
		{"X-Key", "192.0.2.1", "192%2E0%2E2%2E1"},
		{"X-Key", "%.0.2.1", "%25%2E0%2E2%2E1"},
		{"Authorization", "Bearer abc", digestOfABC},
		{"Authorization", "bearer \t abc", digestOfABC},
		{"Proxy-Authorization", "abc", digestOfABC},
		{"Cookie", "abc", digestOfABC},
		{"Host", "Example.COM.:8443", "example.com"},
		{"Host", "[::1]", "[%3A%3A1]"},
	} {
		assert.Equal(t, "k:"+c[2]+":z", keyFor(t, "k:${"+c[0]+"}:z", http.Header{c[0]: {c[1]}}))
	}
	assert.Equal(t, "org:{k1}:192.0.2.1", keyFor(t, "org:{${A}}:$ip", http.Header{"A": {"k1"}}))
}

func TestAReloadNamesTheRoutesThatChanged(t *testing.T) {
	edited := strings.NewReplacer("/Login", "/signin", "= 2", "= 3").Replace(routed)
	assert.Equal(t, []any{"routes_added", "'post /signin'", "routes_changed", "'/api/*'", "routes_removed", "'post /Login'"},
		mustParseRoutes(t, edited).changesSince(mustParseRoutes(t, routed)))
}

func TestANodeFollowsTheRoutesOfAnothersFile(t *testing.T) {
	f := NoFile()
	assert.Empty(t, f.Rules().Routes())
	require.NoError(t, f.Follow(mustParseRoutes(t, routed).Version(), "leader", slog.New(slog.DiscardHandler)))
	assert.NotNil(t, f.Rules().Route("POST", "/login"))
}

func FuzzValuePassesForNothingElse(f *testing.F) {
	f.Add("a:b", "a%3Ab")
	f.Add("{10.0.0.1/8", "%.1.1.1")
	f.Add(strings.Repeat(":", 100), strings.Repeat("k", 300))
	f.Fuzz(func(t *testing.T, a, b string) {
		written := appendValue(nil, a)
		require.Equal(t, a == b, bytes.Equal(written, appendValue(nil, b)))
		require.LessOrEqual(t, len(written), maxValueBytes)
		require.NotRegexp(t, "[:{}]", strings.TrimPrefix(string(written), digestTag))
		_, _, isAddress := cutAddress(append([]byte("key:"), written...))
		require.False(t, isAddress)
	})
}
