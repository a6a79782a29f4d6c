package limit

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"rlserver/internal/ascii"
)

// An option is a word that may follow a window, or a set of such words.
type option uint32

const (
	optCost option = 1 << iota
	optID
	optTTL
	optDelay
	optLockout
	optBurst
	optZone
	optDay
	optMonth
	optAt
	optKeep
	optUnit
	optPeek
	optForce
	optShadow
	optAligned
	optVerbose
	optHeaders

	// idInPlace is no word. Among the options that are allowed, it says not to copy the ID.
	idInPlace

	withValue       = optPeek - 1
	callOptions     = optCost | optID | optTTL | optDelay | optPeek | optForce
	calendarOptions = optZone | optDay | optMonth | optAt
)

// options has the word for each option, and what errors call its value.
var options = [...]struct{ word, value string }{
	{"COST", "cost"},
	{"ID", "token"},
	{"TTL", "ttl"},
	{"DELAY", "delay"},
	{"LOCKOUT", "lockout"},
	{"BURST", "burst"},
	{"TZ", "time zone"},
	{"DAY", "day"},
	{"MONTH", "month"},
	{"AT", "time of day"},
	{"KEEP", "keep"},
	{"OF", "unit"},
	{word: "PEEK"},
	{word: "FORCE"},
	{word: "SHADOW"},
	{word: "ALIGNED"},
	{word: "VERBOSE"},
	{word: "HEADERS"},
}

// optionByShape finds the only option that a word could be, by its length and its
// first letter. It holds places in options.
var optionByShape = func() (table [len("LOCKOUT") + 1][32]uint8) {
	for i, o := range options {
		table[len(o.word)][o.word[0]%32] = uint8(i)
	}
	return table
}()

// optionNamed returns zero for a word that is no option.
func optionNamed(word []byte) option {
	if len(word) == 0 || len(word) >= len(optionByShape) {
		return 0
	}
	i := optionByShape[len(word)][word[0]%32]
	name := options[i].word
	if len(name) != len(word) {
		return 0
	}
	for j, c := range word {
		if c&^('a'-'A') != name[j] {
			return 0
		}
	}
	return 1 << i
}

// String lists the options in a set.
func (o option) String() string {
	var names []string
	for i := range options {
		if o&(1<<i) != 0 {
			names = append(names, options[i].word)
		}
	}
	return strings.Join(names, ", ")
}

func (o option) valueName() string { return options[bits.TrailingZeros32(uint32(o))].value }

// parseOptions returns which options were given. Costs in units go to call. With no
// call, a cost may name only the unit of r's own limit.
func (r *Request) parseOptions(words [][]byte, allowed option, call *Call) (given option, err error) {
	var costUnit []byte
	for i := 0; i < len(words); i++ {
		o, name := optionNamed(words[i]), words[i]
		afterWindow := i == 0 && r.Window != 0
		if o == optCost && namesUnit(words[i+1:]) && allowed&optCost != 0 {
			if i++; call != nil {
				if err := call.addCost(words[i], words[i+1]); err != nil {
					return 0, err
				}
				i++
				continue
			}
			costUnit = words[i]
		}
		switch {
		case o&allowed == 0, o&(optDay|optMonth) != 0 && afterWindow && len(words) == 1: // as in "1 day"
			return 0, unknownOption(name, afterWindow)
		case o&given != 0:
			return 0, fmt.Errorf("option %s is given twice", ascii.Quote(name))
		case o&withValue == 0:
		case i+1 == len(words):
			return 0, fmt.Errorf("missing %s after %s", o.valueName(), ascii.Quote(name))
		default:
			i++
		}
		if err := r.setOption(o|allowed&idInPlace, words[i]); err != nil {
			return 0, invalid(o.valueName(), words[i], err)
		}
		given |= o
	}
	if costUnit != nil && !ascii.Is(costUnit, r.Unit) {
		return 0, fmt.Errorf("the cost is in %s, which the limit does not count: leave the unit out, or give the limit OF that unit", ascii.Quote(costUnit))
	}
	if given&optBurst != 0 && r.Burst == 0 {
		r.Max = 0 // a bucket that holds nothing, at any rate
	}
	if given&(optTTL|optForce) != 0 {
		err = r.ValidateCall()
	}
	if given&calendarOptions != 0 && err == nil {
		err = r.Calendar.validate()
	}
	if given&optKeep != 0 && err == nil {
		err = r.validateKeep()
	}
	return given, err
}

