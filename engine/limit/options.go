package limit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"rlserver/internal/ascii"
)

// An option is a word that may follow a window, or a set of such words.
type option uint16

const (
	optCost option = 1 << iota
	optID
	optTTL
	optLockout
	optBurst
	optZone
	optDay
	optPeek
	optForce
	optShadow
	optAligned

	withValue   = optPeek - 1
	callOptions = optCost | optID | optTTL | optPeek | optForce
)

var optionNames = [...]string{"COST", "ID", "TTL", "LOCKOUT", "BURST", "TZ", "DAY", "PEEK", "FORCE", "SHADOW", "ALIGNED"}

// String lists the options in a set.
func (o option) String() string {
	var names []string
	for i, name := range optionNames {
		if o&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// optionNamed returns zero for a word that is no option.
func optionNamed(word []byte) option {
	for i, name := range optionNames {
		if ascii.Is(word, name) {
			return 1 << i
		}
	}
	return 0
}

func (r *Request) parseOptions(words [][]byte, allowed option) error {
	var given option
	for i := 0; i < len(words); i++ {
		o, name := optionNamed(words[i]), words[i]
		afterWindow := i == 0 && r.Window != 0
		switch {
		case o&allowed == 0, o == optDay && afterWindow && len(words) == 1: // as in "1 day"
			return unknownOption(name, afterWindow)
		case o&given != 0:
			return fmt.Errorf("option %s is given twice", ascii.Quote(name))
		case o&withValue == 0:
		case i+1 == len(words):
			return fmt.Errorf("missing %s after %s", valueNames[o], ascii.Quote(name))
		default:
			i++
		}
		if err := r.setOption(o, words[i]); err != nil {
			return invalid(valueNames[o], words[i], err)
		}
		given |= o
	}
	if given&optBurst != 0 && r.Burst == 0 {
		r.Max = 0 // a bucket that holds nothing, at any rate
	}
	if given&(optTTL|optForce) != 0 {
		if err := r.ValidateCall(); err != nil {
			return err
		}
	}
	if given&(optZone|optDay) != 0 {
		return r.Calendar.validate()
	}
	return nil
}

var valueNames = map[option]string{
	optCost: "cost", optID: "token", optTTL: "ttl", optLockout: "lockout", optBurst: "burst", optZone: "time zone", optDay: "day",
}

var errUnknownOption = errors.New("unknown option")

func unknownOption(word []byte, afterWindow bool) error {
	switch _, notUnit := unitMs(word, 0, false); {
	case afterWindow && notUnit == nil:
		return fmt.Errorf("%w %s: write the window as one word, such as 10s", errUnknownOption, ascii.Quote(word))
	case afterWindow && parsePeriod(word) != 0:
		return fmt.Errorf("%w %s: a calendar window has no number before it, as in FIXED 100 month", errUnknownOption, ascii.Quote(word))
	}
	return fmt.Errorf("%w %s", errUnknownOption, ascii.Quote(word))
}

func (r *Request) setOption(o option, value []byte) (err error) {
	switch o {
	case optCost:
		r.Cost, err = parseAmount(value)
	case optID:
		r.ID = string(value)
		err = checkName(r.ID)
	case optTTL:
		r.TTL, err = ParseDuration(value)
	case optLockout:
		r.Lockout, err = ParseDuration(value)
	case optBurst:
		r.Burst, err = parseAmount(value)
	case optZone:
		r.Calendar.Zone, err = ParseZone(value)
	case optDay:
		n, notAmount := parseAmount(value)
		if r.Calendar.Day = uint8(n); notAmount != nil || n < 1 || n > lastDay {
			err = errDay
		}
	case optPeek:
		r.Peek = true
	case optForce:
		r.Force = true
	case optShadow:
		r.Shadow = true
	default:
		r.Aligned = true
	}
	return err
}

// Words returns the limit as commands spell it: its algorithm, limit and window,
// and then its options.
func (l *Limit) Words() []string {
	words := []string{l.Algorithm.String(), strconv.FormatInt(l.Max, 10), l.WindowWord()}
	add := func(given bool, option ...string) {
		if given {
			words = append(words, option...)
		}
	}
	add(l.Aligned, "aligned")
	add(l.Calendar.Zone != 0, "tz", l.Calendar.Zone.String())
	add(l.Calendar.Day > 1, "day", strconv.Itoa(int(l.Calendar.Day)))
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
