package script

import lua "github.com/yuin/gopher-lua"

// A text is a string being put together, within the budget.
type text struct {
	state
	bytes []byte
}

// newText borrows the interpreter's buffer until finish.
func (s state) newText() text {
	t := text{s, s.vm.buffer[:0]}
	s.vm.buffer = nil
	return t
}

func (t *text) add(part string) {
	t.vm.allocate(len(t.bytes), len(part))
	t.bytes = append(t.bytes, part...)
}

// addValue adds a string or a number, and reports whether v was one.
func (t *text) addValue(v lua.LValue) bool {
	switch v := v.(type) {
	case lua.LNumber:
		t.vm.allocate(len(t.bytes), 1)
		t.bytes = appendNumber(t.bytes, float64(v))
	case lua.LString:
		t.add(string(v))
	default:
		return false
	}
	return true
}

func (t *text) finish() lua.LValue {
	t.vm.buffer = t.bytes
	return t.vm.arena.text(t.bytes)
}
