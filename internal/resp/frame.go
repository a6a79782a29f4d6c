package resp

import (
	"bytes"
	"fmt"

	"rlserver/internal/ascii"
)

// Limits bounds the size of one command.
type Limits struct {
	Args int
	// ArgBytes must be at least 100.
	ArgBytes     int
	CommandBytes int
	// InlineBytes has to stay small: redcon splits a line in quadratic memory.
	InlineBytes int
}

// A ProtocolError is input after which the start of the next command cannot
// be known, so the connection has to end.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

func protocolErrorf(format string, args ...any) error {
	return ProtocolError(fmt.Sprintf(format, args...))
}

// A frameCheck finds where a command ends, and refuses one that is over the
// limits as soon as a header says so.
//
// redcon must see only whole frames that have passed it. It panics on negative
// and huge lengths, and parses a partial command again on every read, where
// this check goes on from the last whole argument.
type frameCheck struct {
	checked        int // bytes of the frame that have passed
	args, argsLeft int
}

// measure returns the length of the frame that b starts with, or 0 if it is not
// all there yet. Until it is, b must start with the same bytes on every call.
// For an array it also returns the number of arguments.
func (f *frameCheck) measure(b []byte, limits *Limits) (length, args int, err error) {
	if b[0] != '*' {
		length, err = f.inlineLength(b, limits)
		return length, 0, err
	}
	if f.checked == 0 {
		args, at := readArrayHeader(b)
		switch {
		case at == incomplete:
			return 0, 0, nil
		case at == malformed:
			return 0, 0, ProtocolError("invalid multibulk length")
		case args > limits.Args:
			return 0, 0, protocolErrorf("invalid multibulk length: the limit is %d arguments", limits.Args)
		}
		*f = frameCheck{at, args, args}
	}
	at := f.checked
	for left := f.argsLeft; left > 0; left-- {
		end, err := argumentEnd(b, at, limits)
		if end == 0 {
			f.checked, f.argsLeft = at, left
			return 0, 0, err
		}
		at = end
	}
	f.checked = 0
	return at, f.args, nil
}

// argumentEnd returns the offset after the argument at b[at:], or 0 if it is not
// all there.
func argumentEnd(b []byte, at int, limits *Limits) (int, error) {
	size, start := readHeader(b, at)
	switch end := start + size + len("\r\n"); {
	case at < len(b) && b[at] != '$':
		return 0, protocolErrorf("expected '$', got %s", ascii.Quote(b[at:at+1]))
	case start == malformed:
		return 0, ProtocolError("invalid bulk length")
	case size > limits.ArgBytes:
		return 0, protocolErrorf("invalid bulk length: the limit is %d bytes an argument", limits.ArgBytes)
	case end > limits.CommandBytes:
		return 0, protocolErrorf("command too long: the limit is %d bytes", limits.CommandBytes)
	case start == incomplete || end > len(b):
		return 0, nil
	default:
		return end, nil
	}
}

// What readHeader returns in place of an offset.
const (
	incomplete = 0
	malformed  = -1
)

// readArrayHeader is readHeader for the start of a frame. As in Redis, a negative
// length is that of an empty array.
func readArrayHeader(b []byte) (args, next int) {
	if len(b) > 1 && b[1] == '-' {
		_, next = readHeader(b, 1)
		return 0, next
	}
	return readHeader(b, 0)
}

// readHeader reads the number in a line such as "$12\r\n" that starts at b[at],
// and returns the offset after the line.
func readHeader(b []byte, at int) (n, next int) {
	const maxDigits = 9
	for i := at + 1; i < len(b); i++ {
		if digit := b[i] - '0'; digit <= 9 && i-at <= maxDigits {
			n = n*10 + int(digit)
			continue
		}
		if b[i] != '\r' || i == at+1 {
			return 0, malformed
		}
		if i+1 == len(b) {
			break
		}
		if b[i+1] != '\n' {
			return 0, malformed
		}
		return n, i + 2
	}
	return 0, incomplete
}

func (f *frameCheck) inlineLength(b []byte, limits *Limits) (int, error) {
	const tlsHandshake = 0x16
	if b[0] == tlsHandshake {
		return 0, ProtocolError("this port does not speak TLS")
	}
	b = b[:min(len(b), limits.InlineBytes)]
	if i := bytes.IndexByte(b[f.checked:], '\n'); i >= 0 {
		length := f.checked + i + 1
		*f = frameCheck{}
		return length, nil
	}
	if len(b) == limits.InlineBytes {
		return 0, protocolErrorf("too big inline request: the limit is %d bytes", limits.InlineBytes)
	}
	f.checked = len(b)
	return 0, nil
}
