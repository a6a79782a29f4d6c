package limit

import (
	"bytes"
	"errors"
	"time"

	"rlserver/internal/ascii"
)

// This file reads the values of a calendar's options.

var (
	errWeekday   = errors.New("want a day of the week, from 1 (Monday) to 7 or a name such as monday")
	errMonth     = errors.New("want a month, from 1 to 12 or a name such as april")
	errTimeOfDay = errors.New("want a time of day from 00:00 to 23:59")
)

func parseDay(word []byte, period Period) (uint8, error) {
	if period == Week {
		return parseOrdinal(word, daysInWeek, errWeekday, func(n int) string { return time.Weekday(n % daysInWeek).String() })
	}
	return parseOrdinal(word, lastDay, errDay, func(int) string { return "" })
}

func parseMonth(word []byte) (uint8, error) {
	return parseOrdinal(word, int(time.December), errMonth, func(n int) string { return time.Month(n).String() })
}

// parseOrdinal reads a number from 1 to last, or three or more of the first letters of its name.
func parseOrdinal(word []byte, last int, otherwise error, name func(n int) string) (uint8, error) {
	word = bytes.TrimSpace(word)
	if n, digits := leadingNumber(word); digits == len(word) && 1 <= n && n <= int64(last) {
		return uint8(n), nil
	}
	for n := 1; n <= last && len(word) >= 3; n++ {
		if name := name(n); len(word) <= len(name) && ascii.Is(word, name[:len(word)]) {
			return uint8(n), nil
		}
	}
	return 0, otherwise
}

// parseTimeOfDay reads HH:MM or H:MM as minutes after midnight.
func parseTimeOfDay(word []byte) (uint16, error) {
	before, after, _ := bytes.Cut(bytes.TrimSpace(word), []byte(":"))
	hours, hourDigits := leadingNumber(before)
	minutes, minuteDigits := leadingNumber(after)
	if hourDigits != len(before) || hourDigits == 0 || hours > 23 || len(after) != 2 || minuteDigits != 2 || minutes > 59 {
		return 0, errTimeOfDay
	}
	return uint16(hours*60 + minutes), nil
}
