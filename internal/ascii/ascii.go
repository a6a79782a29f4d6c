// Package ascii handles the words of a command: bytes from a client that are
// compared without regard to case, and quoted back in errors.
package ascii

import "strconv"

// caseBit is set in a lower-case letter, and clear in its capital.
const caseBit = 'a' - 'A'

// Is reports whether word is name in any letter case. Unlike bytes.EqualFold
// it folds only ASCII, so the Kelvin sign is no K.
func Is(word []byte, name string) bool {
	if len(word) != len(name) {
		return false
	}
	for i, c := range word {
		if diff := c ^ name[i]; diff != 0 && (diff != caseBit || (c|caseBit)-'a' >= 26) {
			return false
		}
	}
	return true
}

// AppendLower appends word to b in lower case.
func AppendLower(b, word []byte) []byte {
	for _, c := range word {
		b = append(b, lower(c))
	}
	return b
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | caseBit
	}
	return c
}

// Quote returns the start of word in single quotes, with everything but
// printable ASCII escaped, so that it is safe in a reply, a log or a terminal.
func Quote(word []byte) string {
	const most = 128
	var more string
	if len(word) > most {
		word, more = word[:most], "..."
	}
	quoted := strconv.QuoteToASCII(string(word))
	return "'" + quoted[1:len(quoted)-1] + more + "'"
}
