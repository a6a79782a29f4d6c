package command

import (
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/resp"
	"rlserver/rules"
)

// A Context is all that a handler can reach: a transaction on one shard, the keys
// of its command, and somewhere to reply. It is the same whether the command came
// from a client of this node, from another node, from EXEC or from a script.
type Context struct {
	service *Service
	site    *keyspace.Site
	tx      *engine.Tx
	now     engine.Instant

	cmd  *command     // the command that is running, or ran last
	keys []engine.Key // its keys
	wire *resp.Writer
	out  resp.Replier // the wire, or a script that is waiting for a reply

	// user is whose command it is, and nil if the client has to log in. On a leader,
	// it and client are set only for a command with needsUser.
	user   *acl.User
	client []byte        // see clientAddr
	audits []slog.Record // not yet logged

	// session is only for the handlers of commands that are routed toSession.
	session *Session
	// queued is the commands of the transaction, for EXEC.
	queued []call
	// unwatch ends the client's WATCH.
	unwatch func()
	// listening is set if replies could be mistaken for messages.
	listening bool
	// atomic is set inside EXEC and scripts, which hold locks across commands.
	atomic bool
	// rules are those that EXEC took its locks by. They are nil outside it.
	rules *rules.Rules
	// rest is how long to delay the reply, after a script was cut short; see restFactor.
	rest time.Duration

	parser  parser
	matches *rules.Batch // nil until a pipeline has met many rules
	script  scriptHost
	tally   tally

	// These are kept so that a decision allocates nothing.
	requests    *requests // nil until it is needed, to keep an idle connection small
	intBuffer   [5]int64
	digitBuffer [40]byte
}

// requests are the limiter's requests, and other buffers, which a Context uses again for each command.
type requests struct {
	group limiter.Group
	check limiter.Check
	scan  *scanBuffers // nil until it is needed
	// across is the call that is being parsed by its command's across handler; see await.
	across *acrossCall
}

func (c *Context) reused() *requests {
	if c.requests == nil {
		c.requests = new(requests)
	}
	return c.requests
}

// open readies c to run commands on a site.
func (c *Context) open(s *Service, site *keyspace.Site, wire *resp.Writer) {
	if c.service != s {
		c.service, c.parser, c.tally = s, parser{table: s.table}, s.counters.newTally()
	}
	c.site, c.tx, c.wire, c.out = site, site.Tx, wire, wire
}

// answer runs a call and writes its reply, or an error.
func (c *Context) answer(call *call) {
	start := c.wire.Len()
	if err := c.invoke(call); err != nil || c.wire.Full() {
		c.replace(start, err)
	}
}

// tryAnswer is answer for a call that can wait for memory. If its reply found no
// room, it has changed and written nothing, and returns how much the wire needs.
func (c *Context) tryAnswer(call *call) (needed int) {
	start := c.wire.Len()
	err := c.invoke(call)
	switch {
	case !c.wire.Full():
		if err != nil {
			c.replace(start, err)
		}
	case c.wire.Needed()-start <= resp.MaxBytes:
		needed = c.wire.Needed() - start
		c.wire.Truncate(start)
		c.tally.add(call.cmd, -1)
	default:
		c.replace(start, err)
	}
	return needed
}

// awaitReply waits for the memory that tryAnswer asked for. earlierWaits is how often
// the same call has waited before. If it returns false, the caller runs the call a
// last time with answer, which replies with an error if the memory is still lacking.
func awaitReply(w *resp.Writer, needed, earlierWaits int) (again bool) {
	const maxWaits = 8
	if earlierWaits > 0 { // the reply was larger than the last estimate, and may be again
		needed = max(needed, min(2*needed, w.Memory.Most()))
	}
	return w.Memory.Await(needed) == nil && earlierWaits < maxWaits
}

// replace puts an error in the place of the reply that begins at start.
func (c *Context) replace(start int, err error) {
	if err == nil {
		err = c.overflow()
	}
	c.wire.Truncate(start)
	c.fail(err)
}

// overflow returns an error if the reply so far did not fit.
func (c *Context) overflow() error {
	switch {
	case !c.wire.Full():
		return nil
	case c.wire.Needed() > resp.MaxBytes:
		return errReplyTooLong
	}
	return errReplyNoMemory
}

// invoke runs a call, whether it is from a client, a transaction or a script.
func (c *Context) invoke(call *call) (err error) {
	cmd := call.cmd
	if cmd != c.tally.cmd {
		return c.invokeFirst(call)
	}
	c.tally.calls++
	c.cmd, c.keys = cmd, call.keys
	run := func() { err = cmd.run(c, call.args) }
	switch {
	case cmd.flags&ownLocking != 0:
		run()
		if !c.atomic {
			c.now = c.site.Engine.Now() // it may have been long
		}
	case cmd.flags&writes == 0:
		c.tx.Run(call.locks, c.now, func() {
			if run(); err == nil {
				c.countLookups()
			}
		})
	default:
		if full := c.tx.Change(call.locks, c.now, run); full != nil {
			return full
		}
	}
	if err != nil {
		return c.failed(call, err)
	}
	return nil
}

// fail writes an error for the client.
func (c *Context) fail(err error) {
	c.service.warnOfCrossSlot(c.cmd, err)
	c.service.writeError(c.wire, err)
}

func (s *Service) writeError(w *resp.Writer, err error) {
	text := errorText(err)
	s.CountError(text)
	w.Error(text)
	switch {
	case errors.Is(err, engine.ErrFull):
		s.warnings.Warn("refusing calls that need more memory: raise --maxmemory", "maxmemory_for_keys", s.config.Clock.Memory().Limit())
	case errors.Is(err, engine.ErrKeyTooLong):
		s.warnings.Warn("a client used a key that is too long; if its limiter fails open, it is not limiting", "error", err)
	}
}

// panicked logs a handler's panic, and puts an error in the place of its reply.
func (c *Context) panicked(cause any, replyStart int) {
	c.out, c.atomic = c.wire, false
	c.replace(replyStart, c.service.logPanic(c.cmd, cause))
}

// logPanic returns the error for the client.
func (s *Service) logPanic(cmd *command, cause any) error {
	s.config.Logger.Error("a command panicked", "command", cmd.String(), "panic", cause, "stack", string(debug.Stack()))
	return errors.New("internal error; see the server's log")
}

// unwatchKeys ends the WATCH of c.tx.
func (c *Context) unwatchKeys() { unwatchKeys(c.tx, c.now) }

func unwatchKeys(tx *engine.Tx, now engine.Instant) {
	if locks := tx.WatchLocks(); locks != 0 {
		tx.Run(locks, now, func() { tx.Unwatch() })
	}
}
