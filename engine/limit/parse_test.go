package limit

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"500ms": 500 * time.Millisecond, "500MS": 500 * time.Millisecond, "1ms": time.Millisecond,
		"10s": 10 * time.Second, "10 s": 10 * time.Second, " 10s\r\n": 10 * time.Second, "10S": 10 * time.Second,
		"10": 10 * time.Second, "0.5": 500 * time.Millisecond, ".001": time.Millisecond, "3600s": time.Hour,
		"1.5m": 90 * time.Second, "1.500000000000000000000000m": 90 * time.Second,
		"1h30m": 90 * time.Minute, "1H30M": 90 * time.Minute, "1h 30m 1s": 90*time.Minute + time.Second,
		"1H": time.Hour, "1d": day, "400d": MaxWindow, "34560000000ms": MaxWindow,
		"1 minute": time.Minute, "2 Days": 2 * day, "15min": 15 * time.Minute,
	} {
		got, err := ParseDuration([]byte(text))
		require.NoError(t, err, "%q", text)
		assert.Equal(t, want, got, "%q", text)
	}
}

func TestParseDurationNamesTheFault(t *testing.T) {
	for want, texts := range map[error][]string{
		errDurationForm:      {"", " ", "s", "-1s", "+1s", "1x", "1e3", "1.s", "1..5s", "1h30", "30m1h", "1s1s", "1,5s", "1 0s"},
		errDurationRange:     {"0", "0s", "0ms", "401d", "400d1ms", "99999999999999999999999s", "9223372036854775807ms"},
		errDurationFraction:  {"0.5ms", "1.0001s", "0.00001m"},
		errDurationAmbiguous: {"1M", "3 M", "1M30s", "1.5M"},
	} {
		for _, text := range texts {
			_, err := ParseDuration([]byte(text))
			assert.ErrorIs(t, err, want, "%q", text)
		}
	}
}

func TestParse(t *testing.T) {
	var r Request
	require.NoError(t, r.Parse(Fixed, bytes.Fields([]byte("1000000000000000 1m peek Cost 007 ALIGNED"))))
	assert.Equal(t, Request{Limit: Limit{Algorithm: Fixed, Aligned: true, Max: MaxAmount, Window: time.Minute}, Cost: 7, Peek: true}, r)

	require.NoError(t, r.Parse(Sliding, [][]byte{[]byte(" 5 "), []byte("1s")}))
	assert.Equal(t, Request{Limit: Limit{Algorithm: Sliding, Max: 5, Window: time.Second}, Cost: 1}, r, "nothing is left of the last request")
}

func TestParseNamesTheArgument(t *testing.T) {
	for words, want := range map[string]string{
		"5":                       "a limit and a window are required",
		"-1 1s":                   "invalid limit '-1'",
		"1.5 1s":                  "invalid limit '1.5'",
		"1000000000000001 1s":     "invalid limit '1000000000000001'",
		"18446744073709551617 1s": "invalid limit '18446744073709551617'",
		"5 soon":                  "invalid window 'soon'",
		"5 1s COST":               "missing cost after 'COST'",
		"5 1s COST x":             "invalid cost 'x'",
		"5 1s COST 1 cost 2":      "option 'cost' is given twice",
		"5 1s ALIGNED":            "unknown option 'ALIGNED'",
	} {
		var r Request
		assert.ErrorContains(t, r.Parse(Sliding, bytes.Fields([]byte(words))), want)
	}
}

func TestValidate(t *testing.T) {
	for want, spoil := range map[string]func(*Request){
		"no valid algorithm":  func(r *Request) { r.Algorithm = 0 },
		"only a fixed window": func(r *Request) { r.Aligned = true },
		"invalid limit":       func(r *Request) { r.Max = -1 },
		"invalid cost":        func(r *Request) { r.Cost = MaxAmount + 1 },
		"invalid window 60ns": func(r *Request) { r.Window = 60 },
		"invalid window 0s":   func(r *Request) { r.Window = 0 },
	} {
		r := Request{Limit: Limit{Algorithm: Sliding, Max: 1, Window: time.Second}}
		require.NoError(t, r.Validate())
		spoil(&r)
		assert.ErrorContains(t, r.Validate(), want)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"5|1m", "5|1h30m|COST|2|PEEK", "0|1.5 s|aligned", "1|400d", "1|.001", "0|dAY"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var r Request
		words := bytes.Split(line, []byte("|"))
		if r.Parse(Fixed, words) != nil {
			return
		}
		require.NoError(t, r.Validate())
		slow, err := parseAnyDuration(words[1])
		if r.Calendar.Period != 0 {
			require.Error(t, err, "a word is a period or a duration, not both")
			return
		}
		if isLetter(bytes.TrimSpace(words[1])[0]) { // such as "minute"
			slow, err = parseAnyDuration(append([]byte("1"), bytes.TrimSpace(words[1])...))
		}
		require.NoError(t, err)
		require.Equal(t, slow, r.Window)
		if std, err := time.ParseDuration(string(words[1])); err == nil {
			require.InDelta(t, std, r.Window, float64(time.Microsecond))
		}
	})
}

