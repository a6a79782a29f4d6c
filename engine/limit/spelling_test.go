package limit

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimitsAsPeopleWriteThem(t *testing.T) {
	for want, lines := range map[string][]string{
		"sliding 100 1m": {
			"100/minute", "100 / Minute", "100/min", "100/m", "100/60s", "100/60", "100/1 minute", "100 per minute", "100 PER 1 MINUTE", "100r/m", "rate=100r/m",
			"100 requests per minute", "100 req/min", "100 a minute", "100 every 60 seconds", "100 in 1m", "100rpm", "100 RPM", "100-M", "100 1m",
			"100.0/minute", "0.1k/minute", "sliding 100/minute", "sliding 100 minute", "Sliding Window 100 per minute", "\u00a0100\u00a0per\u00a0minute\r\n",
		},
		"sliding 5 15m lockout 1h":         {"5 per 15 minutes lockout 1h", "5/15min lockout 1 hour", "5 attempts in 15 minutes lockout=1h"},
		"sliding 10 1s":                    {"10r/s", "10/second", "10/sec", "10 qps", "10-S"},
		"sliding 1000 1h":                  {"1k/hour", "1_000/hr", "1000-H", "1000 requests an hour", "1K hourly"},
		"sliding 1 2s":                     {"0.5/s", ".5/s", "0.500 per second"},
		"sliding 5 2s":                     {"2.5/s"},
		"sliding 1 100s":                   {"0.01/s"},
		"sliding 20 1d":                    {"sliding 20/day", "sliding 20 day", "20/1d", "20/d", "20 per 1 day", "20 per 24 hours", "20-D"},
		"counter 20 7d":                    {"counter 20 week", "counter 20 1w", "sliding window counter 20 per 1 week"},
		"fixed 20 day":                     {"20/day", "20 per day", "20 daily", "20 a DAY", "fixed-window 20/day"},
		"fixed 20 1m":                      {"fixed 20/minute", "fixed 20 minute"},
		"fixed 100000 month keep 35d":      {"100k/month keep 35d", "100k/mo keep 5 weeks", "100_000 monthly keep 35 days"},
		"fixed 5 year month 4 day 6":       {"5/year month 4 day 6", "5 yearly day 6 month April"},
		"fixed 5 week day 7 at 09:30":      {"5/week day sunday at 9:30", "5/week at 09:30 day SUN", "fixed 5 week day 7 at 09:30"},
		"sliding 200000 1m of tokens":      {"200k/minute of tokens", "200k per minute OF Tokens"},
		"fixed 500000000 month of usd":     {"500_000_000/month of usd"},
		"bucket 1 1s burst 5":              {"bucket 1/s burst 5", "token bucket 1r/s burst=5"},
		"bucket 1 2s burst 2500":           {"bucket 0.5/s burst 2.5k"},
		"bucket 5 1s of keep burst 5":      {"bucket 5/s of keep burst 5"},
		"lease 5 2m":                       {"lease 5 2m", "Lease 5 2 minutes"},
		"sliding 1000000000000000 400d":    {"1_000_000_000_000k/400d"},
		"fixed 5 day tz Asia/Tokyo shadow": {"5/day tz Asia/Tokyo shadow", "5 day shadow tz asia/tokyo"},
	} {
		for _, line := range append(lines, want) {
			l, err := ParseLimit(line)
			if assert.NoError(t, err, line) {
				assert.Equal(t, want, strings.Join(l.Words(), " "), line)
			}
		}
	}
}

func TestAMisspeltLimitIsToldWhatToWrite(t *testing.T) {
	suggestion := regexp.MustCompile(`try "(.*)"$`)
	for line, want := range map[string]string{
		"1.000/hour":               "write 1_000 or 1",
		"2.500 per hour":           "write 2_500",
		"1,000/hour":               "write 1_000",
		"1.000.000/day":            "write 1_000_000",
		"5m/month":                 "if you mean 5_000_000",
		"fixed 1.5M month":         "if you mean 1_500_000",
		"1e6/day":                  "if you mean 1_000_000",
		"9.99/month":               "count in a smaller unit",
		"$5/day":                   "count in a smaller unit",
		"2.50/hour of usd":         "count in a smaller unit",
		"sliding 0.5 1s":           "want a whole number",
		"1__0/s":                   "want a whole number",
		"-5/s":                     "want a whole number",
		"16.67/s":                  `round it, or write "1667 per 100s"`,
		"0.001/1d":                 "only in over 400d",
		"100/M":                    "a minute or a month",
		"100/fortnight":            "invalid window 'fortnight'",
		"100":                      "a limit and a window are required, as in 100 1m",
		"sliding 5 minutes":        "invalid window 'minutes'",
		"sliding 5/month":          "only a fixed window",
		"100 per 1 month":          `try "100 per month"`,
		"100 per 3 months":         "write days, such as 30d",
		"10r/s burst=20 nodelay":   `try "bucket 10r/s burst=20"`,
		"100/minute aligned":       `try "fixed 100/minute aligned"`,
		"10k tokens per minute":    `try "10k/minute of tokens"`,
		"minute=5":                 `try "5/minute"`,
		"200 per day, 50 per hour": "several limits in one string",
		"200/day;50/hour":          "several limits in one string",
		"5/month day monday":       "want a day of the month",
		"5/week day 8":             "want a day of the week",
		"5/month month 2":          "MONTH needs a window of year",
		"5/day at 24:00":           "from 00:00 to 23:59",
		"5/day at 9":               "from 00:00 to 23:59",
		"5/day of 7up":             "invalid unit '7up'",
		"fixed 5 1s keep 1d":       "keeps at most",
		"lease 5 2m shadow":        "a lease limit takes no options",
		strings.Repeat("1 ", 1000): "over 1024 bytes",
	} {
		_, err := ParseLimit(line)
		if !assert.ErrorContains(t, err, want, line) {
			continue
		}
		if try := suggestion.FindStringSubmatch(err.Error()); try != nil {
			_, err = ParseLimit(try[1])
			assert.NoError(t, err, line)
		}
	}
}

