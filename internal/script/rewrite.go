package script

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

const (
	maxNesting = 500
	// maxUnwatchedSteps is the most slow steps that a script may take with no look
	// at the budget. Looking before every instruction would slow a typical limiter,
	// which has no loop and few such steps.
	maxUnwatchedSteps = 8
)

// A rewriter turns a script's syntax tree into one that gopher-lua runs rightly.
// This file has the statements, and rewrite_expr.go the expressions.
//
//	a, b = b, a         goes through temporaries: gopher-lua assigns as it goes
//	local f = function  does not see itself
//	t[k] = v            checks that t is not one of the shared tables
//	global = v          raises an error
//	for i = 1, '3'      converts its bounds
//	a .. b, a % b, #a   call our own operators
//	010                 is ten
//	math.floor          becomes a constant, since it cannot change
//	redis.call(...)     has its literal arguments bound; see call.go
//	ARGV[1] * 2         calls our own operator; see coercion.go
//	ARGV[1]             becomes a parameter; see inputs.go
//	return {a, b}       makes no table; see arrayResult
type rewriter struct {
	locals []string // in scope, innermost last
	depth  int
	line   int
	// slowSteps is the most instructions that the script can run whose time
	// depends on the size of a value.
	slowSteps int
	// mentionsLen is set if the source has "__len". Other scripts keep the faster #.
	mentionsLen bool

	// A syntax tree can hold no constant but a string or a number. So others
	// are compiled as strings that no script could guess, and then linked.
	placeholder string
	constants   map[lua.LValue]lua.LValue
	names       map[lua.LValue]string
	usesVarargs bool

	inputs []input
	// needsTables is set once the script is known to need KEYS and ARGV as tables.
	needsTables bool
	// readsElements is set once an element of KEYS or ARGV has been compiled without its
	// table. If needsTables is set after that, the script must be rewritten again.
	readsElements bool

	guesses    map[string]guess // by the name of a local
	inFunction bool             // not at the top level of the script
}

func newRewriter(source string, needsTables bool) *rewriter {
	return &rewriter{
		mentionsLen: strings.Contains(source, "__len"),
		needsTables: needsTables,
		guesses:     make(map[string]guess),
		placeholder: rand.Text(),
		constants:   make(map[lua.LValue]lua.LValue),
		names:       make(map[lua.LValue]string),
	}
}

// at gives a new node the line of what it stands for.
func at[T ast.PositionHolder](r *rewriter, node T) T {
	node.SetLine(r.line)
	node.SetLastLine(r.line)
	return node
}

// chunk returns a chunk whose only function is the script.
func (r *rewriter) chunk(stmts []ast.Stmt) []ast.Stmt {
	body := r.block(stmts)
	if r.needsTables {
		if r.readsElements {
			panic("the script has to be rewritten again, with KEYS and ARGV as tables")
		}
		r.inputs = tableInputs
	}
	parameters := &ast.ParList{HasVargs: r.usesVarargs}
	for _, in := range r.inputs {
		parameters.Names = append(parameters.Names, in.name())
	}
	main := at(r, &ast.FunctionExpr{ParList: parameters, Stmts: body})
	return []ast.Stmt{at(r, &ast.ReturnStmt{Exprs: []ast.Expr{main}})}
}

