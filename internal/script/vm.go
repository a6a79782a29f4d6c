package script

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"time"

	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/resp"
)

// A Host is what a script runs in.
type Host interface {
	// Call runs a command and writes its reply, which may be an error. If
	// Call itself fails, the script is cut short.
	Call(args [][]byte, out resp.Replier) error
	// Log records a message from redis.log.
	Log(level slog.Level, message string)
}

// An Error is one that a script raised and did not catch. It starts with its code.
type Error string

func (e Error) Error() string { return string(e) }

// Run runs the script and writes its result to out. The error is an [Error] if the
// script raised one. Any other means that it was cut short, at a point that its
// author could not foresee; part of a reply may have been written.
//
// A caller that tries again after that must pass the same budget.
func (s *Script) Run(host Host, budget *Budget, keys, args [][]byte, out resp.Replier) error {
	v := vms.Get().(*vm)
	v.host, v.out = host, out
	budget.maxTime = s.maxTime()
	v.meter.start(*budget)
	if s.watched {
		v.main.SetContext(&v.watchdog)
	} else {
		v.main.RemoveContext()
	}
	v.keys, v.argv = v.list(v.keys, keys), v.list(v.argv, args)

	v.main.Push(opRun)
	v.main.Push(s.main)
	err := v.main.PCall(1, 0, nil)
	if err != nil {
		err = v.explain(apiError(err), s.SHA)
	}
	if v.aborted != nil { // the interpreter is in no state to be used again
		if v.meter.spent > budget.maxTime {
			s.overranAt.Store(new(time.Now()))
		}
		*budget = v.meter.stop()
		return err
	}
	v.reset()
	vms.Put(v)
	return err
}

// opRun calls a script and writes its result, all under one recover.
var opRun = newFunction(func(s state) int {
	s.vm.writeReply(s.call(s.Get(1), s.vm.keys, s.vm.argv), 0)
	return 0
})

// A vm is an interpreter, and the run that it is on. One takes 100 KB, so they are
// shared by all connections rather than kept by each.
type vm struct {
	main     *lua.LState
	threads  []*lua.LState // for pcall; see protect
	nesting  int           // how many of them are in use
	watchdog watchdog

	host    Host
	out     resp.Replier
	meter   meter
	aborted error
	raised  lua.LValue // by the script or the library, until it is caught
	seeded  *rand.Rand // by math.randomseed

	// These tables are kept from run to run, unless a script writes to them.
	keys, argv, statusOK *lua.LTable
	listsChanged         bool
	statusOKGiven        bool

	recent recentValues
	reply  replyBuilder
	words  [][]byte
	buffer []byte
}

var vms = sync.Pool{New: func() any { return newVM() }}

func newVM() *vm {
	v := &vm{main: lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth,
		RegistrySize: 256, RegistryGrowStep: 8192, RegistryMaxSize: 256 << 10,
	})}
	v.reply.vm, v.watchdog = v, watchdog{context.Background(), v}
	v.main.G.Registry.RawSetInt(1, &lua.LUserData{Value: v})
	v.main.SetMetatable(lua.LString(""), sharedLibrary().stringMetatable)
	return v
}

// list returns words as a table of strings. It refills old, if there is one.
func (v *vm) list(old *lua.LTable, words [][]byte) *lua.LTable {
	if old == nil {
		old = v.main.CreateTable(len(words), 0)
	}
	for n := old.Len(); n > len(words); n-- {
		old.Remove(n)
	}
	for i, word := range words {
		// Limits and windows seldom change from one call to the next.
		if last, ok := old.RawGetInt(i + 1).(lua.LString); !ok || string(last) != string(word) {
			old.RawSetInt(i+1, lua.LString(word))
		}
	}
	return old
}

// stopReusing is told of every table that is about to change.
func (v *vm) stopReusing(table *lua.LTable) {
	switch table {
	case v.statusOK:
		v.statusOK = nil
	case v.keys, v.argv:
		v.listsChanged = true
	}
}

func (v *vm) reset() {
	const keptBytes, keptThreads = 64 << 10, 2
	v.host, v.out, v.seeded, v.statusOKGiven = nil, nil, nil, false
	if v.listsChanged {
		v.keys, v.argv, v.listsChanged = nil, nil, false
	}
	if cap(v.buffer) > keptBytes {
		v.buffer, v.words = nil, nil
	}
	if len(v.threads) > keptThreads {
		v.threads = nil
	}
}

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

var (
	errTooDeep = errors.New("of a stack overflow")
	errorLine  = regexp.MustCompile(chunkName + `:\d+`)
)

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
