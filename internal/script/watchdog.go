package script

import (
	"context"
	"sync/atomic"
	"time"
)

// Counting work is not enough to stop a script in time: one instruction may compare
// 16 MiB or fill an array, and gopher-lua does not say so. Reading the clock after
// each would cost more than most of them do. So a timer moves a counter, and a
// script checks its budget when it sees that it has moved. It looks
//
//   - on entering any function written in Go, and in the loops of those;
//   - before every instruction, unless the rewriter has found that it cannot run
//     for long between calls of such functions.

const tickEvery = 10 * time.Millisecond

// tick is odd while its timer is running. Only a running script starts the timer, so
// an idle server is never woken.
var tick atomic.Uint64

// armTicker starts the timer if need be, and returns the value that tick has until it fires.
func armTicker() uint64 {
	n := tick.Load()
	if n%2 == 0 && tick.CompareAndSwap(n, n+1) {
		time.AfterFunc(tickEvery, func() { tick.Add(1) })
	}
	return n | 1
}

// ticked reports whether the timer has fired since the last check.
func (m *meter) ticked() bool { return tick.Load() != m.tick }

// poll cuts the script short if a tick has passed and it is over budget.
func (v *vm) poll() {
	if v.meter.ticked() {
		v.checkBudget()
	}
}

// A watchdog is a context only because gopher-lua calls a context's Done before
// each instruction, and has no other hook.
type watchdog struct {
	context.Context
	vm *vm
}

func (w *watchdog) Done() <-chan struct{} {
	w.vm.poll()
	return nil
}