// link puts the real constants into compiled code, and repairs it.
func (r *rewriter) link(proto *lua.FunctionProto) {
	repairConstructors(proto.Code)
	trim(proto)
	for i, c := range proto.Constants {
		if value, ok := r.constants[c]; ok {
			proto.Constants[i] = value
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		r.link(inner)
	}
}

// trim frees the 17 KB that gopher-lua sets aside for each function, however short.
func trim(p *lua.FunctionProto) {
	p.Code, p.Constants, p.FunctionPrototypes = slices.Clone(p.Code), slices.Clone(p.Constants), slices.Clone(p.FunctionPrototypes)
	p.DbgSourcePositions, p.DbgCalls = slices.Clone(p.DbgSourcePositions), slices.Clone(p.DbgCalls)
}

// enter notes a node's line and depth, and returns a function that restores the depth.
func (r *rewriter) enter(node ast.PositionHolder) (leave func()) {
	if r.depth++; r.depth > maxNesting {
		panic("chunk has too many syntax levels")
	}
	if node.Line() > 0 {
		r.line = node.Line()
	}
	return func() { r.depth-- }
}

// scope declares locals until the function that it returns is called.
func (r *rewriter) scope(names ...string) (end func()) {
	outer := len(r.locals)
	r.locals = append(r.locals, names...)
	return func() { r.locals = r.locals[:outer] }
}

// needsWatching notes something whose cost the source sets no useful bound on.
func (r *rewriter) needsWatching() { r.slowSteps = maxUnwatchedSteps + 1 }

func (r *rewriter) block(stmts []ast.Stmt) []ast.Stmt {
	defer r.scope()()
	return r.stmts(stmts)
}

// loopBody is block for the body of a loop.
func (r *rewriter) loopBody(stmts []ast.Stmt, locals ...string) []ast.Stmt {
	defer r.scope(locals...)()
	polls := false
	for i, s := range stmts {
		polls = polls || r.alwaysPolls(s)
		stmts[i] = r.stmt(s)
	}
	if !polls {
		r.needsWatching()
	}
	return stmts
}

// alwaysPolls reports whether a statement is sure to call a function written in Go,
// all of which check the budget.
func (r *rewriter) alwaysPolls(stmt ast.Stmt) bool {
	switch s := stmt.(type) {
	case *ast.FuncCallStmt:
		return r.callsLibrary(s.Expr)
	case *ast.LocalAssignStmt:
		return slices.ContainsFunc(s.Exprs, r.callsLibrary)
	case *ast.AssignStmt:
		_, isField := s.Lhs[0].(*ast.AttrGetExpr) // which calls opWritable
		return isField
	}
	return false
}

// callsLibrary reports whether an expression is a call of a library function
// that will still be one when it is rewritten.
func (r *rewriter) callsLibrary(expr ast.Expr) bool {
	call, isCall := expr.(*ast.FuncCallExpr)
	_, isInput := r.elementInput(expr)
	return isCall && !isInput && r.libraryValue(call.Func, 2).Type() == lua.LTFunction
}

func (r *rewriter) stmts(list []ast.Stmt) []ast.Stmt {
	for i, s := range list {
		list[i] = r.stmt(s)
	}
	return list
}

func (r *rewriter) stmt(stmt ast.Stmt) ast.Stmt {
	defer r.enter(stmt)()
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		return r.assign(s.Lhs, s.Rhs)
	case *ast.FuncDefStmt:
		return r.defineFunction(s)
	case *ast.GenericForStmt:
		return r.genericFor(s)
	case *ast.LocalAssignStmt:
		r.declare(s)
	case *ast.FuncCallStmt:
		r.functionCall(s.Expr.(*ast.FuncCallExpr), true)
	case *ast.DoBlockStmt:
		s.Stmts = r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition, s.Then, s.Else = r.expr(s.Condition), r.block(s.Then), r.block(s.Else)
	case *ast.WhileStmt:
		s.Condition, s.Stmts = r.expr(s.Condition), r.loopBody(s.Stmts)
	case *ast.RepeatStmt:
		defer r.scope()() // the condition sees the body's locals
		r.needsWatching()
		s.Stmts = r.stmts(s.Stmts)
		s.Condition = r.expr(s.Condition)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = r.bound(s.Init), r.bound(s.Limit), r.bound(s.Step)
		s.Stmts = r.loopBody(s.Stmts, s.Name)
	case *ast.ReturnStmt:
		s.Exprs = r.results(r.exprs(s.Exprs))
	case *ast.BreakStmt:
	default:
		panic(fmt.Sprintf("line %d: Lua 5.1 has no goto", r.line))
	}
	return stmt
}

