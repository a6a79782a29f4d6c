package rules

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

func parsePatterns(tb testing.TB, patterns ...string) *Rules {
	tb.Helper()
	text := []byte("[rules]\n")
	for _, p := range patterns {
		text = fmt.Appendf(text, "%q = '5/minute'\n", p)
	}
	rules, err := Parse(text)
	require.NoError(tb, err)
	return rules
}

func patternFor(rules *Rules, key string) string {
	if rule := rules.Match([]byte(key)); rule != nil {
		return rule.Pattern
	}
	return ""
}

// A sample is a pattern or a key whose parts are known, so that a model need not find them.
type sample struct {
	text, address string
	prefix        netip.Prefix
}

func (s sample) String() string { return s.text + s.address }

// bestOf tries every pattern on a key.
func bestOf(patterns []sample, key sample) (best string) {
	bestScore := []int{-1}
	for _, p := range patterns {
		if p.String() == key.String() && !strings.Contains(p.text, "*") {
			return p.String()
		}
		text, score := key.String(), []int{utf8.RuneCountInString(strings.ReplaceAll(p.text, "*", "")), -1}
		if p.address != "" {
			if !p.prefix.Contains(key.prefix.Addr()) || key.prefix.Bits() < p.prefix.Bits() {
				continue
			}
			text, score[1] = key.text, p.prefix.Bits()
			groups := strings.SplitAfter(p.prefix.Addr().StringExpanded()+":", ":")[:p.prefix.Bits()/16]
			if p.prefix.Addr().Is4() {
				groups = strings.SplitAfter(p.prefix.Addr().String()+".", ".")[:p.prefix.Bits()/8]
			}
			for _, group := range groups {
				score[0] += max(len(strings.TrimLeft(group, "0")), len("0."))
			}
		}
		// To path.Match, a star stops at a slash.
		if ok, _ := path.Match(p.text, strings.ReplaceAll(text, "/", "|")); ok && slices.Compare(score, bestScore) > 0 {
			best, bestScore = p.String(), score
		}
	}
	return best
}

func randomSample(rng *rand.Rand, isPattern bool) (s sample) {
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	for range rng.IntN(7) {
		// One letter sorts before "*", and two share their first byte.
		if s.text += pick("x", "x", "x", "!", "é", "è", "*"); isPattern && rng.IntN(4) == 0 {
			s.text += "*"
		}
	}
	if rng.IntN(2) == 0 {
		return s
	}
	s.text = s.text[:len(s.text)*rng.IntN(2)] + "="
	addr, bits := netip.MustParseAddr(pick("10", "200")+"."+pick("0", "1", "129")+".0."+pick("0", "7", "255")), 32
	if rng.IntN(2) == 0 {
		addr, bits = netip.MustParseAddr(pick("2001:db8", "2001:0", "fd00:1")+pick("::", ":1::", "::8000:0:0:1", "::1")), 128
	}
	if s.address = addr.String(); isPattern || rng.IntN(3) == 0 {
		bits = rng.IntN(bits + 1)
		s.address += fmt.Sprint("/", bits)
	}
	if s.prefix = netip.PrefixFrom(addr, bits).Masked(); bits < 16 && addr.Is6() {
		s.address = s.prefix.String()
	} else if addr.Is4() && rng.IntN(4) == 0 {
		s.address = fmt.Sprintf("::ffff:%s/%d", addr, 96+bits)
	}
	return s
}

func TestMatchAgreesWithTryingEveryPattern(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var patterns []sample
		var sources []string
		for size := 1 + rng.IntN(60); len(patterns) < size; {
			if p := randomSample(rng, true); p.String() != "" && !slices.Contains(sources, p.String()) {
				patterns, sources = append(patterns, p), append(sources, p.String())
			}
		}
		rules := parsePatterns(t, sources...)
		for i := range 200 {
			key := randomSample(rng, false)
			if i < len(patterns) {
				key = patterns[i]
			}
			if want, got := bestOf(patterns, key), patternFor(rules, key.String()); want != got {
				require.Equal(t, want, got, "%q in %q", key, sources)
			}
			var s search
			s.start(&rules.index, []byte(key.String()))
			for s.scanned = maxScanned - rng.IntN(20); s.at != nil; {
				s.step()
			}
			if rules.byRank(s.best) != rules.Match(s.key) {
				t.Fatalf("%q in %q has another rule once the scan gives up", key, sources)
			}
		}
	}
}

