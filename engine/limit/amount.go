package limit

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

var (
	errAmount   = errors.New("want a whole number from 0 to 10^15")
	errNotWhole = fmt.Errorf("%w; for money, count in a smaller unit, such as 150 cents for 1.50", errAmount)
)

// parseAmount reads a limit or a cost, such as 100, 10_000, 2.5k or 100.0.
func parseAmount(word []byte) (int64, error) {
	const safeDigits = 15 // any number this long is below MaxAmount
	if len(word) == 0 || len(word) > safeDigits {
		return parseAnyAmount(word)
	}
	var n int64
	for _, c := range word {
		if !isDigit(c) {
			return parseAnyAmount(word)
		}
		n = n*10 + int64(c-'0')
	}
	return n, nil
}

func parseAnyAmount(word []byte) (int64, error) {
	n, err := parseNumber(word)
	if err != nil {
		return 0, err
	}
	whole, exact := n.value, true
	for range n.decimals {
		whole, exact = whole/10, exact && whole%10 == 0
	}
	if !exact {
		return 0, errNotWhole
	}
	return whole, nil
}

// A number is value / 10^decimals, and at most MaxAmount.
type number struct {
	value    int64
	decimals int
}

// parseNumber reads digits with underscores between them, a fraction and a k for thousands.
func parseNumber(word []byte) (n number, err error) {
	word = bytes.TrimSpace(word)
	text, thousands := word, len(word) > 0 && word[len(word)-1]|0x20 == 'k'
	if thousands {
		text = text[:len(text)-1]
	}
	whole, fraction, hasPoint := bytes.Cut(text, []byte("."))
	if !isDigits(whole) && (len(whole) > 0 || !hasPoint) || hasPoint && !isDigits(fraction) {
		return n, misspeltAmount(word)
	}
	if len(fraction) == 3 && 0 < len(whole) && len(whole) <= 3 && whole[0] != '0' { // a point parts thousands in much of the world
		return n, misspeltAmount(word)
	}
	n.append(whole)
	n.decimals = n.append(bytes.TrimRight(fraction, "0_"))
	for i := 0; thousands && i < 3; i++ {
		if n.decimals > 0 {
			n.decimals--
		} else {
			n.append([]byte("0"))
		}
	}
	switch {
	case n.value <= MaxAmount:
		return n, nil
	case n.decimals > 0:
		return n, errNotWhole
	}
	return n, errAmount
}

// append adds digits to the value, and returns how many. Above MaxAmount the value stops growing.
func (n *number) append(digits []byte) (count int) {
	for _, c := range digits {
		if c == '_' {
			continue
		}
		if count++; n.value <= MaxAmount {
			n.value = n.value*10 + int64(c-'0')
		}
	}
	return count
}

// isDigits reports whether b is digits, with single underscores between any of them.
func isDigits(b []byte) bool {
	afterDigit := false
	for _, c := range b {
		if !isDigit(c) && (c != '_' || !afterDigit) {
			return false
		}
		afterDigit = c != '_'
	}
	return afterDigit
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }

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

var (
	groupedNumber = regexp.MustCompile(`^[1-9]\d{0,2}(?:[.,' ]\d{3}){1,5}k?$`)
	scaledNumber  = regexp.MustCompile(`^(\d{1,16}(?:\.\d{1,9})?)(m|mm|mil|million|b|bn|billion|g|e\+?\d\d?)$`)
)

// misspeltAmount returns an error that shows how to write what word may have meant.
func misspeltAmount(word []byte) error {
	const longest = 40
	if len(word) > longest {
		return errAmount
	}
	text := strings.ToLower(string(word))
	if groupedNumber.MatchString(text) {
		grouped := strings.NewReplacer(".", "_", ",", "_", "'", "_", " ", "_").Replace(text)
		if head, tail, _ := strings.Cut(grouped, "_"); tail == "000" && strings.Contains(text, ".") {
			return fmt.Errorf("readers differ on what that means: write %s or %s", grouped, head)
		}
		return fmt.Errorf("if that is thousands, write %s; otherwise %w", grouped, errNotWhole)
	}
	if parts := scaledNumber.FindStringSubmatch(text); parts != nil {
		exponent := map[byte]string{'m': "e6", 'b': "e9", 'g': "e9", 'e': parts[2]}[parts[2][0]]
		if n, _ := new(big.Rat).SetString(parts[1] + exponent); n.IsInt() && n.Cmp(big.NewRat(MaxAmount, 1)) <= 0 {
			return fmt.Errorf("%w, in digits or with k for thousands: if you mean %s, write that", errAmount, groupDigits(n.RatString()))
		}
	}
	switch {
	case strings.ContainsAny(text, "$€£¥"):
		return errNotWhole
	case strings.Contains(text, "/"):
		return fmt.Errorf("%w; here the window is a word of its own, as in 100 1m", errAmount)
	}
	return errAmount
}

func groupDigits(digits string) string {
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "_" + digits[i:]
	}
	return digits
}
