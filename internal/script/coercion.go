package script

import (
	"strings"

	"github.com/yuin/gopher-lua/ast"
)

// Limiters do arithmetic on strings all the time, as in TIME's t[1] * 1000.
// gopher-lua gets there by way of a metamethod, at twice the cost of calling our
// operator directly; but on numbers, that call is the slower way. So the rewriter
// guesses which operands are strings. A wrong guess costs only time, which is why
// it can go by the names of locals and ignore their scope.

// A guess is what an expression probably gives.
type guess uint8

const (
	noGuess guess = iota
	aString
	arrayOfStrings
)

// guess must be given an expression that has not been rewritten.
func (r *rewriter) guess(expr ast.Expr) guess {
	switch e := expr.(type) {
	case *ast.IdentExpr:
		if e.Value == "ARGV" {
			return arrayOfStrings
		}
		return r.guesses[e.Value]
	case *ast.AttrGetExpr:
		if r.guess(e.Object) == arrayOfStrings {
			return aString
		}
	case *ast.FuncCallExpr:
		if len(e.Args) > 0 && r.libraryValue(e.Func, 2) == sharedLibrary().redisCall {
			if name, ok := e.Args[0].(*ast.StringExpr); ok && !strings.HasPrefix(strings.ToUpper(name.Value), "RL.") {
				return arrayOfStrings // if it is an array at all
			}
		}
	}
	return noGuess
}
