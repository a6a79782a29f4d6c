package script

import (
	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/number"
)

// A replyBuilder is the resp.Replier of a command that a script calls. It makes
// the Lua value of the reply directly, with no bytes in between.
type replyBuilder struct {
	vm      *vm
	value   lua.LValue
	open    []aggregate // innermost last
	bytes   int
	failed  bool // value is an error
	tooLong bool // value has an array that Lua could not index
	ignored bool // the script drops value
}

// An aggregate is an array, map or set that is being filled.
type aggregate struct {
	kind         aggregateKind
	table        *lua.LTable
	filled, size int        // in values, of which a map has two for each field
	key          lua.LValue // of a map, until its value comes
}

type aggregateKind uint8

const (
	arrayKind aggregateKind = iota
	mapKind
	setKind
)

func (b *replyBuilder) reset() {
	*b = replyBuilder{vm: b.vm, open: b.open[:0], ignored: b.ignored}
}

func (b *replyBuilder) add(v lua.LValue) {
	b.bytes += 16
	if len(b.open) == 0 {
		b.value = v
		return
	}
	last := &b.open[len(b.open)-1]
	last.filled++
	switch {
	case last.kind == arrayKind:
		last.table.RawSetInt(last.filled, v)
	case last.kind == setKind:
		last.table.RawSet(v, lua.LTrue)
	case last.filled%2 == 1:
		last.key = v
	default:
		last.table.RawSet(last.key, v)
	}
	if last.filled == last.size {
		*last = aggregate{}
		b.open = b.open[:len(b.open)-1]
	}
}

// start adds a value, and sends the next values to the aggregate inside it.
func (b *replyBuilder) start(v lua.LValue, inside aggregate) {
	b.add(v)
	if inside.size > 0 {
		b.open = append(b.open, inside)
	}
}

func (b *replyBuilder) Array(n int) {
	b.tooLong = b.tooLong || n >= maxArrayLength
	table := b.vm.arena.array(b.vm.main, n)
	b.start(table, aggregate{kind: arrayKind, table: table, size: n})
}

func (b *replyBuilder) Map(n int) { b.keyed("map", mapKind, 2*n) }
func (b *replyBuilder) Set(n int) { b.keyed("set", setKind, n) }

// keyed starts {map={...}} or {set={...}}, which in RESP2 are arrays.
func (b *replyBuilder) keyed(name string, kind aggregateKind, size int) {
	if !b.RESP3() {
		b.Array(size)
		return
	}
	table := b.vm.main.CreateTable(0, 0)
	b.start(b.vm.field(name, table), aggregate{kind: kind, table: table, size: size})
}

// Error replaces all that has been written.
func (b *replyBuilder) Error(s string) {
	b.reset()
	b.value, b.failed = b.vm.field("err", lua.LString(s)), true
}

// OK reuses one table, since making a table takes several allocations. Only the first
// OK of a run gets it, because a script can compare two replies by identity.
func (b *replyBuilder) OK() {
	switch v := b.vm; {
	case b.ignored:
		b.add(lua.LTrue)
	case v.statusOKGiven:
		b.Status("OK")
	default:
		if v.statusOK == nil {
			v.statusOK = v.field("ok", lua.LString("OK"))
		}
		v.statusOKGiven = true
		b.add(v.statusOK)
	}
}

func (b *replyBuilder) Bulk(s []byte) { b.add(b.text(s)) }

func (b *replyBuilder) text(s []byte) lua.LValue {
	if b.bytes += len(s); b.bytes > maxHeapBytes { // and the script is about to be cut short
		s = nil
	}
	return b.vm.arena.text(s)
}

func (b *replyBuilder) Text(s []byte) {
	if !b.RESP3() {
		b.Bulk(s)
		return
	}
	fields := b.vm.field("string", b.text(s))
	fields.RawSetString("format", lua.LString("txt"))
	b.add(b.vm.field("verbatim_string", fields))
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
	b.Decimal(number.AppendFloat(digits[:0], f))
}

func (b *replyBuilder) Decimal(s []byte) {
	value := b.text(s)
	if b.RESP3() {
		value = b.vm.field("double", b.vm.toNumber(value))
	}
	b.add(value)
}

func (b *replyBuilder) Null() {
	if b.RESP3() {
		b.add(lua.LNil)
	} else {
		b.add(lua.LFalse)
	}
}

func (b *replyBuilder) Status(s string) { b.add(b.vm.field("ok", lua.LString(s))) }
func (b *replyBuilder) Int(n int64)     { b.add(b.vm.arena.number(float64(n))) }
func (b *replyBuilder) String(s string) { b.add(lua.LString(s)) }
func (b *replyBuilder) NullArray()      { b.Null() }
func (b *replyBuilder) RESP3() bool     { return b.vm.resp3 }

// field returns a table with one field.
func (v *vm) field(name string, value lua.LValue) *lua.LTable {
	table := v.main.CreateTable(0, 1)
	table.RawSetString(name, value)
	return table
}
