package command

import (
	"errors"
	"fmt"
	"strings"

	"rlserver/engine"
	"rlserver/internal/budget"
)

const (
	maxQueuedBytes = 64 << 20
	// queuedArgBytes is what an argument is taken to cost beyond its length.
	queuedArgBytes = 64
	// watchedKeyBytes is what a watched key is taken to cost.
	watchedKeyBytes = 128
	// queueChunkBytes is the most that is allocated at once for small arguments.
	queueChunkBytes = 64 << 10
)

const errNoClientMemory codedError = "OOM clients hold all the memory that --maxmemory leaves for them: send less at a time, or try again"

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	open, aborted bool
	*queue        // nil until the session's first MULTI
}

// A queue is the commands of a transaction.
type queue struct {
	calls  []call
	size   int
	memory budget.Claim

	// What the calls point into. The words that a session is given do not last until EXEC.
	chunk []byte
	args  [][]byte
	keys  []engine.Key
}

// empty forgets the queued commands, and keeps the buffers of a small transaction.
func (t *transaction) empty() {
	if t.queue == nil {
		return
	}
	if t.size > budget.SmallBytes {
		t.calls, t.chunk, t.args, t.keys = nil, nil, nil, nil
		t.memory.Set(0)
	}
	t.calls, t.chunk, t.args, t.keys, t.size = t.calls[:0], t.chunk[:0], t.args[:0], t.keys[:0], 0
}

// keep copies a word. A full chunk is left to the words in it, and never copied.
func (t *transaction) keep(word []byte) []byte {
	if len(word) > cap(t.chunk)-len(t.chunk) {
		t.chunk = make([]byte, 0, max(len(word), min(2*cap(t.chunk)+queuedArgBytes, queueChunkBytes)))
	}
	t.chunk = append(t.chunk, word...)
	return t.chunk[len(t.chunk)-len(word):]
}

// refuse replies to a call that may not run. That aborts an open transaction.
func (s *Session) refuse(cmd *command, err error) {
	if cmd != nil && cmd.route == toTransaction && s.Authenticated() {
		s.endTransaction()
		err = codedError("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(errorText(err), "ERR "))
	} else if s.multi.open {
		s.multi.aborted = true
		s.multi.empty()
	}
	s.Fail(err)
}

// begin opens a transaction.
func (s *Session) begin() {
	if s.multi.queue == nil {
		s.multi.queue = &queue{memory: s.account.NewClaim()}
	}
	s.multi.open = true
}

// enqueue adds a call to the open transaction, or aborts that if there is no memory.
func (s *Session) enqueue(queued *call) {
	t := &s.multi
	size := t.size + wordsSize(queued.args) + queuedArgBytes*len(queued.args)
	switch {
	case t.aborted: // it will never run, so it need not be kept
	case t.size > maxQueuedBytes:
		s.refuse(queued.cmd, fmt.Errorf("the transaction is over its limit of %d MiB", maxQueuedBytes>>20))
		return
	case !t.memory.Grow(size):
		s.refuse(queued.cmd, errNoClientMemory)
		return
	default:
		first := len(t.args)
		for _, arg := range queued.args {
			t.args = append(t.args, t.keep(arg))
		}
		t.calls, t.size = append(t.calls, call{cmd: queued.cmd, args: t.args[first:]}), size
		t.keys = t.calls[len(t.calls)-1].findKeys(t.keys)
	}
	s.wire.Status("QUEUED")
}

// exec hands the queued commands to the backend, as one call.
func (s *Session) exec(exec *call) {
	switch t := &s.multi; {
	case !t.open:
		s.Fail(errors.New("EXEC without MULTI"))
		return
	case t.aborted:
		s.Fail(codedError("EXECABORT Transaction discarded because of previous errors."))
	default:
		// Send the earlier replies first, or EXEC would reserve its room on top of them.
		if s.wire.Len() > budget.SmallBytes/2 && s.wire.Memory.Tight() {
			s.flush()
		}
		s.ctx.queued, exec.keys = t.calls, t.keys
		s.backend.run(exec)
		s.ctx.queued, exec.keys = nil, nil
	}
	s.endTransaction()
}

func (s *Session) watch(call *call) {
	switch {
	case s.multi.open:
		s.Fail(errors.New("WATCH inside MULTI is not allowed"))
	case !s.watched.Grow(min(s.watched.Bytes()+watchedKeyBytes*len(call.keys), watchedKeyBytes*engine.MaxWatches)):
		s.Fail(errNoClientMemory)
	default:
		s.backend.run(call)
	}
}

// endTransaction forgets what is queued and watched.
func (s *Session) endTransaction() {
	s.multi.empty()
	s.ctx.keys = nil
	s.ctx.tx.ForgetKeys()
	s.multi.open, s.multi.aborted = false, false
	s.unwatch()
}

func (s *Session) unwatch() {
	s.backend.unwatch()
	s.watched.Set(0)
}
