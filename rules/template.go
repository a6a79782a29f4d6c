package rules

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"rlserver/engine"
)

// TokenHeader is where a proxy sends its password. No key may hold it.
const TokenHeader = "Rlserver-Token" //nolint:gosec // a header's name

// A KeyTemplate is a key of a route, such as "login:$ip" or "key:${X-Api-Key}".
type KeyTemplate struct {
	source string
	line   int
	// texts are the literal parts, with a variable between each and the next.
	texts     []string
	variables []variable
}

// A variable is a header's name in canonical form, or one of these.
type variable string

const (
	addressVariable variable = "$ip"
	hostVariable    variable = "Host"
)

// A Visitor is what a request gives the variables of a key.
type Visitor struct {
	// Address is from [Route.Addresses].
	Address []byte
	Host    string
	Header  http.Header
	// Last picks the last value of a header that is repeated, and not the first.
	Last bool
}

// variableLike finds each "$", with the name that follows it.
var variableLike = regexp.MustCompile(`\$(\{[\w-]+\}|\w*)`)

func parseKeyTemplate(v value) (KeyTemplate, error) {
	t := KeyTemplate{source: strings.TrimSpace(v.text), line: v.line}
	switch {
	case t.source == "":
		return t, errors.New("it is empty")
	case strings.Contains(t.source, "*"):
		return t, errors.New("a key is no pattern: in place of *, write $ip or a header such as ${X-Api-Key}")
	}
	end := 0
	for _, at := range variableLike.FindAllStringIndex(t.source, -1) {
		text := t.source[end:at[0]]
		next, err := parseVariable(t.source[at[0]:at[1]])
		switch {
		case err != nil:
			return t, err
		case end == 0 && next != addressVariable && strings.Trim(text, "{") == "":
			return t, errors.New(`a visitor could name other keys with it: start it with a word, as in "key:${X-Api-Key}"`)
		case end > 0 && !strings.Contains(text, ":"):
			return t, errors.New("two visitors could get the same key: put a colon between the variables")
		}
		t.texts, t.variables, end = append(t.texts, text), append(t.variables, next), at[1]
	}
	t.texts = append(t.texts, t.source[end:])
	if len(t.source)+len(t.variables)*maxValueBytes > engine.MaxKeyBytes {
		return t, fmt.Errorf("%w, with %d for each variable", engine.ErrKeyTooLong, maxValueBytes)
	}
	return t, nil
}

func parseVariable(text string) (variable, error) {
	name := http.CanonicalHeaderKey(strings.Trim(text, "${}"))
	switch {
	case name == "Ip":
		return addressVariable, nil
	case !strings.HasSuffix(text, "}"):
		return "", fmt.Errorf("unknown variable %q: want $ip, or a header such as ${X-Api-Key}", text)
	case name == "X-Forwarded-For":
		return "", errors.New("a visitor can write in that header: use $ip")
	case name == TokenHeader:
		return "", errors.New("that header is the proxy's password")
	case name == "X-Forwarded-Host":
		return hostVariable, nil
	}
	return variable(name), nil
}

// pattern returns the pattern of a rule for all of t's keys.
func (t *KeyTemplate) pattern() string { return strings.Join(t.texts, "*") }

// Append appends a visitor's key to b. It also reports whether the key has the
// address in it, and whether [Visitor.Last] would give another key.
func (t *KeyTemplate) Append(b []byte, v *Visitor) (key []byte, byAddress, ambiguous bool) {
	for i, name := range t.variables {
		b = append(b, t.texts[i]...)
		if name == addressVariable {
			b, byAddress = append(b, v.Address...), true
			continue
		}
		value, repeated := v.valueOf(name)
		ambiguous = ambiguous || repeated
		switch {
		case value == "":
			b, byAddress = append(append(b, addressTag...), v.Address...), true
		case name == "Authorization", name == "Proxy-Authorization":
			b = appendDigest(b, credentials(value))
		case name == "Cookie":
			b = appendDigest(b, value)
		default:
			b = appendValue(b, value)
		}
	}
	return append(b, t.texts[len(t.variables)]...), byAddress, ambiguous
}

func (v *Visitor) valueOf(name variable) (value string, repeated bool) {
	if name == hostVariable {
		return hostName(v.Host), false
	}
	values := v.Header[string(name)]
	if len(values) == 0 {
		return "", false
	}
	first, last := values[0], values[len(values)-1]
	if v.Last {
		return last, first != last
	}
	return first, first != last
}
