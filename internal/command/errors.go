package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/ascii"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/resp"
	"rlserver/rules"
)

// A codedError starts with its own code. Every other error is sent with ERR.
type codedError string

func (e codedError) Error() string { return string(e) }

// errNoAuth is worded as Redis words it, since clients match on that.
const errNoAuth codedError = "NOAUTH Authentication required."

var (
	errWrongPass    = codedError(acl.ErrWrongPassword.Error())
	errSyntax       = errors.New("syntax error")
	errReplyTooLong = fmt.Errorf("the reply would be over %d MiB: ask for less at a time", resp.MaxBytes>>20)
)

const errReplyNoMemory codedError = "OOM the reply needs more memory than --maxmemory leaves for clients: ask for less at a time"

// errorText returns an error as the client gets it, with its code.
func errorText(err error) string {
	if errors.Is(err, engine.ErrWrongType) {
		return "WRONGTYPE Operation against a key holding the wrong kind of value"
	}
	if errors.Is(err, engine.ErrFull) {
		return "OOM command not allowed when used memory > 'maxmemory'. Nothing was changed, and no live key is evicted."
	}
	if errors.Is(err, budget.ErrTooLarge) {
		return "OOM the command was not run: " + err.Error()
	}
	if isNoRule(err) {
		return "NORULE " + err.Error()
	}
	if failure, ok := errors.AsType[*keyspace.Failure](err); ok {
		return failure.Code + " " + failure.Text
	}
	if coded, ok := errors.AsType[codedError](err); ok {
		return string(coded)
	}
	return "ERR " + err.Error()
}

func isNoRule(err error) bool {
	return errors.Is(err, rules.ErrNoRule) || errors.Is(err, limiter.ErrNoRules)
}

// notOfSyntax are the errors that a command's usage would not help with.
var notOfSyntax = []error{engine.ErrWrongType, limit.ErrTooMany, limit.ErrTooManyOverrides, limiter.ErrNoPlan, limiter.ErrNoUnit}

// explain adds the right form of cmd to an error in its arguments.
func explain(cmd *command, err error) error {
	var coded codedError
	var failure *keyspace.Failure
	if err == nil || cmd == nil || cmd.flags&explains == 0 || errors.As(err, &coded) || errors.As(err, &failure) ||
		isNoRule(err) || slices.ContainsFunc(notOfSyntax, func(cause error) bool { return errors.Is(err, cause) }) {
		return err
	}
	return fmt.Errorf("%w; usage: %s", err, cmd.usage())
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
