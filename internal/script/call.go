package script

import (
	"errors"
	"slices"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"

	"rlserver/internal/number"
)

// callWork is the least that a command counts for in the budget.
const callWork = 512

// A commandCall is redis.call or redis.pcall. The rewriter makes one for each place
// that names either, and binds to it the arguments that need not pass through Lua.
type commandCall struct {
	// words are the first arguments. Any others are the rest of the stack.
	words        []word
	raisesErrors bool
	ignoresReply bool
}

// A word is an argument of a command: a literal, an element of KEYS or ARGV, or, if
// it is neither, the next value on the stack.
type word struct {
	literal []byte
	element input
}

// bindCommand rewrites a call of redis.call or redis.pcall, and reports whether it was one.
func (r *rewriter) bindCommand(e *ast.FuncCallExpr, ignoresReply bool) bool {
	callee, lib := r.libraryValue(e.Func, 2), sharedLibrary()
	if callee != lib.redisCall && callee != lib.redisPcall {
		return false
	}
	call := &commandCall{raisesErrors: callee == lib.redisCall, ignoresReply: ignoresReply}
	var onStack []ast.Expr
	for i, arg := range e.Args {
		if literal, ok := arg.(*ast.StringExpr); ok {
			call.words = append(call.words, word{literal: slices.Clip([]byte(literal.Value))})
		} else if in, ok := r.elementInput(arg); ok && !in.numeric && !r.needsTables {
			r.readsElements = true
			call.words = append(call.words, word{element: in})
		} else if i < len(e.Args)-1 {
			call.words, onStack = append(call.words, word{}), append(onStack, single(r.expr(arg)))
		} else { // it may give any number of values
			onStack = append(onStack, r.expr(arg))
		}
	}
	e.Func, e.Args = r.constant(newFunction(call.run)), onStack
	return true
}

func (c *commandCall) run(s state) int {
	v := s.vm
	reply := &v.reply
	reply.reset()
	reply.ignored = c.ignoresReply
	if problem := v.readWords(s, c.words); problem != "" {
		reply.Error(problem)
	} else if err := v.host.Call(v.words, reply); err != nil {
		v.stoppedByHost = true
		v.abort(err)
	}
	if reply.bytes > maxHeapBytes {
		v.abort(errors.New("a command's reply was too large"))
	}
	if reply.tooLong && !c.ignoresReply {
		v.abort(errLongArray)
	}
	v.work(callWork + reply.bytes)
	if reply.failed && c.raisesErrors {
		return s.raise(reply.value)
	}
	return s.returns(reply.value)
}

// readWords sets v.words to the arguments of a command, or says why it cannot.
func (v *vm) readWords(s state, bound []word) (problem string) {
	const badType = "ERR Lua redis lib command arguments must be strings or integers"
	v.buffer, v.words = v.buffer[:0], v.words[:0]
	size, next, top := 0, 1, s.GetTop()
	for i := 0; i < len(bound) || next <= top; i++ {
		var text []byte
		ok := true
		switch {
		case i < len(bound) && bound[i].literal != nil:
			text = bound[i].literal
		case i < len(bound) && bound[i].element.index > 0:
			text, ok = v.element(bound[i].element)
		default:
			text, ok = v.buffered(s.Get(next))
			next++
		}
		if !ok {
			return badType
		}
		v.checkLength(size, len(text))
		size += len(text)
		v.words = append(v.words, text)
	}
	if len(v.words) == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	v.work(len(v.words) + size/bytesPerWork)
	return ""
}

// buffered appends a string or a number to v.buffer, and returns that part of it.
func (v *vm) buffered(value lua.LValue) (text []byte, ok bool) {
	start := len(v.buffer)
	switch value := value.(type) {
	case lua.LString:
		v.checkLength(start, len(value))
		v.buffer = append(v.buffer, value...)
	case lua.LNumber:
		v.buffer = number.AppendFloat(v.buffer, float64(value)+0) // adding 0 makes -0 into 0
	default:
		return nil, false
	}
	return v.buffer[start:], true
}
