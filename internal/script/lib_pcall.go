package script

import lua "github.com/yuin/gopher-lua"

const maxPcallDepth = 100

func raiseError(s state) int {
	if level := s.integerOr(2, 1); level > 0 && isText(s.Get(1)) {
		return s.raise(lua.LString(s.where(level) + s.text(1)))
	}
	return s.raise(s.Get(1))
}

func pcall(s state) int {
	s.value(1)
	raised := protect(s)
	if raised == nil {
		return s.GetTop()
	}
	if text, ok := errorText(raised); ok { // scripts written for Redis 6 expect a string
		raised = lua.LString(text)
	}
	return s.returns(lua.LFalse, raised)
}

func xpcall(s state) int {
	handler := s.value(2)
	s.SetTop(1)
	raised := protect(s)
	if raised == nil {
		return s.GetTop()
	}
	s.returns(handler, raised)
	if raised = protect(s); raised != nil {
		return s.returns(lua.LFalse, raised)
	}
	s.SetTop(2)
	return s.returns(lua.LFalse, s.Get(2))
}

// protect calls the function and arguments on the stack, and replaces them with
// true and its results. On an error it empties the stack and returns the value.
//
// The call runs on a stack of its own. On an error gopher-lua detaches every
// closure on the stack from the locals that it shares, not only those it unwinds.
func protect(s state) (raised lua.LValue) {
	v := s.vm
	if v.nesting == maxPcallDepth {
		v.abort(errTooDeep)
	}
	if v.nesting == len(v.threads) {
		thread, _ := s.NewThread() // its context is replaced, so there is none to cancel
		thread.SetContext(&v.watchdog)
		v.threads = append(v.threads, thread)
	}
	thread := v.threads[v.nesting]
	s.XMoveTo(thread, s.GetTop())
	v.nesting++
	err := thread.PCall(thread.GetTop()-1, lua.MultRet, nil)
	v.nesting--
	if err == nil {
		s.Push(lua.LTrue)
		thread.XMoveTo(s.LState, thread.GetTop())
		return nil
	}
	if raised = v.caught(apiError(err)); v.aborted != nil {
		v.abort(v.aborted)
	}
	return raised
}
