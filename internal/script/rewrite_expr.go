package script

import (
	"fmt"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// maxConcatParts keeps one call of opConcat within a function's registers.
const maxConcatParts = 50

func (r *rewriter) exprs(list []ast.Expr) []ast.Expr {
	for i, e := range list {
		list[i] = r.expr(e)
	}
	return list
}

func (r *rewriter) expr(expr ast.Expr) ast.Expr {
	defer r.enter(expr)()
	if value := r.libraryValue(expr, 2); value != lua.LNil {
		return r.constant(value)
	}
	if parameter := r.parameter(expr); parameter != nil {
		return parameter
	}
	switch e := expr.(type) {
	case *ast.IdentExpr:
		r.needsTables = r.needsTables || r.isList(e.Value)
	case *ast.NumberExpr:
		n, ok := parseNumber(e.Value)
		if !ok {
			panic(fmt.Sprintf("line %d: malformed number near '%s'", r.line, e.Value))
		}
		e.Value = strconv.FormatFloat(n, 'e', -1, 64)
	case *ast.Comma3Expr:
		r.usesVarargs = true
	case *ast.AttrGetExpr:
		r.slowUnlessLiteral(e.Key)
		e.Object, e.Key = r.expr(e.Object), r.key(e.Key)
	case *ast.TableExpr:
		for _, field := range e.Fields {
			if field.Key != nil {
				if _, named := field.Key.(*ast.StringExpr); !named {
					r.needsWatching() // one index can fill an array
				}
				field.Key, field.Value = r.key(field.Key), single(field.Value)
			}
			field.Value = r.expr(field.Value)
		}
	case *ast.FuncCallExpr:
		r.functionCall(e, false)
	case *ast.FunctionExpr:
		r.function(e)
	default:
		return r.operation(expr)
	}
	return expr
}

func (r *rewriter) functionCall(e *ast.FuncCallExpr, isStatement bool) {
	if r.bindCommand(e, isStatement) {
		return
	}
	if e.Func != nil {
		e.Func = r.callee(e.Func)
	} else {
		e.Receiver = r.expr(e.Receiver)
	}
	e.Args = r.exprs(e.Args)
}

func (r *rewriter) function(e *ast.FunctionExpr) {
	defer r.scope(e.ParList.Names...)()
	r.needsWatching() // it may call itself
	usesVarargs, inFunction := r.usesVarargs, r.inFunction
	r.inFunction = true
	e.Stmts = r.stmts(e.Stmts)
	r.usesVarargs, r.inFunction = usesVarargs, inFunction
}

func (r *rewriter) operation(expr ast.Expr) ast.Expr {
	switch e := expr.(type) {
	case *ast.StringConcatOpExpr:
		var parts []ast.Expr
		for ok := true; ok && len(parts) < maxConcatParts; e, ok = expr.(*ast.StringConcatOpExpr) {
			parts, expr = append(parts, e.Lhs), e.Rhs
		}
		return r.call(opConcat, r.exprs(append(parts, expr))...)
	case *ast.ArithmeticOpExpr:
		direct := e.Operator == "%" || r.guess(e.Lhs) == aString || r.guess(e.Rhs) == aString
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
		if direct {
			return r.call(arithmeticOperators[e.Operator], e.Lhs, e.Rhs)
		}
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.RelationalOpExpr:
		r.slowUnlessLiteral(e.Lhs, e.Rhs)
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		if e.Expr = r.expr(e.Expr); r.mentionsLen {
			return r.call(opLength, e.Expr)
		}
		r.slowSteps++
	}
	return expr
}

// callee is expr for what is called. gopher-lua's error for calling nil names
// nothing, which would hide what a script needs and the library lacks.
func (r *rewriter) callee(e ast.Expr) ast.Expr {
	if field, ok := e.(*ast.AttrGetExpr); ok {
		name, named := field.Key.(*ast.StringExpr)
		if named && r.libraryValue(field.Object, 1).Type() == lua.LTTable && r.libraryValue(e, 2) == lua.LNil {
			return r.constant(newFunction(func(s state) int {
				return s.fail("attempt to call field '%s' (a nil value)", name.Value)
			}))
		}
	}
	return r.expr(e)
}

// slowUnlessLiteral notes a step that hashes or compares its operands. A literal
// among them bounds its time by the length of the source.
func (r *rewriter) slowUnlessLiteral(operands ...ast.Expr) {
	for _, operand := range operands {
		if _, literal := operand.(ast.ConstExpr); literal {
			return
		}
	}
	r.slowSteps++
}

// key is expr for an index, where gopher-lua would compile in a placeholder's text.
func (r *rewriter) key(e ast.Expr) ast.Expr {
	if r.libraryValue(e, 2) != lua.LNil {
		return e
	}
	return single(r.expr(e))
}

// libraryValue returns what a name of up to this many parts, such as redis.call,
// stands for in the library, or nil.
func (r *rewriter) libraryValue(expr ast.Expr, parts int) lua.LValue {
	switch e := expr.(type) {
	case *ast.IdentExpr:
		if !slices.Contains(r.locals, e.Value) {
			r.needsTables = r.needsTables || e.Value == "_G" // which leads to KEYS and ARGV
			return sharedLibrary().globals.RawGetString(e.Value)
		}
	case *ast.AttrGetExpr:
		if key, ok := e.Key.(*ast.StringExpr); ok && parts > 1 {
			if table, ok := r.libraryValue(e.Object, parts-1).(*lua.LTable); ok {
				return table.RawGetString(key.Value)
			}
		}
	}
	return lua.LNil
}

func (r *rewriter) constant(value lua.LValue) ast.Expr {
	name, ok := r.names[value]
	if !ok {
		name = fmt.Sprint(r.placeholder, len(r.names))
		r.names[value], r.constants[lua.LString(name)] = name, value
	}
	return at(r, &ast.StringExpr{Value: name})
}

// call returns a call of an operator, which takes and gives single values.
func (r *rewriter) call(operator *lua.LFunction, args ...ast.Expr) ast.Expr {
	for _, arg := range args {
		single(arg)
	}
	return at(r, &ast.FuncCallExpr{Func: r.constant(operator), Args: args, AdjustRet: true})
}

func (r *rewriter) callStmt(operator *lua.LFunction) ast.Stmt {
	return at(r, &ast.FuncCallStmt{Expr: at(r, &ast.FuncCallExpr{Func: r.constant(operator)})})
}

// single makes an expression give one value, as parentheses do.
func single(expr ast.Expr) ast.Expr {
	switch e := expr.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return expr
}
