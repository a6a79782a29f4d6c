package script

import (
	"fmt"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"

	"rlserver/internal/number"
)

// A script is compiled as a function whose parameters are its inputs. Most scripts
// use KEYS and ARGV only as in KEYS[1] and tonumber(ARGV[2]). Each such expression
// then becomes a parameter, which saves filling two tables, indexing them, and
// calling tonumber. Any other script could change the tables, so it gets those.

// maxInputs leaves most of a function's 200 registers to the script.
const maxInputs = 16

// An input is a parameter of a compiled script.
type input struct {
	list    string // "KEYS" or "ARGV"
	index   int    // of an element, or 0 for the table
	numeric bool   // the element is passed through tonumber
}

// tableInputs are the inputs of a script that needs KEYS and ARGV as tables.
var tableInputs = []input{{list: "KEYS"}, {list: "ARGV"}}

// name returns the name of the parameter. No script can spell that of an element.
func (in input) name() string {
	switch {
	case in.index == 0:
		return in.list
	case in.numeric:
		return fmt.Sprintf("tonumber(%s[%d])", in.list, in.index)
	}
	return fmt.Sprintf("%s[%d]", in.list, in.index)
}

// isList reports whether a name, in the current scope, is the global KEYS or ARGV.
func (r *rewriter) isList(name string) bool {
	return (name == "KEYS" || name == "ARGV") && !slices.Contains(r.locals, name)
}

// elementInput returns the input that an expression reads, if it is one of the two forms.
func (r *rewriter) elementInput(expr ast.Expr) (in input, ok bool) {
	if call, ok := expr.(*ast.FuncCallExpr); ok && len(call.Args) == 1 && r.libraryValue(call.Func, 1) == sharedLibrary().toNumber {
		expr, in.numeric = call.Args[0], true
	}
	element, ok := expr.(*ast.AttrGetExpr)
	if !ok {
		return in, false
	}
	list, isName := element.Object.(*ast.IdentExpr)
	index, isNumber := element.Key.(*ast.NumberExpr)
	if !isName || !isNumber || !r.isList(list.Value) {
		return in, false
	}
	n, err := strconv.ParseUint(index.Value, 10, 16)
	in.list, in.index = list.Value, int(n)
	return in, err == nil && n > 0
}

// parameter returns the parameter that can stand for an expression, or nil.
func (r *rewriter) parameter(expr ast.Expr) ast.Expr {
	if r.needsTables {
		return nil
	}
	in, ok := r.elementInput(expr)
	if !ok {
		return nil
	}
	r.readsElements = true
	if !slices.Contains(r.inputs, in) {
		r.inputs = append(r.inputs, in)
		r.needsTables = len(r.inputs) > maxInputs
	}
	return at(r, &ast.IdentExpr{Value: in.name()})
}

// list returns the list that an input comes from.
func (v *vm) list(in input) [][]byte {
	if in.list == "KEYS" {
		return v.keys
	}
	return v.args
}

// element returns the bytes of an element of KEYS or ARGV, if there is one.
func (v *vm) element(in input) (text []byte, ok bool) {
	if list := v.list(in); in.index <= len(list) {
		return list[in.index-1], true
	}
	return nil, false
}

// input returns the value of an input in this run.
func (v *vm) input(in input) lua.LValue {
	if in.index == 0 {
		return v.makeTable(in)
	}
	text, ok := v.element(in)
	if !ok {
		return lua.LNil
	}
	if !in.numeric {
		return v.arena.text(text)
	}
	if n, ok := number.ParseInt(text); ok {
		return v.arena.number(float64(n))
	}
	v.poll() // the text may be long
	return v.toNumber(v.arena.text(text))
}

// makeTable makes KEYS or ARGV.
func (v *vm) makeTable(in input) *lua.LTable {
	list := v.list(in)
	if len(list) >= maxArrayLength {
		v.abort(errLongArray)
	}
	table := v.arena.array(v.main, len(list))
	for i, text := range list {
		table.RawSetInt(i+1, v.arena.text(text))
	}
	if in.list == "KEYS" {
		v.keysTable = table
	} else {
		v.argvTable = table
	}
	return table
}

// listTable returns KEYS or ARGV for a script that looks in _G, and nil for other names.
func (v *vm) listTable(name lua.LValue) *lua.LTable {
	switch name {
	case lua.LString("KEYS"):
		return v.keysTable
	case lua.LString("ARGV"):
		return v.argvTable
	}
	return nil
}
