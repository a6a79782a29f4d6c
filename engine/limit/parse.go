package limit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"rlserver/internal/ascii"
)

// Parse sets r from the words "limit window [option ...]".
func (r *Request) Parse(algorithm Algorithm, words [][]byte) error {
	return r.parse(algorithm, words, callOptions)
}

// ParseInPlace is Parse for a request that is used only while words stay as they
// are. Its ID refers to them, and so it allocates nothing. The algorithm must not
// be Lease, whose holder is kept.
func (r *Request) ParseInPlace(algorithm Algorithm, words [][]byte) error {
	return r.parse(algorithm, words, callOptions|idInPlace)
}

func (r *Request) parse(algorithm Algorithm, words [][]byte, also option) (err error) {
	if len(words) < 2 {
		return errors.New("a limit and a window are required, as in 100 1m")
	}
	*r = Request{Limit: Limit{Algorithm: algorithm}, Cost: 1}
	if r.Max, err = parseAmount(words[0]); err != nil {
		return invalid("limit", words[0], err)
	}
	if r.Window, err = ParseDuration(words[1]); err != nil {
		if err = r.setNamedWindow(words[1], err); err != nil {
			return invalid("window", words[1], err)
		}
	}
	if len(words) == 2 {
		return nil
	}
	_, err = r.parseOptions(words[2:], algorithm.options()|also, nil)
	return err
}

// namedWindows are the words that stand for a length of time. To a Fixed limit, a
// day and a week are those of the calendar.
var namedWindows = [...]struct {
	word   string
	length time.Duration
}{{"second", time.Second}, {"minute", time.Minute}, {"hour", time.Hour}, {"day", day}, {"week", daysInWeek * day}}

// setNamedWindow reads a window that is a word. For any other it returns notDuration.
func (l *Limit) setNamedWindow(word []byte, notDuration error) error {
	period := parsePeriod(word)
	if period != 0 && l.Algorithm == Fixed {
		l.Calendar.Period = period
		return nil
	}
	for _, named := range namedWindows {
		if ascii.Is(bytes.TrimSpace(word), named.word) {
			l.Window = named.length
			return nil
		}
	}
	if period != 0 {
		return errCalendar
	}
	return notDuration
}

// ParseAlgorithm returns the algorithm of a limit by its name.
func ParseAlgorithm(word []byte) (Algorithm, error) {
	for a := Lease + 1; a.isLimit(); a++ {
		if ascii.Is(word, a.String()) {
			return a, nil
		}
	}
	names := AlgorithmNames()
	last := len(names) - 1
	return 0, invalid("algorithm", word, fmt.Errorf("want %s or %s", strings.Join(names[:last], ", "), names[last]))
}

// ParseNamed sets r from the words "algorithm limit window [option ...]", of which there is at least one.
func (r *Request) ParseNamed(words [][]byte) error {
	algorithm, err := ParseAlgorithm(words[0])
	if err != nil {
		return err
	}
	return r.parseListingOptions(algorithm, words[1:], callOptions)
}

// parseListingOptions lists the options in an error, for where no command's usage shows them.
func (r *Request) parseListingOptions(algorithm Algorithm, words [][]byte, also option) error {
	err := r.parse(algorithm, words, also)
	if err == nil || !errors.Is(err, errUnknownOption) {
		return err
	}
	return fmt.Errorf("%w (a %v limit takes %s)", err, algorithm, cmp.Or((algorithm.options()|also).String(), "no options"))
}

// CutPart splits the words of a group, "key algorithm limit window [option ...]
// AND key ...", at the first AND that is not a key or the value of an option.
func CutPart(words [][]byte) (part, rest [][]byte, found bool) {
	for i := 4; i < len(words); i++ {
		if ascii.Is(words[i], "AND") {
			return words[:i], words[i+1:], true
		}
		if optionNamed(words[i])&withValue != 0 {
			i++
		}
	}
	return words, nil, false
}

// Parse sets c from the words "limit ttl holder [COST cost]", of which there are at least three.
func (c *Claim) Parse(words [][]byte) (err error) {
	if c.Max, err = parseAmount(words[0]); err != nil {
		return invalid("limit", words[0], err)
	}
	if c.TTL, err = ParseDuration(words[1]); err != nil {
		return invalid("ttl", words[1], err)
	}
	r := Request{Cost: 1}
	_, err = r.parseOptions(words[3:], optCost, nil)
	c.Holder, c.Cost = string(words[2]), r.Cost
	return cmp.Or(err, c.Validate())
}

// ParseSettlement reads a token and a cost.
func ParseSettlement(token, cost []byte) (t Settlement, err error) {
	if t.Cost, err = parseAmount(cost); err != nil {
		return t, invalid("cost", cost, err)
	}
	t.Token = string(token)
	return t, t.Validate()
}

// ParseBan reads a duration, or FOREVER.
func ParseBan(word []byte) (time.Duration, error) {
	if ascii.Is(bytes.TrimSpace(word), "FOREVER") {
		return Forever, nil
	}
	length, err := ParseDuration(word)
	if err != nil {
		return 0, invalid("duration", word, err)
	}
	return length, nil
}

func invalid(what string, word []byte, cause error) error {
	return fmt.Errorf("invalid %s %s: %w", what, ascii.Quote(word), cause)
}
