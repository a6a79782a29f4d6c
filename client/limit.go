package client

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"rlserver/engine/limit"
)

// A Window is the span of time that a limit covers: a time.Duration, or text
// such as "500ms", "10 s", "1h30m" or "1d". It must be whole milliseconds, from
// one to 400 days. For [Fixed], it may also be [Day], [Week], [Month] or [Year].
type Window interface{ time.Duration | string }

// The windows of the calendar, for [Fixed]. By default they end at midnight UTC,
// and start on Monday, on the first of the month, and in January.
const (
	Day   = "day"
	Week  = "week"
	Month = "month"
	Year  = "year"
)

// A Limit says how much may be spent in how long, and how that is counted. It is
// spelt as in a rules file, such as "100/minute", "5 per 15 minutes lockout 1h" or
// "bucket 50/s burst 100", or built by [Sliding], [Fixed], [Counter] or [Bucket].
// [Client.Limiter] checks it.
type Limit string

// Unlimited is the limit that lifts all of a key's limits, for [Limiter.Override].
const Unlimited Limit = "unlimited"

// Sliding allows n in any span of the window. It is exact, and keeps a log
// that grows with n.
func Sliding[W Window](n int64, window W) Limit { return newLimit(limit.Sliding, n, window) }

// Fixed allows n in a window that opens at the first admitted call. Up to twice
// n can pass around the end of one.
func Fixed[W Window](n int64, window W) Limit { return newLimit(limit.Fixed, n, window) }

// Counter estimates [Sliding] from two counts, whatever the size of n.
func Counter[W Window](n int64, window W) Limit { return newLimit(limit.Counter, n, window) }

// Bucket holds n tokens, and refills n in each window at an even pace.
func Bucket[W Window](n int64, window W) Limit { return newLimit(limit.Bucket, n, window) }

func newLimit[W Window](algorithm limit.Algorithm, n int64, window W) Limit {
	return Limit(algorithm.String()).with(strconv.FormatInt(n, 10), durationWord(fmt.Sprint(window)))
}

// Aligned returns a [Fixed] limit whose windows open at multiples of their
// length since the Unix epoch: on the minute, for a window of a minute.
func (l Limit) Aligned() Limit { return l.with("aligned") }

// Burst returns a [Bucket] limit that holds n tokens, and refills as before.
func (l Limit) Burst(n int64) Limit { return l.with("burst", strconv.FormatInt(n, 10)) }

// In returns a limit whose calendar is that of an IANA time zone, such as "Europe/Paris".
func (l Limit) In(zone string) Limit { return l.with("tz", zone) }

// BillingDay returns a limit whose [Month] or [Year] starts on a day from 1 to 31.
// In a month that is too short, the last day stands in.
func (l Limit) BillingDay(day int) Limit { return l.with("day", strconv.Itoa(day)) }

// BillingMonth returns a limit whose [Year] starts in a month other than January.
func (l Limit) BillingMonth(month time.Month) Limit { return l.with("month", strconv.Itoa(int(month))) }

// Weekday returns a limit whose [Week] starts on a day other than Monday.
func (l Limit) Weekday(day time.Weekday) Limit { return l.with("day", day.String()) }

// At returns a limit whose calendar windows start at a time of day other than midnight.
func (l Limit) At(hour, minute int) Limit {
	return l.with("at", fmt.Sprintf("%02d:%02d", hour, minute))
}

// Of returns a limit that counts a unit, such as "tokens", apart from the key's other counts.
func (l Limit) Of(unit string) Limit { return l.with("of", unit) }

// Keep returns a [Fixed] limit whose total for each window stays in [Limiter.Usage]
// for d after the window has ended.
func (l Limit) Keep(d time.Duration) Limit { return l.with("keep", d.String()) }

// Lockout returns a limit that stays shut for d after it refuses a key. Refusals
// in that time do not extend it.
func (l Limit) Lockout(d time.Duration) Limit { return l.with("lockout", d.String()) }

// Shadow returns a limit on trial: it keeps a separate count, and admits what it
// would refuse. The server's metrics, and [Verdict.Parts], show what that was.
func (l Limit) Shadow() Limit { return l.with("shadow") }

// with appends words. One that is empty or has a space in it is quoted, so that the
// parser refuses it and does not read it as further options.
func (l Limit) with(words ...string) Limit {
	for _, word := range words {
		if word = strings.TrimSpace(word); word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
			word = strconv.Quote(word)
		}
		l += " " + Limit(word)
	}
	return l
}

// durationWord returns a duration such as "10 s" as one word, and other text as it is.
func durationWord(text string) string {
	if d, err := limit.ParseDuration([]byte(text)); err == nil && strings.ContainsFunc(text, unicode.IsSpace) {
		return limit.FormatDuration(d)
	}
	return text
}

// String returns the limit's text, such as "bucket 50 1s burst 100".
func (l Limit) String() string { return string(l) }

func (l Limit) isUnlimited() bool {
	return strings.EqualFold(strings.TrimSpace(string(l)), string(Unlimited))
}

func (l Limit) parse() (limit.Limit, error) {
	if l == "" {
		return limit.Limit{}, errors.New(`no limit given: write one such as "100/minute"`)
	}
	parsed, err := limit.ParseLimit(string(l))
	if err != nil {
		return parsed, fmt.Errorf("limit %.100q: %w", l, err)
	}
	return parsed, nil
}