func TestARangeMatchesTheAddressesInIt(t *testing.T) {
	rules := parsePatterns(t, "api:ip:*", "api:ip:203.0.113.0/24", "api:ip:10.0.0.0/8", "api:ip:10.1.0.0/16", "api:ip:10.1.2.3", "api:ip:10.2.3.*",
		"api:ip:2001:db8::/32", "api:ip:2001:DB8:1::/48", "db:2001:db8::/32", "*:192.168.0.0/16", "*:2001:db9::/32", "any:0.0.0.0/0", "any:::/0", "any:*")
	for key, want := range map[string]string{
		"api:ip:203.0.113.9":           "api:ip:203.0.113.0/24",
		"api:ip:203.0.114.9":           "api:ip:*",
		"api:ip:::ffff:203.0.113.9":    "api:ip:203.0.113.0/24",
		"api:ip:10.1.9.9":              "api:ip:10.1.0.0/16",
		"api:ip:10.1.2.3":              "api:ip:10.1.2.3",
		"api:ip:10.2.3.4":              "api:ip:10.2.3.*",
		"api:ip:10.1.0.0/15":           "api:ip:10.0.0.0/8",
		"api:ip:10.0.0.0/7":            "api:ip:*",
		"api:ip:10.0.0.1:export":       "api:ip:*",
		"api:ip:010.0.0.1":             "api:ip:*",
		"api:ip:2001:db8::/64":         "api:ip:2001:db8::/32",
		"api:ip:2001:0db8:1:2::9%eth0": "api:ip:2001:DB8:1::/48",
		"db:2001:db8:1:2:3:4:5:6":      "db:2001:db8::/32",
		"login:192.168.1.1":            "*:192.168.0.0/16",
		"login:1192.168.1.1":           "",
		"cafe:2001:db9::1":             "*:2001:db9::/32",
		"login:2a00:1:2001:db9::1":     "",
		"any:1.2.3.4":                  "any:0.0.0.0/0",
		"any:::1":                      "any:::/0",
		"any:unknown":                  "any:*",
	} {
		assert.Equal(t, want, patternFor(rules, key), key)
	}
}

func FuzzParseRange(f *testing.F) {
	for _, seed := range []string{
		"1.2.3.4", "10.0.0.1/8", "::", "::/0", "1::", "1:2:3:4:5:6:7::", "::2:3:4:5:6:7:8", "1:2:3:4:5:6:7:8/127", "::ffff:1.2.3.4/120", "1:2:3:4:5:6:1.2.3.4",
		"1::2::3", ":1", "1:", ":::", "12345::", "1.2.3.256", "1.2.3.4/033", "1:2:3:4::5:6:7:8", "fe80::1%eth0", "::1.2.3", "1:2:3:4:5:6:7:8::",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := parseRange([]byte(text))
		if strings.Contains(text, "%") && (strings.Contains(text, "/") || len(text) > longestAddress) {
			return // netip has no zones in ranges
		}
		want, err := netip.ParsePrefix(text)
		if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
			want, err = netip.PrefixFrom(addr, addr.BitLen()), nil
		}
		if want.Addr().Is4In6() {
			want = netip.PrefixFrom(want.Addr().Unmap(), want.Bits()-96)
		}
		require.Equal(t, err == nil && want.IsValid(), ok)
		if ok {
			require.Equal(t, []any{want.Bits(), want.Addr().Is6()}, []any{int(got.bits), got.ipv6})
			require.Equal(t, (fmt.Sprintf("%x", want.Masked().Addr().AsSlice()) + strings.Repeat("0", 24))[:32], fmt.Sprintf("%016x%016x", got.start.high, got.start.low))
		}
	})
}

// With backtracking, none of these would ever end.
func TestManyStarsDoNotMultiplyTheWork(t *testing.T) {
	patterns := []string{strings.Repeat("a*", 2000) + "b", strings.Repeat("*a", 1000) + "*b*", strings.Repeat("*", 4000) + "c"}
	for i := range 1 << 10 {
		patterns = append(patterns, strings.NewReplacer("0", "*a", "1", "*aa").Replace(fmt.Sprintf("%020b*d", i)))
	}
	rules, key := parsePatterns(t, patterns...), strings.Repeat("a", 4000)
	assert.Empty(t, patternFor(rules, key))
	assert.Equal(t, patterns[0], patternFor(rules, key+"b"))
	assert.Equal(t, patterns[len(patterns)-1], patternFor(rules, key+"d"))
}

