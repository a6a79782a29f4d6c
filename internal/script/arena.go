package script

import (
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// An arena holds the first few numbers, strings and arrays that a run makes, in
// memory that the next run overwrites. Later and larger ones go on the Go heap.
// A typical limiter then leaves almost no garbage, which was a fifth of its time;
// see BenchmarkScripts in package command.
//
// That is safe because of two invariants:
//
//  1. No Lua value outlives its run. A script can store nothing in the shared
//     library, and Go code copies any string that it passes out of this package.
//  2. An array that a script writes to is not used again; see release.
type arena struct {
	numbers [64]box[lua.LNumber]
	strings [64]box[lua.LString]
	bytes   [2048]byte
	arrays  [8]*lua.LTable

	used arenaUse
}

type arenaUse struct {
	numbers, strings, bytes, arrays int
	// discard is set if the arrays have changed, or may keep large values alive.
	discard bool
}

// maxArenaArray is the length of the longest array that is reused.
const maxArenaArray = 32

// A box is a variable, and an interface value that points to it. Converting the
// variable in the usual way would allocate a copy.
type box[T lua.LValue] struct {
	variable T
	value    lua.LValue
}

// init relies on the layout of an interface, as gopher-lua does for its own numbers.
func (b *box[T]) init() {
	type iface struct{ methods, data unsafe.Pointer }
	b.value = b.variable
	(*iface)(unsafe.Pointer(&b.value)).data = unsafe.Pointer(&b.variable)
}

func newArena() *arena {
	a := new(arena)
	for i := range a.numbers {
		a.numbers[i].init()
	}
	for i := range a.strings {
		a.strings[i].init()
	}
	return a
}

func (a *arena) number(n float64) lua.LValue {
	if a.used.numbers == len(a.numbers) {
		return numberValue(n)
	}
	b := &a.numbers[a.used.numbers]
	a.used.numbers++
	b.variable = lua.LNumber(n)
	return b.value
}

// text returns a copy of some bytes, as a string.
func (a *arena) text(text []byte) lua.LValue {
	free := a.bytes[a.used.bytes:]
	if a.used.strings == len(a.strings) || len(text) >= len(free) {
		a.used.discard = true
		return lua.LString(text)
	}
	b := &a.strings[a.used.strings]
	a.used.strings++
	a.used.bytes += copy(free, text)
	b.variable = lua.LString(unsafe.String(&free[0], len(text)))
	return b.value
}

// array returns a table whose elements 1 to n the caller must set, before a
// script sees it. Until then they may be those of an earlier run.
func (a *arena) array(l *lua.LState, n int) *lua.LTable {
	if a.used.arrays == len(a.arrays) || n > maxArenaArray {
		a.used.discard = true
		return l.CreateTable(n, 0)
	}
	table := a.arrays[a.used.arrays]
	if table == nil {
		table = l.CreateTable(n, 0)
		a.arrays[a.used.arrays] = table
	}
	a.used.arrays++
	for last := table.Len(); last > n; last-- {
		table.RawSetInt(last, lua.LNil)
	}
	return table
}

// release keeps a table from being reused. It may be any table.
func (a *arena) release(table *lua.LTable) {
	a.used.discard = a.used.discard || slices.Contains(a.arrays[:a.used.arrays], table)
}

// reset ends a run.
func (a *arena) reset() {
	if a.used.discard {
		clear(a.arrays[:])
	}
	a.used = arenaUse{}
}
