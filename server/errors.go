package server

import (
	"errors"
	"fmt"
	"strings"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/resp"
)

// A codedError starts with its own code. Every other error is sent with ERR.
type codedError string

func (e codedError) Error() string { return string(e) }

// Clients match on these, so they are worded as Redis words them.
const (
	errNoAuth    codedError = "NOAUTH Authentication required."
	errWrongPass codedError = "WRONGPASS invalid username-password pair or user is disabled."
)

var (
	errStopping     = errors.New("the server is stopping")
	errSyntax       = errors.New("syntax error")
	errReplyTooLong = fmt.Errorf("the reply would be over %d MiB: ask for less at a time", resp.MaxBytes>>20)
)

// errorText returns an error as the client gets it, with its code.
func errorText(err error) string {
	if errors.Is(err, engine.ErrWrongType) {
		return "WRONGTYPE Operation against a key holding the wrong kind of value"
	}
	if errors.Is(err, engine.ErrFull) {
		return "OOM command not allowed when used memory > 'maxmemory'. Nothing was changed, and no live key is evicted."
	}
	if coded, ok := errors.AsType[codedError](err); ok {
		return string(coded)
	}
	return "ERR " + err.Error()
}

// fail writes an error for the client.
func (c *conn) fail(err error) {
	text := errorText(err)
	c.server.counters.countError(text)
	c.wire.Error(text)
	switch {
	case errors.Is(err, engine.ErrFull):
		c.server.warnings.warn("refusing calls that need more memory: raise --maxmemory", "maxmemory", c.server.config.MaxMemory)
	case errors.Is(err, engine.ErrKeyTooLong):
		c.server.warnings.warn("a client used a key that is too long; if its limiter fails open, it is not limiting", "error", err)
	}
}

func arityError(cmd *command) error {
	return fmt.Errorf("wrong number of arguments for '%s' command", cmd)
}

func unknownCommandError(args [][]byte) error {
	const enough = 128
	var shown strings.Builder
	for i, arg := range args[1:] {
		if i == 0 {
			shown.WriteString(", with args beginning with: ")
		} else if shown.Len() > enough {
			break
		}
		shown.WriteString(ascii.Quote(arg) + " ")
	}
	return fmt.Errorf("unknown command %s%s", ascii.Quote(args[0]), shown.String())
}
