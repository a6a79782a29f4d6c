package command

import (
	"slices"
	"sync"

	"rlserver/engine"
	"rlserver/internal/limiter"
)

// An acrossCall is a call that the limiter answers from the client's node, because its
// keys are on several shards. That takes at least one commit, so those that follow each
// other in a pipeline are answered side by side, for as long as they have no key in common.
type acrossCall struct {
	*call
	sharedLocks engine.Locks // of its rules' shared counts

	request limiter.Request
	reply   func() // writes the request's results
	err     error
}

// await is how a command's across handler hands over its request. The router answers
// that later, on whichever shards it needs, and calls reply if there is no error.
func (c *Context) await(r limiter.Request, reply func()) error {
	a := c.reused().across
	a.request, a.reply = r, reply
	return nil
}

// runAcross runs a call that needs several shards, after the client's earlier commands
// have finished. If it was answered beside an earlier call, only its reply is left to write.
func (r *router) runAcross(call *call) error {
	if len(r.answered) == 0 {
		r.session.flush()
		r.answered = r.independentCalls(call)
		r.answerSideBySide(r.answered)
	}
	a := r.answered[0]
	if r.answered = r.answered[1:]; len(r.answered) == 0 {
		r.answered = nil // so that an idle client keeps no requests
	}
	r.ctx.keys = call.keys
	r.ctx.tally.add(call.cmd, 1)
	if a.err == nil {
		a.reply()
	}
	return explain(call.cmd, a.err)
}

// independentCalls returns first, and the calls after it whose order makes no difference.
func (r *router) independentCalls(first *call) []acrossCall {
	s, l := r.session, r.session.service.config.Limiter
	inForce := l.Rules()
	describe := func(call *call) acrossCall {
		if call.cmd.flags&byRules == 0 {
			return acrossCall{call: call}
		}
		return acrossCall{call: call, sharedLocks: l.SharedLocks(inForce, call.keys)}
	}
	calls := []acrossCall{describe(first)}
	at := 0
	for at < len(s.calls) && &s.calls[at] != first {
		at++
	}
	for i := at + 1; i < len(s.calls); i++ {
		call := &s.calls[i]
		if !s.isOrdinary(call) || call.cmd.across == nil || !s.unrestricted && !s.permits(call) {
			break
		}
		next := describe(call)
		if slices.ContainsFunc(calls, next.overlaps) {
			break
		}
		calls = append(calls, next)
	}
	return calls
}

// overlaps reports whether two calls may use the same key. Shared counts are compared only by their locks.
func (a acrossCall) overlaps(b acrossCall) bool {
	return a.sharedLocks&(b.locks|b.sharedLocks) != 0 || b.sharedLocks&a.locks != 0 ||
		slices.ContainsFunc(a.keys, func(key engine.Key) bool { return slices.ContainsFunc(b.keys, key.Equal) })
}

func (r *router) answerSideBySide(calls []acrossCall) {
	c, service, db := r.ctx, r.session.service, r.ctx.tx.DB()
	var running sync.WaitGroup
	defer running.Wait()
	for i := range calls {
		a := &calls[i]
		c.keys, c.reused().across = a.keys, a
		a.err = a.cmd.across(c, a.args)
		c.reused().across = nil
		switch {
		case a.err != nil:
		case i < len(calls)-1:
			running.Go(func() { a.answer(service, db) })
		default:
			a.answer(service, db)
		}
	}
}

func (a *acrossCall) answer(s *Service, db int) {
	defer func() {
		if cause := recover(); cause != nil {
			a.err = s.logPanic(a.cmd, cause)
		}
	}()
	a.err = s.config.Limiter.DoIn(db, a.request)
}
