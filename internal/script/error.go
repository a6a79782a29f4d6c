package script

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// An Error is one that a script raised and did not catch. It starts with its code.
type Error string

func (e Error) Error() string { return string(e) }

var (
	errTooDeep = errors.New("of a stack overflow")
	errorLine  = regexp.MustCompile(chunkName + `:\d+`)
)

// abort ends the script with an error that pcall does not catch.
func (v *vm) abort(cause error) {
	v.aborted = cause
	// Given no trace, gopher-lua makes one, with a line for every tail call so far.
	panic(&lua.ApiError{Object: lua.LNil, StackTrace: "none"})
}

// apiError returns the error of PCall as the type that it always has.
func apiError(err error) *lua.ApiError {
	api, _ := errors.AsType[*lua.ApiError](err)
	return api
}

// caught returns the value of an error that came out of gopher-lua, and notes
// whether it is one that must end the script.
func (v *vm) caught(err *lua.ApiError) lua.LValue {
	message, _ := err.Object.(lua.LString)
	deliberate := v.raised == err.Object
	v.raised = nil
	switch {
	case v.aborted != nil, deliberate:
	case strings.HasSuffix(string(message), "stack overflow"), strings.HasSuffix(string(message), "registry overflow"):
		v.aborted = errTooDeep
	case err.Type == lua.ApiErrorPanic:
		v.aborted = fmt.Errorf("of an internal error: %s", message)
	}
	return err.Object
}

// explain turns the error that ended a run into what Redis would reply.
func (v *vm) explain(err *lua.ApiError, sha string) error {
	raised := v.caught(err)
	if v.aborted != nil {
		return fmt.Errorf("script %s was cut short because %w", sha, v.aborted)
	}
	message := "ERR unknown error"
	if text, ok := errorText(raised); ok {
		message = text
	} else if raised.Type() != lua.LTTable {
		message = "ERR " + plainText(raised)
	}
	return Error(fmt.Sprintf("%s script: %s, on @%s.", message, sha, errorLine.FindString(err.StackTrace)))
}

// errorText returns the message of a table such as redis.error_reply makes.
func errorText(v lua.LValue) (string, bool) {
	table, ok := v.(*lua.LTable)
	if !ok {
		return "", false
	}
	text, ok := table.RawGetString("err").(lua.LString)
	return string(text), ok
}
