package limit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"rlserver/internal/ascii"
)

var (
	errDurationForm      = errors.New("want a duration such as 500ms, 10s, 1.5m, 1h30m or 1d")
	errDurationRange     = errors.New("want a duration from 1ms to 400d")
	errDurationZero      = fmt.Errorf("%w", errDurationRange)
	errDurationFraction  = errors.New("want a whole number of milliseconds, from 1ms to 400d")
	errDurationAmbiguous = errors.New("a capital M could be a minute or a month: write 1m for a minute, or 30d for thirty days")
)

// oneLetterUnits is how many of the units, from the first, have one letter.
const oneLetterUnits = 4

var units = [...]struct {
	name string
	ms   int64
}{
	{"s", 1e3},
	{"m", 60e3},
	{"h", 3600e3},
	{"d", 86400e3},
	{"ms", 1},
	{"sec", 1e3},
	{"secs", 1e3},
	{"second", 1e3},
	{"seconds", 1e3},
	{"min", 60e3},
	{"mins", 60e3},
	{"minute", 60e3},
	{"minutes", 60e3},
	{"hr", 3600e3},
	{"hrs", 3600e3},
	{"hour", 3600e3},
	{"hours", 3600e3},
	{"day", 86400e3},
	{"days", 86400e3},
	{"millisecond", 1},
	{"milliseconds", 1},
	{"w", 604800e3},
	{"wk", 604800e3},
	{"week", 604800e3},
	{"weeks", 604800e3},
}

// msByLetter has the length of the units that have one letter, and zero for other bytes.
var msByLetter = func() (table [256]int32) {
	for _, u := range units[:oneLetterUnits] {
		table[u.name[0]] = int32(u.ms)
	}
	return table
}()

// ParseDuration reads a duration such as 500ms, 10 s, 1.5m, 1h30m or 1w. A bare
// number is seconds. The result is whole milliseconds, from one to MaxWindow.
//
// time.ParseDuration has no days, spaces or capitals, and goes through floats.
func ParseDuration(word []byte) (time.Duration, error) {
	// Nearly every call has a form such as 60s, 3600 or 500ms.
	n, digits := leadingNumber(word)
	var ms int64
	switch unit := word[digits:]; {
	case n > MaxWindow.Milliseconds():
	case len(unit) == 0:
		ms = n * time.Second.Milliseconds()
	case len(unit) == 1:
		ms = n * int64(msByLetter[unit[0]])
	case string(unit) == "ms":
		ms = n
	}
	if 0 < ms && ms <= MaxWindow.Milliseconds() {
		return time.Duration(ms) * time.Millisecond, nil
	}
	return parseAnyDuration(word)
}

// FormatDuration writes whole milliseconds in the largest unit that fits them exactly.
func FormatDuration(d time.Duration) string {
	ms := d.Milliseconds()
	for _, u := range slices.Backward(units[:oneLetterUnits]) {
		if ms%u.ms == 0 {
			return strconv.FormatInt(ms/u.ms, 10) + u.name
		}
	}
	return strconv.FormatInt(ms, 10) + "ms"
}

func parseAnyDuration(word []byte) (time.Duration, error) {
	var total, lastUnit int64
	for rest := bytes.TrimSpace(word); len(rest) > 0 || lastUnit == 0; {
		number, afterNumber, ok := cutDecimal(rest)
		if !ok {
			return 0, errDurationForm
		}
		var name []byte
		name, rest = cutUnitName(afterNumber)
		unit, err := unitMs(name, lastUnit, len(rest) == 0)
		if err != nil {
			return 0, err
		}
		ms, err := number.times(unit)
		if err != nil {
			return 0, err
		}
		total, lastUnit = total+ms, unit
	}
	if total == 0 {
		return 0, errDurationZero
	}
	d := time.Duration(total) * time.Millisecond
	return d, checkWindow(d)
}

func checkWindow(d time.Duration) error {
	switch {
	case d%time.Millisecond != 0:
		return errDurationFraction
	case d <= 0 || d > MaxWindow:
		return errDurationRange
	}
	return nil
}

// unitMs returns the length of the named unit. Units must get smaller from one
// part to the next: last is that of the part before, or 0.
func unitMs(name []byte, last int64, atEnd bool) (int64, error) {
	if len(name) == 0 && last == 0 && atEnd {
		return time.Second.Milliseconds(), nil
	}
	if string(name) == "M" && last == 0 {
		return 0, errDurationAmbiguous
	}
	for i := range units {
		if u := &units[i]; ascii.Is(name, u.name) && (last == 0 || u.ms < last) {
			return u.ms, nil
		}
	}
	return 0, errDurationForm
}

// cutUnitName returns the letters that b starts with, ignoring spaces around them.
func cutUnitName(b []byte) (name, rest []byte) {
	b = skipSpaces(b)
	i := 0
	for i < len(b) && isLetter(b[i]) {
		i++
	}
	return b[:i], skipSpaces(b[i:])
}

func skipSpaces(b []byte) []byte {
	for len(b) > 0 && b[0] == ' ' {
		b = b[1:]
	}
	return b
}

// A decimal is a number as written, split at its point.
type decimal struct {
	whole    int64
	fraction []byte
}

func cutDecimal(b []byte) (d decimal, rest []byte, ok bool) {
	whole, digits := leadingNumber(b)
	if rest = b[digits:]; len(rest) == 0 || rest[0] != '.' {
		return decimal{whole: whole}, rest, digits > 0
	}
	_, digits = leadingNumber(rest[1:])
	return decimal{whole, rest[1 : 1+digits]}, rest[1+digits:], digits > 0
}

// times returns d units in milliseconds, exactly or not at all.
func (d decimal) times(unit int64) (int64, error) {
	// Long multiplication from the last digit: every digit of the product
	// that falls behind the point has to be zero.
	var carry int64
	for _, digit := range slices.Backward(d.fraction) {
		carry += int64(digit-'0') * unit
		if carry%10 != 0 {
			return 0, errDurationFraction
		}
		carry /= 10
	}
	longest := MaxWindow.Milliseconds()
	if d.whole > longest/unit {
		return 0, errDurationRange
	}
	return d.whole*unit + carry, nil
}
