package limit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rlserver/internal/ascii"
)

var errAmount = errors.New("want a whole number from 0 to 10^15")

// Parse sets r from the words "limit window [option ...]".
func (r *Request) Parse(algorithm Algorithm, words [][]byte) error {
	return r.parse(algorithm, words, callOptions)
}

func (r *Request) parse(algorithm Algorithm, words [][]byte, also option) (err error) {
	if len(words) < 2 {
		return errors.New("a limit and a window are required")
	}
	*r = Request{Limit: Limit{Algorithm: algorithm}, Cost: 1}
	if r.Max, err = parseAmount(words[0]); err != nil {
		return invalid("limit", words[0], err)
	}
	if r.Window, err = ParseDuration(words[1]); err != nil {
		if r.Calendar.Period = parsePeriod(words[1]); r.Calendar.Period != 0 {
			err = r.validateWindow()
		}
		if err != nil {
			return invalid("window", words[1], err)
		}
	}
	if len(words) == 2 {
		return nil
	}
	return r.parseOptions(words[2:], algorithm.options()|also)
}

// ParseCall sets r from the options that belong to a call and not to its limit:
// COST, ID, TTL, PEEK and FORCE. It leaves the limit empty.
func (r *Request) ParseCall(words [][]byte) error {
	*r = Request{Cost: 1}
	return r.parseOptions(words, callOptions)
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

// ParseLimit reads a line such as "sliding 5 1m lockout 15m". A duration in it
// may have a space before its unit.
func ParseLimit(line string) (Limit, error) {
	var words [][]byte
	for word := range bytes.FieldsSeq([]byte(line)) {
		if last := len(words) - 1; last > 1 && continuesDuration(words[last-1], words[last], word, last == 2) {
			words[last] = slices.Concat(words[last], []byte(" "), word)
		} else {
			words = append(words, word)
		}
	}
	if len(words) == 0 {
		return Limit{}, errors.New(`the limit is empty: want one such as "sliding 5 1m"`)
	}
	var r Request
	err := r.parseNamed(words, 0)
	return r.Limit, err
}

// ParseNamed sets r from the words "algorithm limit window [option ...]", of which there is at least one.
func (r *Request) ParseNamed(words [][]byte) error { return r.parseNamed(words, callOptions) }

// parseNamed lists the options in an error, since here no command's usage shows them.
func (r *Request) parseNamed(words [][]byte, also option) error {
	algorithm, err := ParseAlgorithm(words[0])
	if err != nil {
		return err
	}
	if err = r.parse(algorithm, words[1:], also); errors.Is(err, errUnknownOption) {
		return fmt.Errorf("%w (a %v limit takes %v)", err, algorithm, algorithm.options()|also)
	}
	return err
}

// continuesDuration reports whether next is more of the duration in word, which
// follows before.
func continuesDuration(before, word, next []byte, isWindow bool) bool {
	if !isWindow && optionNamed(before) != optLockout || parsePeriod(word) != 0 {
		return false
	}
	if _, digits := leadingNumber(next); digits > 0 {
		return true
	}
	// A unit follows only a number. After "1h", "day" is the option of that name.
	_, notUnit := unitMs(next, 0, false)
	return word[len(word)-1]-'0' <= 9 && !errors.Is(notUnit, errDurationForm)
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
	err = r.parseOptions(words[3:], optCost)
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

func parseAmount(word []byte) (int64, error) {
	n, digits := leadingNumber(word)
	if digits < len(word) {
		word = bytes.TrimSpace(word)
		n, digits = leadingNumber(word)
	}
	if digits == 0 || digits < len(word) || n > MaxAmount {
		return 0, errAmount
	}
	return n, nil
}

// leadingNumber reads the digits that b starts with. A number above MaxAmount
// comes back as some number above it.
func leadingNumber(b []byte) (n int64, digits int) {
	for i, c := range b {
		if c -= '0'; c > 9 {
			return n, i
		}
		if n <= MaxAmount {
			n = n*10 + int64(c)
		}
	}
	return n, len(b)
}

func invalid(what string, word []byte, cause error) error {
	return fmt.Errorf("invalid %s %s: %w", what, ascii.Quote(word), cause)
}
