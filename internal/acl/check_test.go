package acl

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/glob"
)

func userWith(tb testing.TB, rules string) *User {
	tb.Helper()
	user, err := newUser("u", strings.Fields(rules))
	require.NoError(tb, err)
	return user
}

func TestPatternsMatchAsGlobsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(pieces ...string) (text string) {
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	matches := 0
	for range 30_000 {
		text, name := draw("a", "b", "aaaaaaa", "*", "*", "?", "[ab]", `\`), draw("a", "b", "aaaaaaa", "\x00", "*")
		want := glob.Match([]byte(text), []byte(name))
		ps := patterns{newPattern(text, read)}
		if ps.allow([]byte(name), read) != want || ps.allowByWords([]byte(name), read) && !want || ps.allowByWords([]byte(name), write) {
			t.Fatalf("%q on %q is not %v", text, name, want)
		}
		if want {
			matches++
		}
	}
	assert.Greater(t, matches, 1500)
}

func TestManyPatternsAllowWhatAnyOneOfThemDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	draw := func() string { return fmt.Sprintf("%s%d", []string{"", "customer:"}[random.IntN(2)], random.IntN(300)) }
	allowed := 0
	for count := range 4 * fewPatterns {
		var ps patterns
		for range count {
			ps = ps.with(draw()+[]string{"", "*", "?", "*[0-4]"}[random.IntN(4)], access(1+random.IntN(3)))
		}
		x := newIndex(ps)
		for range 500 {
			name, needed := []byte(draw()), access(random.IntN(4))
			want := slices.ContainsFunc(ps, func(p pattern) bool { return p.access&needed == needed && glob.Match(p.text, name) })
			if x.allow(name, needed) != want || x.few.allowByWords(name, needed) && !want {
				t.Fatalf("%q is not %v", name, want)
			}
			if want {
				allowed++
			}
		}
	}
	assert.Greater(t, allowed, 1000)
}

func TestWhichCommandsTheRulesAllow(t *testing.T) {
	for rules, want := range map[string]string{
		"":                         "auth",
		"+@ratelimit":              "auth rl.check rl.reset rl.info",
		"+@ratelimit -@write":      "auth rl.info",
		"+@read +@write":           "auth rl.check rl.reset rl.info rl.top get flushall",
		"+@admin":                  "auth rl.ban rl.rules rl.import|put client|list",
		"+@all -@write":            "auth rl.info rl.top rl.rules get client|id client|list",
		"+@all -@dangerous":        "auth rl.check rl.reset rl.info rl.top get client|id",
		"+client -client|list":     "auth client|id",
		"-auth +rl.import +rl.ban": "auth rl.ban rl.import|put",
	} {
		user := userWith(t, rules)
		names := strings.Fields("auth rl.check rl.reset rl.info rl.top rl.ban rl.rules rl.import|put get flushall client|id client|list")
		allowed := slices.DeleteFunc(names, func(name string) bool { return !user.commands[Lookup(name).id] })
		assert.Equal(t, want, strings.Join(allowed, " "), rules)
	}
}

func TestWhatADoorAsksIsJudgedAsTheCommandIs(t *testing.T) {
	users := openUsers(t, "user a on ~a:* %R~r:* %W~w:* +@ratelimit\nuser b on ~* +@all -rl.check -rl.info")
	a, b := users.Find("a"), users.Find("b")
	assert.NoError(t, a.MayDecide([]byte("a:1")))
	for _, key := range []string{"r:1", "w:1", "a", ""} {
		assert.EqualError(t, a.MayDecide([]byte(key)), "NOPERM No permissions to access a key", key)
	}
	assert.EqualError(t, b.MayDecide([]byte("a:1")), "NOPERM User b has no permissions to run the 'rl.check' command")
	assert.NoError(t, a.MayInspect([]byte("r:1")))
	assert.Error(t, a.MayInspect([]byte("w:1")))
	assert.Error(t, b.MayInspect([]byte("a:1")))
	assert.Equal(t, [][]byte{[]byte("a:*"), []byte("r:*")}, a.KeyPatterns())
	assert.Equal(t, []bool{false, true}, []bool{a.SeesAllKeys(), b.SeesAllKeys()})
	assert.Equal(t, Refusals{Commands: 1, Keys: 4}, users.Refusals())

	key := []byte("a:1")
	assert.Zero(t, testing.AllocsPerRun(10, func() { _ = a.MayDecide(key) }))
}

func BenchmarkCheck(b *testing.B) {
	var many strings.Builder
	for i := range 999 {
		fmt.Fprintf(&many, "~team:payments:%03d:* ", i)
	}
	for name, rules := range map[string]string{
		"class":        "~team:*[a-z]",
		"last of 1000": many.String() + "~team:payments:login:*",
		"prefix":       "~team:*",
		"long prefix":  "~team:payments:*",
		"glob":         "~team:*:login:*",
		"last of ten":  "~a:* ~b:* ~c:* ~d:* ~e:* ~f:* ~g:* ~h:* ~i:* ~team:*",
	} {
		user, cmd := userWith(b, rules+" +@ratelimit"), Lookup("rl.sliding")
		args := bytes.Fields([]byte("RL.SLIDING team:payments:login:ada 5 1m"))
		keys := []engine.Key{engine.KeyOf(args[1])}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !user.ClearlyMay(cmd, args[1]) && user.Check(cmd, args, keys) != nil {
					b.Fatal("denied")
				}
			}
		})
	}
}
