package script

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"rlserver/internal/number"
)

// conversion matches what follows a % sign: flags, width, precision and verb.
var conversion = regexp.MustCompile(`^([-+ #0]{0,5})(\d{0,2})(\.\d{0,2})?([cdiouxXeEfgGqs])`)

// stringFormat is C's sprintf, by way of Go's.
func stringFormat(s state) int {
	format, out := s.text(1), s.newText()
	for arg := 1; ; {
		plain, rest, found := strings.Cut(format, "%")
		if out.add(plain); !found {
			return s.returns(out.finish())
		}
		if after, ok := strings.CutPrefix(rest, "%"); ok {
			out.add("%")
			format = after
			continue
		}
		parts := conversion.FindStringSubmatch(rest)
		if parts == nil {
			return s.fail("invalid option to 'format'")
		}
		arg++
		out.add(spec{parts[1], parts[2], parts[3], parts[4]}.format(s, arg))
		format = rest[len(parts[0]):]
	}
}

// A spec is one conversion. Its precision includes the point.
type spec struct{ flags, width, precision, verb string }

func (c spec) with(verb string) string { return "%" + c.flags + c.width + c.precision + verb }

func (c spec) format(s state, arg int) string {
	switch c.verb {
	case "d", "i":
		return fmt.Sprintf(c.with("d"), toInteger(s.number(arg)))
	case "o", "u", "x", "X":
		return fmt.Sprintf(c.with(strings.Replace(c.verb, "u", "d", 1)), toUnsigned(s.number(arg)))
	case "c":
		return c.pad(string([]byte{byte(s.integer(arg))}))
	case "q":
		return `"` + quoted.Replace(s.text(arg)) + `"`
	case "s":
		text := s.text(arg)
		if c.precision != "" {
			most, _ := strconv.Atoi(c.precision[1:])
			text = text[:min(len(text), most)]
		}
		return c.pad(text)
	}
	n := s.number(arg)
	if math.IsInf(n, 0) || math.IsNaN(n) {
		return c.pad(number.NotFinite(n))
	}
	if c.precision == "" {
		c.precision = ".6" // Go's %g would take as many digits as it needs
	}
	return fmt.Sprintf(c.with(c.verb), n)
}

var quoted = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)

// pad counts bytes, where Go's %s would count characters.
func (c spec) pad(text string) string {
	width, _ := strconv.Atoi(c.width)
	padding := strings.Repeat(" ", max(0, width-len(text)))
	if strings.Contains(c.flags, "-") {
		return text + padding
	}
	return padding + text
}

func toUnsigned(n float64) uint64 {
	if n >= 1<<63 && n < 1<<64 {
		return uint64(n)
	}
	return uint64(toInteger(n))
}