// The file has lines, and what the parser of the first release made of each.
func TestReleasedSpellingsMeanTheSame(t *testing.T) {
	table, err := os.ReadFile("testdata/released_limits.txt")
	require.NoError(t, err)
	require.NotEmpty(t, table)
	for row := range strings.Lines(string(table)) {
		line, want, _ := strings.Cut(strings.TrimSuffix(row, "\n"), " => ")
		l, err := ParseLimit(line)
		if assert.NoError(t, err, line) {
			assert.Equal(t, want, strings.Join(l.Words(), " "), line)
		}
	}
}

func fields(line string) [][]byte { return bytes.Fields([]byte(line)) }

func TestEveryOptionIsFoundByItsWordAlone(t *testing.T) {
	for i, o := range options {
		assert.Equal(t, option(1<<i), optionNamed([]byte(strings.ToLower(o.word))), o.word)
		assert.Zero(t, optionNamed([]byte(o.word+"S")), o.word)
		assert.Zero(t, optionNamed([]byte(o.word[:len(o.word)-1]+"\x00")), o.word)
	}
}

func TestADirectCallMayNameItsLimitsUnit(t *testing.T) {
	var r Request
	require.NoError(t, r.Parse(Bucket, fields("10k minute COST Tokens 2.5k OF tokens DELAY 2s")))
	assert.Equal(t, Request{Limit: Limit{Algorithm: Bucket, Max: 10_000, Window: time.Minute, Unit: "tokens"}, Cost: 2500, Delay: 2 * time.Second}, r)
	assert.ErrorContains(t, r.Parse(Bucket, fields("5 1s OF tokens COST usd 2")), "the cost is in 'usd'")
	assert.ErrorContains(t, r.Parse(Bucket, fields("5 1s COST usd 2")), "the cost is in 'usd'")
	assert.ErrorIs(t, r.Parse(Bucket, fields("5 1s DELAY 1s FORCE")), ErrForcedDelay)
}

func TestParseCheck(t *testing.T) {
	var c Call
	words := fields("COST Tokens 8k cost 2 VERBOSE COST id 0 DELAY 0 PEEK")
	require.NoError(t, c.ParseCheck(words))
	assert.Equal(t, []UnitCost{{"tokens", 8000}, {"id", 0}}, c.Costs)
	assert.Equal(t, Request{Cost: 2, Peek: true}, c.Request)
	assert.True(t, c.HasCost && c.Verbose)
	words = fields("COST tokens 8k COST usd 100 COST 2 DELAY 500ms")
	assert.Zero(t, testing.AllocsPerRun(10, func() { _ = c.ParseCheck(words) }))

	require.NoError(t, c.ParseFinish(fields("ID r1")))
	assert.Equal(t, []any{"r1", 0, false, false}, []any{c.ID, len(c.Costs), c.HasCost, c.Verbose}, "nothing is left of the last call")
	assert.ErrorContains(t, c.ParseFinish(fields("COST tokens 1")), "ID of the call to finish is required")
	assert.ErrorContains(t, c.ParseFinish(fields("ID r1 PEEK")), "unknown option 'PEEK'")

	var many string
	for i := range MaxCosts + 1 {
		many += " COST " + strings.Repeat("u", i+1) + " 1"
	}
	for line, want := range map[string]string{
		"COST tokens 1 COST TOKENS 2": "the cost in 'TOKENS' is given twice",
		"COST 1 COST 2":               "given twice",
		"COST tokens":                 "invalid cost 'tokens'",
		"COST tokens PEEK":            "invalid cost 'tokens'",
		"COST usd 1.50":               "count in a smaller unit",
		"COST a/b 1":                  "invalid unit 'a/b'",
		"OF tokens":                   "unknown option 'OF'",
		many:                          "at most 16 units",
	} {
		assert.ErrorContains(t, c.ParseCheck(fields(line)), want, line)
	}
}

func BenchmarkParseWords(b *testing.B) {
	for _, line := range []string{"100 60s", "100 15m", "100 3600", "100 60s COST 3", "100 1s BURST 100", "100 60s ID x"} {
		b.Run(line, func(b *testing.B) {
			var r Request
			for words := bytes.Fields([]byte(line)); b.Loop(); {
				_ = r.Parse(Bucket, words)
			}
		})
	}
}