// namesUnit reports whether the words after COST start with a unit and then an amount.
func namesUnit(words [][]byte) bool {
	return len(words) >= 2 && len(words[0]) > 0 && isLetter(words[0][0]) && optionNamed(words[1]) == 0
}

var errUnknownOption = errors.New("unknown option")

func unknownOption(word []byte, afterWindow bool) error {
	switch _, notUnit := unitMs(word, 0, false); {
	case afterWindow && notUnit == nil:
		return fmt.Errorf("%w %s: write the window as one word, such as 10s", errUnknownOption, ascii.Quote(word))
	case afterWindow && parsePeriod(bytes.TrimRight(word, "sS")) != 0:
		return fmt.Errorf("%w %s: a calendar window has no number before it, as in FIXED 100 month; for a length of time write days, such as 30d", errUnknownOption, ascii.Quote(word))
	}
	return fmt.Errorf("%w %s", errUnknownOption, ascii.Quote(word))
}

func (r *Request) setOption(o option, value []byte) (err error) {
	switch o &^ idInPlace {
	case optCost:
		r.Cost, err = parseAmount(value)
	case optID:
		if r.ID = unsafe.String(unsafe.SliceData(value), len(value)); o&idInPlace == 0 {
			r.ID = strings.Clone(r.ID)
		}
		err = checkName(r.ID)
	case optTTL:
		r.TTL, err = ParseDuration(value)
	case optDelay:
		r.Delay, err = parseDelay(value)
	case optLockout:
		r.Lockout, err = ParseDuration(value)
	case optBurst:
		r.Burst, err = parseAmount(value)
	case optZone:
		r.Calendar.Zone, err = ParseZone(value)
	case optDay:
		r.Calendar.Day, err = parseDay(value, r.Calendar.Period)
	case optMonth:
		r.Calendar.Month, err = parseMonth(value)
	case optAt:
		r.Calendar.At, err = parseTimeOfDay(value)
	case optKeep:
		r.Keep, err = ParseDuration(value)
	case optUnit:
		r.Unit, err = ParseUnit(value)
	case optPeek:
		r.Peek = true
	case optForce:
		r.Force = true
	case optShadow:
		r.Shadow = true
	case optAligned:
		r.Aligned = true
	default: // optVerbose and optHeaders have no place in a Request
	}
	return err
}

// parseDelay also takes zero, for a caller whose patience has run out.
func parseDelay(word []byte) (time.Duration, error) {
	d, err := ParseDuration(word)
	if errors.Is(err, errDurationZero) {
		return 0, nil
	}
	return d, err
}

// Words returns the limit as commands spell it: its algorithm, limit and window,
// and then its options. ParseLimit reads them back as the same limit.
func (l *Limit) Words() []string {
	words := []string{l.Algorithm.String(), strconv.FormatInt(l.Max, 10), l.WindowWord()}
	add := func(given bool, option ...string) {
		if given {
			words = append(words, option...)
		}
	}
	add(l.Unit != "", "of", l.Unit)
	add(l.Aligned, "aligned")
	add(l.Calendar.Zone != 0, "tz", l.Calendar.Zone.String())
	add(l.Calendar.Month > 1, "month", strconv.Itoa(int(l.Calendar.Month)))
	add(l.Calendar.Day > 1, "day", strconv.Itoa(int(l.Calendar.Day)))
	if at := l.Calendar.At; at != 0 {
		add(true, "at", fmt.Sprintf("%02d:%02d", at/60, at%60))
	}
	add(l.Keep != 0, "keep", FormatDuration(l.Keep))
	add(l.Burst != 0, "burst", strconv.FormatInt(l.Burst, 10))
	add(l.Lockout != 0, "lockout", FormatDuration(l.Lockout))
	add(l.Shadow, "shadow")
	return words
}

// WindowWord returns the limit's window or period as commands spell it.
func (l *Limit) WindowWord() string {
	if l.Calendar.Period != 0 {
		return l.Calendar.Period.String()
	}
	return FormatDuration(l.Window)
}
