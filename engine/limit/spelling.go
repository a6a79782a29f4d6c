package limit

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"rlserver/internal/ascii"
)

// This file reads a limit that is one string. It turns the spellings of other
// limiters into the words of a command, and leaves the rest to the commands' parser.

// maxLineBytes is far more than any limit needs, with single spaces.
const maxLineBytes = 1024

const (
	amountPattern = `(?i)^(?:rate ?= ?)?([$€£¥+-]?[\d.][\d_.,']*(?:k|m|b|e\+?\d+)??) ?`
	nounPattern   = `(?:r|reqs?|requests?|calls?|hits?|times?|attempts?|tries)`
	perPattern    = `(?: ?/ ?| (?:per|every|each|in|an?) )`
)

var (
	// algorithmPhrase is an algorithm's name as others say it, such as "token bucket".
	algorithmPhrase = regexp.MustCompile(`(?i)^(?:token[ _-](bucket)|(?:sliding[ _-]window[ _-])(counter)|(sliding|fixed)[ _-]window) `)
	// perRate is 100/minute, 5 per 15 minutes, 10r/s or 100 requests an hour.
	perRate = regexp.MustCompile(amountPattern + nounPattern + `??` + perPattern + `(.+)$`)
	// letterRate is 100rps, 60 rpm, or 1000-H as ulule/limiter has it, where M is a minute.
	letterRate = regexp.MustCompile(amountPattern + `(?:rp|qp|-)([smhd])( .*)?$`)
	// unitRate is a mistake: 10k tokens per minute.
	unitRate = regexp.MustCompile(amountPattern + ` ([a-z][\w.-]*)` + perPattern + `(.+)$`)
	// periodFirst is a mistake: minute=5, as Kong has it.
	periodFirst = regexp.MustCompile(`(?i)^(second|minute|hour|day|week|month|year) ?[=: ] ?(\d+)$`)
	// severalLimits is a mistake: "200 per day, 50 per hour", as Flask-Limiter has it.
	severalLimits = regexp.MustCompile(`(?i)[a-z] ?(?:[,;|]| and ) ?(?:\d|sliding |fixed |counter |bucket |lease )`)
)

// periodAliases are other words for a window of one unit.
var periodAliases = map[string]string{
	"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year", "annually": "year",
	"mo": "month", "yr": "year",
}

// ParseLimit reads a limit that is written as one string. That is the words of a
// command, such as "sliding 5 1m lockout 15m" or "lease 5 2m", in which a duration may
// have a space before its unit, and a rate may be spelt as other limiters spell it:
// "100/minute", "5 per 15 minutes", "10r/s", "0.5/s". With no algorithm it is
// sliding, or fixed for a day, week, month or year of the calendar.
func ParseLimit(line string) (Limit, error) {
	line = strings.Join(strings.Fields(line), " ")
	switch {
	case line == "":
		return Limit{}, errors.New(`the limit is empty: want one such as "sliding 5 1m" or "100/minute"`)
	case len(line) > maxLineBytes:
		return Limit{}, fmt.Errorf("the limit is over %d bytes long", maxLineBytes)
	}
	l, err := parseLine(line)
	if err != nil {
		return Limit{}, explainLine(line, err)
	}
	return l, nil
}

func parseLine(line string) (Limit, error) {
	algorithm, rest, err := cutAlgorithm(line)
	if err != nil {
		return Limit{}, err
	}
	words, isRate := splitLine(rest)
	if algorithm == 0 {
		if algorithm = Sliding; len(words) > 1 && parsePeriod(words[1]) != 0 {
			algorithm = Fixed
		}
	}
	if isRate {
		return parseRate(algorithm, words)
	}
	var r Request
	err = r.parseListingOptions(algorithm, words, 0)
	return r.Limit, err
}

// cutAlgorithm returns zero for a line that starts with a number.
func cutAlgorithm(line string) (algorithm Algorithm, rest string, err error) {
	line = algorithmPhrase.ReplaceAllString(line, "$1$2$3 ")
	first, rest, _ := strings.Cut(line, " ")
	switch {
	case !isLetter(line[0]), perRate.MatchString(line):
		return 0, line, nil
	case ascii.Is([]byte(first), Lease.String()):
		return Lease, rest, nil
	}
	if algorithm, err = ParseAlgorithm([]byte(first)); err != nil {
		err = fmt.Errorf(`%w, or LEASE, or a rate such as "100/minute"`, err)
	}
	return algorithm, rest, err
}

