package script

import (
	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/number"
)

// A replyBuilder is the resp.Replier of a command that a script calls. It makes
// the Lua value of the RESP2 reply directly, with no bytes in between.
type replyBuilder struct {
	vm      *vm
	value   lua.LValue
	open    []openArray // innermost last
	bytes   int
	failed  bool // value is an error
	ignored bool // the script drops value
}

type openArray struct {
	table *lua.LTable
	left  int
}

func (b *replyBuilder) reset() { b.value, b.open, b.bytes, b.failed = nil, b.open[:0], 0, false }

func (b *replyBuilder) add(v lua.LValue) {
	b.bytes += 16
	if len(b.open) == 0 {
		b.value = v
		return
	}
	last := &b.open[len(b.open)-1]
	last.table.Append(v)
	if last.left--; last.left == 0 {
		b.open = b.open[:len(b.open)-1]
	}
}

func (b *replyBuilder) Array(n int) {
	table := b.vm.main.CreateTable(n, 0)
	if b.add(table); n > 0 {
		b.open = append(b.open, openArray{table, n})
	}
}

// Error replaces all that has been written.
func (b *replyBuilder) Error(s string) {
	b.reset()
	b.value, b.failed = b.vm.field("err", s), true
}

// OK avoids making a table, which takes several allocations. A script can tell
// two replies apart, so the one that is kept is given out once in a run.
func (b *replyBuilder) OK() {
	switch v := b.vm; {
	case b.ignored:
		b.add(lua.LTrue)
	case v.statusOKGiven:
		b.Status("OK")
	default:
		if v.statusOK == nil {
			v.statusOK = v.field("ok", "OK")
		}
		v.statusOKGiven = true
		b.add(v.statusOK)
	}
}

func (b *replyBuilder) Bulk(s []byte) {
	if b.bytes += len(s); b.bytes > maxHeapBytes { // and the script is about to be cut short
		s = nil
	}
	b.add(b.vm.recent.text(s))
}

func (b *replyBuilder) Ints(ns ...int64) {
	b.Array(len(ns))
	for _, n := range ns {
		b.Int(n)
	}
}

func (b *replyBuilder) Strings(ss ...string) {
	for _, s := range ss {
		b.String(s)
	}
}

func (b *replyBuilder) Double(f float64) {
	var digits [32]byte
	b.Bulk(number.AppendFloat(digits[:0], f))
}

func (b *replyBuilder) Status(s string)  { b.add(b.vm.field("ok", s)) }
func (b *replyBuilder) Int(n int64)      { b.add(b.vm.recent.number(float64(n))) }
func (b *replyBuilder) String(s string)  { b.add(lua.LString(s)) }
func (b *replyBuilder) Text(s []byte)    { b.Bulk(s) }
func (b *replyBuilder) Decimal(s []byte) { b.Bulk(s) }
func (b *replyBuilder) Map(n int)        { b.Array(2 * n) }
func (b *replyBuilder) Set(n int)        { b.Array(n) }
func (b *replyBuilder) Null()            { b.add(lua.LFalse) }
func (b *replyBuilder) NullArray()       { b.add(lua.LFalse) }
func (b *replyBuilder) RESP3() bool      { return false }

// field returns a table with one field.
func (v *vm) field(name, text string) *lua.LTable {
	table := v.main.CreateTable(0, 1)
	table.RawSetString(name, lua.LString(text))
	return table
}