// results turns the script's own "return {a, b}" into "return arrayResult, a, b".
func (r *rewriter) results(values []ast.Expr) []ast.Expr {
	if r.inFunction || len(values) != 1 {
		return values
	}
	table, ok := values[0].(*ast.TableExpr)
	if !ok || len(table.Fields) >= lua.FieldsPerFlush { // more would take more registers than the table
		return values
	}
	flat := []ast.Expr{r.constant(arrayResult)}
	for _, field := range table.Fields {
		if field.Key != nil {
			return values
		}
		flat = append(flat, field.Value)
	}
	return flat
}

func (r *rewriter) declare(s *ast.LocalAssignStmt) {
	if len(s.Names) == 1 && len(s.Exprs) == 1 {
		// The parser gives "local function f" and "local f = function" the same
		// tree, except that only the first has a last line.
		if _, ok := s.Exprs[0].(*ast.FunctionExpr); ok && s.LastLine() > 0 {
			r.locals = append(r.locals, s.Names...)
		} else if ok { // with a second value, the compiler does not let it see itself
			s.Exprs = append(s.Exprs, at(r, &ast.NilExpr{}))
		}
	}
	for i, name := range s.Names[:min(len(s.Names), len(s.Exprs))] {
		r.guesses[name] = r.guess(s.Exprs[i])
	}
	s.Exprs = r.exprs(s.Exprs)
	r.locals = append(r.locals, s.Names...)
}

func (r *rewriter) bound(e ast.Expr) ast.Expr {
	switch e.(type) {
	case nil:
		return nil
	case *ast.NumberExpr, *ast.UnaryLenOpExpr:
		return r.expr(e)
	}
	return r.call(opBound, r.expr(e))
}

// genericFor names all three of the loop's values. gopher-lua does not clear
// those that are left out.
func (r *rewriter) genericFor(s *ast.GenericForStmt) ast.Stmt {
	var t temporaries
	s.Exprs = t.hold(r, 3, r.exprs(s.Exprs)...)
	s.Stmts = r.loopBody(s.Stmts, s.Names...)
	return t.then(r, s)
}

func (r *rewriter) defineFunction(s *ast.FuncDefStmt) ast.Stmt {
	target := s.Name.Func
	if target == nil {
		target = at(r, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(r, &ast.StringExpr{Value: s.Name.Method})})
		s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
	}
	return r.assign([]ast.Expr{target}, []ast.Expr{s.Func})
}

// assign works out the targets, then the values, and only then assigns.
func (r *rewriter) assign(targets, values []ast.Expr) ast.Stmt {
	var t temporaries
	for _, target := range targets {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			held := t.hold(r, 2, r.expr(field.Object), r.key(field.Key))
			field.Object, field.Key = r.call(opWritable, held...), held[1]
		}
	}
	values = t.hold(r, len(targets), r.exprs(values)...)

	var assignments []ast.Stmt
	for i, target := range slices.Backward(targets) {
		name, isName := target.(*ast.IdentExpr)
		if isName {
			delete(r.guesses, name.Value)
		}
		if isName && !slices.Contains(r.locals, name.Value) {
			assignments = append(assignments, r.callStmt(opSetGlobal))
		} else {
			assignments = append(assignments, at(r, &ast.AssignStmt{Lhs: targets[i : i+1], Rhs: values[i : i+1]}))
		}
	}
	return t.then(r, assignments...)
}

// temporaries are locals with names that no script can spell.
type temporaries struct {
	declarations []ast.Stmt
	count        int
}

// hold evaluates values into n temporaries, and returns those.
func (t *temporaries) hold(r *rewriter, n int, values ...ast.Expr) []ast.Expr {
	declaration := at(r, &ast.LocalAssignStmt{Exprs: values})
	held := make([]ast.Expr, n)
	for i := range held {
		t.count++
		name := fmt.Sprintf("(temporary %d)", t.count)
		declaration.Names, held[i] = append(declaration.Names, name), at(r, &ast.IdentExpr{Value: name})
	}
	t.declarations = append(t.declarations, declaration)
	return held
}

// then returns a block of the declarations, followed by stmts.
func (t *temporaries) then(r *rewriter, stmts ...ast.Stmt) ast.Stmt {
	return at(r, &ast.DoBlockStmt{Stmts: append(t.declarations, stmts...)})
}