// splitLine returns the words "limit window [option ...]" for what follows the
// algorithm, and whether the first two were spelt as a rate.
func splitLine(line string) (words [][]byte, isRate bool) {
	if parts := perRate.FindStringSubmatch(line); parts != nil {
		line, isRate = parts[1]+" "+parts[2], true
	} else if parts := letterRate.FindStringSubmatch(line); parts != nil {
		line, isRate = parts[1]+" "+strings.ToLower(parts[2])+parts[3], true
	}
	for word := range bytes.FieldsFuncSeq([]byte(line), func(c rune) bool { return c == ' ' || c == '=' }) { // as in burst=20
		if last := len(words) - 1; last > 0 && continuesDuration(words[last-1], words[last], word, last == 1) {
			words[last] = slices.Concat(words[last], []byte(" "), word)
		} else {
			words = append(words, word)
		}
	}
	if len(words) < 2 {
		return words, false
	}
	if alias, ok := periodAliases[strings.ToLower(string(words[1]))]; ok {
		words[1] = []byte(alias)
	} else if isRate && isUnitName(words[1]) && parsePeriod(words[1]) == 0 {
		words[1] = slices.Concat([]byte("1"), words[1])
	}
	return words, isRate
}

// continuesDuration reports whether next is more of the duration in word, which
// follows before.
func continuesDuration(before, word, next []byte, isWindow bool) bool {
	if !isWindow && optionNamed(before)&(optLockout|optKeep) == 0 || isLetter(word[0]) {
		return false
	}
	// A unit follows only a number. After "1h", "day" is the option of that name.
	return isDigit(next[0]) || isDigit(word[len(word)-1]) && isUnitName(next)
}

func isUnitName(word []byte) bool {
	_, err := unitMs(word, 0, false)
	return !errors.Is(err, errDurationForm)
}

// parseRate reads words whose limit may be a fraction. 2.5/s is 5 in 2 seconds.
func parseRate(algorithm Algorithm, words [][]byte) (Limit, error) {
	amount, windows := words[0], int64(1)
	const mostDecimals = 9
	if n, err := parseNumber(amount); err == nil && 0 < n.decimals && n.decimals <= mostDecimals {
		rate, _ := new(big.Rat).SetString(fmt.Sprintf("%de-%d", n.value, n.decimals))
		words[0], windows = []byte(rate.Num().String()), rate.Denom().Int64()
	}
	var r Request
	if err := r.parseListingOptions(algorithm, words, 0); err != nil || windows == 1 {
		return r.Limit, err
	}
	switch {
	case r.Calendar.Period != 0, r.Unit != "", algorithm == Lease:
		return Limit{}, invalid("limit", amount, errNotWhole)
	case windows > int64(MaxWindow/r.Window):
		return Limit{}, invalid("limit", amount, fmt.Errorf("it comes to a whole number only in over %s", FormatDuration(MaxWindow)))
	}
	// The limit can all be spent at once, so a long fraction allows a burst that nobody meant.
	const small = 10
	if r.Window *= time.Duration(windows); windows > small && r.Max > small && r.Burst == 0 {
		return Limit{}, invalid("limit", amount, fmt.Errorf(`round it, or write "%d per %s" if that many may come at once`, r.Max, FormatDuration(r.Window)))
	}
	return r.Limit, nil
}

// explainLine adds a spelling that works to the error for a line, if it can guess one.
func explainLine(line string, err error) error {
	if severalLimits.MatchString(line) {
		return errors.New(`that is several limits in one string: give each its own, as in ["200/day", "50/hour"]`)
	}
	plain := strings.ReplaceAll(line, " nodelay", "") // nginx's word for what every limit here does
	guesses := []string{
		plain, "bucket " + plain, "fixed " + plain,
		unitRate.ReplaceAllString(line, "$1/$3 of $2"), periodFirst.ReplaceAllString(line, "$2/$1"),
		strings.Replace(line, " 1 month", " month", 1), strings.Replace(line, " 1 year", " year", 1),
	}
	for _, guess := range guesses {
		if _, wrong := parseLine(guess); wrong == nil {
			return fmt.Errorf("%w; try %q", err, guess)
		}
	}
	return err
}
