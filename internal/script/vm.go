package script

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/resp"
)

// A Host is what a script runs in.
type Host interface {
	// Call runs a command and writes its reply, which may be an error. If
	// Call itself fails, the script is cut short. It must neither change nor keep args.
	Call(args [][]byte, out resp.Replier) error
	// MayCall reports whether the script's user may run a command. It must not keep args.
	MayCall(args [][]byte) (bool, error)
	// CountError is told of each error reply in the script's result. It must not keep text.
	CountError(text string)
	// Log records a message from redis.log.
	Log(level slog.Level, message string)
}

// Run runs the script and writes its result to out. The error is an [Error] if the
// script raised one. Any other means that it was cut short, at a point that its
// author could not foresee; part of a reply may have been written.
//
// A caller that tries again after that must pass the same budget.
func (s *Script) Run(host Host, budget *Budget, keys, args [][]byte, out *resp.Writer) error {
	v := vms.Get().(*vm)
	v.script, v.host, v.keys, v.args, v.out = s, host, keys, args, out
	budget.maxTime = s.maxTime()
	v.meter.start(*budget)
	if s.watched {
		v.main.SetContext(&v.watchdog)
	} else {
		v.main.RemoveContext()
	}

	v.main.Push(opRun)
	err := v.main.PCall(0, 0, nil)
	if err != nil {
		err = v.explain(apiError(err), s.SHA)
	}
	if v.aborted != nil {
		if v.meter.spent > budget.maxTime {
			s.overranAt.Store(new(time.Now()))
		}
		*budget = v.meter.stop()
		// A host stops a script whenever it meets a busy key, which is too often to
		// make a new interpreter. After any other abort, this one may be broken or huge.
		if !v.stoppedByHost {
			return err
		}
	}
	v.reset()
	vms.Put(v)
	return err
}

// opRun calls a script and writes its result, all under one recover.
var opRun = newFunction(func(s state) int {
	v := s.vm
	s.Push(v.script.main)
	for _, in := range v.script.inputs {
		s.Push(v.input(in))
	}
	s.Call(len(v.script.inputs), lua.MultRet)
	writeResults(s)
	return 0
})

// A vm is an interpreter, and the run that it is on. One takes 100 KB, so they are
// shared by all connections rather than kept by each.
type vm struct {
	main     *lua.LState
	threads  []*lua.LState // for pcall; see protect
	nesting  int           // how many of them are in use
	watchdog watchdog

	runState
	meter meter

	// statusOK is the reply {ok="OK"}. It is kept from run to run, unless a script writes to it.
	statusOK *lua.LTable

	arena  *arena
	reply  replyBuilder
	words  [][]byte
	buffer []byte
}

// A runState is the part of a vm that starts empty for each script.
type runState struct {
	script     *Script
	host       Host
	keys, args [][]byte
	out        *resp.Writer

	keysTable, argvTable *lua.LTable // nil unless the script needs them

	aborted       error
	stoppedByHost bool
	raised        lua.LValue // by the script or the library, until it is caught
	seeded        *rand.Rand // by math.randomseed
	resp3         bool       // by redis.setresp
	statusOKGiven bool
}

var vms = sync.Pool{New: func() any { return newVM() }}

func newVM() *vm {
	v := &vm{arena: newArena(), main: lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth,
		RegistrySize: 256, RegistryGrowStep: 8192, RegistryMaxSize: 256 << 10,
	})}
	v.reply.vm, v.watchdog = v, watchdog{context.Background(), v}
	v.main.G.Registry.RawSetInt(1, &lua.LUserData{Value: v})
	v.main.SetMetatable(lua.LString(""), sharedLibrary().stringMetatable)
	return v
}

// stopReusing must be called for every table that is about to change.
func (v *vm) stopReusing(table *lua.LTable) {
	if table == v.statusOK {
		v.statusOK = nil
	}
	v.arena.release(table)
}

func (v *vm) reset() {
	const keptBytes, keptWords, keptThreads = 64 << 10, 32, 2
	v.runState = runState{}
	v.arena.reset()
	clear(v.words[:cap(v.words)]) // some point into the client's request
	if cap(v.buffer) > keptBytes || cap(v.words) > keptWords {
		v.buffer, v.words = nil, nil
	}
	if len(v.threads) > keptThreads {
		v.threads = nil
	}
}