func TestParseLimit(t *testing.T) {
	for line, want := range map[string]string{
		"sliding 5 60":                           "sliding 5 1m",
		" SLIDING\t5  1 Minute  LockOut 15 min ": "sliding 5 1m lockout 15m",
		"counter 5 1 h 30 m shadow":              "counter 5 90m shadow",
		"fixed 5 1 day":                          "fixed 5 1d",
		"fixed 5 DAY tz asia/tokyo":              "fixed 5 day tz Asia/Tokyo",
		"fixed 5 month day 15 lockout 1 day":     "fixed 5 month day 15 lockout 1d",
		"fixed 5 month lockout 1h day 15":        "fixed 5 month day 15 lockout 1h",
		"fixed 5 month lockout 1 day day 15":     "fixed 5 month day 15 lockout 1d",
		"bucket 50 1500ms burst 100":             "bucket 50 1500ms burst 100",
		"bucket 50 1s burst 0":                   "bucket 0 1s",
	} {
		l, err := ParseLimit(line)
		if assert.NoError(t, err, line) {
			assert.Equal(t, want, strings.Join(l.Words(), " "))
		}
	}
}

func FuzzOptions(f *testing.F) {
	for _, seed := range []string{
		"fixed|5|month|TZ|Asia/Tokyo|DAY|31|ID|x", "bucket|5|1s|BURST|0|SHADOW|PEEK", "sliding|1|1|LOCKOUT|1h|COST|0", "5|1s|job|COST|2",
		"COST|tokens|8k|COST|2|DELAY|1s|VERBOSE", "fixed|1_0|week|DAY|sun|AT|9:00|KEEP|1w|OF|usd",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var r Request
		words := bytes.Split(line, []byte("|"))
		if r.ParseNamed(words) == nil {
			require.NoError(t, r.Validate())
			var s Set
			var d Decision
			_, err := s.Decide(&r, time.Date(2027, time.March, 14, 0, 0, 0, 0, time.UTC).UnixMilli(), &d)
			require.NoError(t, err)
			require.Equal(t, r.Cost <= r.capacity(), d.Allowed)
		}
		if c := new(Call); c.ParseCheck(words) == nil {
			require.Zero(t, c.Limit)
			require.NoError(t, c.ValidateCall())
		}
		if c := new(Claim); len(words) >= 3 && c.Parse(words) == nil {
			require.NoError(t, c.Validate())
		}
	})
}

func FuzzParseLimit(f *testing.F) {
	for _, seed := range []string{
		"sliding 5 1 m lockout 15 min", "FIXED 9 month tz europe/paris day 1 shadow", "bucket 5 1.5s burst 7", "fixed 1 1h aligned",
		"0.5/s", "5 per 15 minutes lockout 1h", "100k/year month 4 day 6 at 09:30 keep 35d of tokens", "rate=10r/s", "1,000-H", "lease 5 2m", "1.5e6 daily",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		l, err := ParseLimit(line)
		if err != nil {
			return
		}
		require.NoError(t, l.ValidateLimit())
		again, err := ParseLimit(strings.Join(l.Words(), " "))
		require.NoError(t, err)
		if l.Calendar.Day == 1 {
			l.Calendar.Day = 0 // the default is not written
		}
		if l.Calendar.Month == 1 {
			l.Calendar.Month = 0
		}
		require.Equal(t, l, again)
	})
}

func FuzzCutPart(f *testing.F) {
	for _, seed := range []string{"a fixed 1 1s AND b bucket 1 1s burst 2", "AND fixed 1 1s ID AND and AND fixed 1 1s", "a fixed 1 1s AND"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		words := bytes.Fields(line)
		part, rest, found := CutPart(words)
		if !found {
			require.Equal(t, words, part)
			require.Empty(t, rest)
			return
		}
		and := words[len(part)]
		require.True(t, bytes.EqualFold(and, []byte("AND")))
		require.Equal(t, words, slices.Concat(part, [][]byte{and}, rest))
		require.Error(t, new(Request).ParseNamed(words[1:len(part)+1]), "an AND that is a value is no cut")
	})
}
