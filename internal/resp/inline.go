package resp

import (
	"bytes"
	"regexp"
)

// ErrHTTP is the error for an HTTP request. A web page can make a browser send
// one to loopback, with commands in its body.
const ErrHTTP ProtocolError = "this is a Redis protocol port, not HTTP"

// httpLine matches a request line, which comes before anything else in it.
var httpLine = regexp.MustCompile(`^(\S+ +\S.* HTTP/\d(\.\d)?\s*$|(?i:host:|post ))`)

// cleanInline prepares a line, as a person would type or save it, for redcon.
func cleanInline(line []byte) ([]byte, error) {
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	if httpLine.Match(line) {
		return nil, ErrHTTP
	}
	// redcon takes these to start a frame of another kind.
	if line[0] == '$' || line[0] == '*' {
		return nil, protocolErrorf("a command cannot start with '%c'", line[0])
	}
	// It splits only at spaces, and would read the escape \x41 as "x41".
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote == 0 && c == '\t':
			line[i] = ' '
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == quote:
			quote = 0
		case quote != 0 && c == '\\':
			if i++; i < len(line) && bytes.IndexByte([]byte(`nrt\"'`), line[i]) < 0 {
				return nil, ProtocolError(`an inline command knows only the escapes \n, \r, \t, \\ and quotes`)
			}
		}
	}
	return line, nil
}