// mixedRules returns n rules of every kind, and a key for each.
func mixedRules(tb testing.TB, n int) (*Rules, [][]byte) {
	tb.Helper()
	patterns, keys := make([]string, n), make([][]byte, n)
	for i := range n {
		a, b := i/256, i%256
		kind := [][2]string{
			{fmt.Sprintf("key:%d", i), fmt.Sprintf("key:%d", i)},
			{fmt.Sprintf("tenant:%d:*", i), fmt.Sprintf("tenant:%d:ada", i)},
			{fmt.Sprintf("api:%d:*:export", i), fmt.Sprintf("api:%d:ada:export", i)},
			{fmt.Sprintf("api:*:route%d", i), fmt.Sprintf("api:ada:route%d", i)},
			{fmt.Sprintf("org:*:team%d:*", i), fmt.Sprintf("org:acme:team%d:ada", i)},
			{fmt.Sprintf("ip:%d.%d.%d.0/24", 10+a/256, a%256, b), fmt.Sprintf("ip:%d.%d.%d.77", 10+a/256, a%256, b)},
			{fmt.Sprintf("ip:2001:%x:%x::/48", a, b), fmt.Sprintf("ip:2001:%x:%x:1::/64", a, b)},
		}[i%7]
		patterns[i], keys[i] = kind[0], []byte(kind[1])
	}
	return parsePatterns(tb, patterns...), keys
}

func TestMatchingAllocatesNothing(t *testing.T) {
	rules, keys := mixedRules(t, 70)
	starred := parsePatterns(t, "*:10.0.0.0/8")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		for _, key := range keys {
			if rules.Match(key) == nil || rules.Match(key[:4]) != nil || rules.Plan(key) != nil {
				t.Errorf("%s has the wrong rule", key)
			}
			starred.Match(key)
		}
	}))
}

func TestABatchMatchesAsMatchDoes(t *testing.T) {
	rules, keys := mixedRules(t, 500)
	other, _ := mixedRules(t, 7)
	keys = append(keys, nil, []byte("no such rule"))
	random := rand.New(rand.NewPCG(1, 2))
	var batch Batch
	for range 500 {
		random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		batch.Reset(rules)
		for _, key := range keys[:random.IntN(2*MatchAtOnce)] {
			batch.Add(key)
		}
		batch.Run()
		for _, key := range keys[random.IntN(3) : 3*MatchAtOnce] {
			require.Same(t, rules.Match(key), batch.Match(rules, key), "%q", key)
			require.Same(t, other.Match(key), batch.Match(other, key), "after a reload: %q", key)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	tx, verdict := new(engine.Tx), new(limit.Decision)
	for _, n := range []int{7, 100_000} {
		rules, inOrder := mixedRules(b, n)
		var keys [][]byte // side by side, as they are in a connection's buffer
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
			keys = append(keys, slices.Clone(inOrder[i]))
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if i == n {
					i = 0
				}
				rules.Match(keys[i]).Count(tx, verdict)
			}
		})
		b.Run(fmt.Sprint(n, " in batches"), func(b *testing.B) {
			var batch Batch
			for i := 0; b.Loop(); i++ {
				if i == n {
					i = 0
				}
				if i%MatchAtOnce == 0 {
					batch.Reset(rules)
					for _, key := range keys[i:min(i+MatchAtOnce, n)] {
						batch.Add(key)
					}
					batch.Run()
				}
				batch.Match(rules, keys[i]).Count(tx, verdict)
			}
		})
	}
}

// nestedStars returns n rules with two texts between stars, and a long key that has
// the first text of each and the second of none.
func nestedStars(tb testing.TB, n int) (*Rules, string) {
	tb.Helper()
	var patterns []string
	var key strings.Builder
	for i := range n {
		patterns = append(patterns, fmt.Sprintf("*<%d>*%c%d!*", i%700, 'a'+i%3, i))
	}
	for i := range 700 {
		fmt.Fprintf(&key, "<%d>", i)
	}
	return parsePatterns(tb, patterns...), key.String()
}

func TestALongKeyIsNotScannedForEveryStar(t *testing.T) {
	rules, key := nestedStars(t, 3000)
	for tail, want := range map[string]string{"": "", "c2000!": "*<600>*c2000!*", "a0!b1999!": "*<599>*b1999!*", "b2000!": ""} {
		assert.Equal(t, want, patternFor(rules, key+tail))
		assert.Empty(t, patternFor(rules, tail+key), "the texts are out of order")
	}
	var s search
	for s.start(&rules.index, []byte(key)); s.at != nil; {
		s.step()
	}
	assert.Less(t, s.scanned, 2*maxScanned)
}

func BenchmarkMatchNestedStars(b *testing.B) {
	for _, n := range []int{300, 3000, 30_000} {
		rules, key := nestedStars(b, n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				patternFor(rules, key)
			}
		})
	}
}
