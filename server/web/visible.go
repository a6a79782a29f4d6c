package web

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// visible returns name as it is if a reader would see all of it. Otherwise it puts
// it in quotes, and escapes the characters that would not be seen. The result is
// UTF-8, and no two names share one.
func visible(name string) string {
	if name != "" && name[0] != '"' && name == strings.TrimSpace(name) && !strings.ContainsFunc(name, hidden) {
		return name
	}
	quoted := []byte{'"'}
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		character := name[:size]
		if hidden(r) || r == '"' || r == '\\' {
			escaped := strconv.QuoteToASCII(character)
			character = escaped[1 : len(escaped)-1]
		}
		quoted, name = append(quoted, character...), name[size:]
	}
	return string(append(quoted, '"'))
}

var errBadQuotes = errors.New(`a key that starts with a quotation mark is read as the lists write it, such as "ada\u200b": close the quotes, and write \" and \\ inside them`)

// parseVisible is the reverse of visible. It ignores spaces around text, which come with pasting.
func parseVisible(text string) (string, error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, `"`) {
		return text, nil
	}
	name, err := strconv.Unquote(text)
	if err != nil {
		return "", errBadQuotes
	}
	return name, nil
}

// hidden reports whether r is a stray byte, has no shape, or reorders its neighbours.
func hidden(r rune) bool {
	return r == utf8.RuneError || !unicode.IsPrint(r) ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
