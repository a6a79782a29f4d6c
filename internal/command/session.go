package command

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/pubsub"
	"rlserver/internal/resp"
)

// flushBytes of replies, or of commands for other nodes, are sent without waiting
// for the end of the batch.
const flushBytes = 64 << 10

// ErrQuit ends a session at its client's wish, or after a panic.
var ErrQuit = errors.New("quit")

// A Client is the front end's side of a Session.
type Client interface {
	// Send delivers replies, and must not keep them. An error ends the session.
	Send(replies []byte) error
	// RemoteAddr and LocalAddr are for the log and CLIENT LIST.
	RemoteAddr() string
	LocalAddr() string
	// TLS reports whether the client speaks it, and so which ports of a cluster it is told.
	TLS() bool
	// A client that has messages waiting calls Session.Push.
	pubsub.Subscriber
}

// A backend runs a session's commands on one kind of keyspace. Replies reach the
// client only through its flush.
type backend interface {
	// run answers a call, now or by the next flush.
	run(*call)
	// mayQueue returns why a command cannot be part of a transaction, or nil.
	mayQueue(*command) error
	// unwatch ends the client's WATCH, if it has one.
	unwatch()
	// flush waits until every reply so far is safe, and sends them in order.
	flush()
}

// A Session is one client's state, and runs its commands in order. It is for one
// goroutine at a time.
type Session struct {
	service *Service
	client  Client
	account *budget.Account
	id      int64
	opened  time.Time

	mu   sync.Mutex // guards seen, which other sessions read for CLIENT LIST
	seen clientState

	backend backend
	ctx     Context
	wire    resp.Writer
	calls   []call // added, and not yet run
	replied int    // the length of wire before the reply that is being written

	unrestricted  bool  // ctx.user may do anything, so its calls need no check
	unreachable   bool  // Send has failed
	ended         error // why no more commands may run
	multi         transaction
	watched       budget.Claim
	subscriptions *subscriptions // nil until the first
}

// NewSession returns the session of a new client, whose memory counts toward account.
func (s *Service) NewSession(client Client, account *budget.Account) *Session {
	session := &Session{
		service: s, client: client, account: account, id: s.lastID.Add(1), opened: time.Now(),
		watched: account.NewClaim(),
	}
	session.wire.Memory = account.NewClaim()
	if local, ok := s.config.Keyspace.(*keyspace.Local); ok {
		session.backend = newDirect(session, local)
	} else {
		session.backend = newRouter(session)
	}
	session.ctx.session, session.ctx.unwatch, session.ctx.now = session, session.unwatch, s.config.Clock.Now()
	session.setUser(s.config.Users.Anonymous())
	session.post()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[session] = struct{}{}
	return session
}

// Close ends the session, and gives back its memory. It sends nothing more.
func (s *Session) Close() {
	s.unreachable = true
	s.endTransaction()
	s.leaveAll()
	s.backend.flush() // another node may have to hear that a WATCH has ended
	s.wire.Memory.Set(0)
	if s.multi.queue != nil {
		s.multi.memory.Set(0)
	}
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	delete(s.service.sessions, s)
}

// Add takes a command, whose words must stay as they are until Run returns. It
// reports whether Run should be called before the next is added.
func (s *Session) Add(args [][]byte) (full bool) {
	s.calls = append(s.calls, call{})
	s.ctx.parser.prepare(&s.calls[len(s.calls)-1], args)
	return len(s.calls) == lookahead
}

// Run runs the commands that were added. now is any reading of the clock since
// they arrived. After an error, only Fail, Flush and Close may be called.
func (s *Session) Run(now engine.Instant) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.ctx.panicked(cause, s.replied)
			err = ErrQuit
		}
		s.calls, s.ctx.parser.keys = s.calls[:0], s.ctx.parser.keys[:0]
		if s.ctx.audits != nil {
			s.ctx.logAudits()
		}
	}()
	if now.Sub(s.ctx.now) > 0 {
		s.ctx.now = now
	}
	s.refreshUser()
	s.ctx.lookAhead()
	for i := 0; i < len(s.calls) && s.ended == nil; i++ {
		call := &s.calls[i]
		s.replied, s.ctx.cmd = s.wire.Len(), call.cmd
		switch {
		case !s.isOrdinary(call), !s.unrestricted && !s.permits(call):
			s.dispatch(call)
		case i+1 < len(s.calls) && s.calls[i+1].locks == call.locks:
			i += s.runOnOneKey(s.calls[i:]) - 1
		default:
			s.backend.run(call)
		}
		if s.wire.Len() >= flushBytes || s.ctx.rest != 0 {
			s.flush()
		}
	}
	return s.ended
}

// runOnOneKey runs the first call, which is ordinary, and returns how many it has run.
// Brief calls in a row on one key take its lock once. Otherwise the cores that serve
// a hot key spend their time handing that lock over; see BenchmarkHotKey in package server.
func (s *Session) runOnOneKey(calls []call) (n int) {
	first := &calls[0]
	for n < len(calls) && calls[n].err == nil && calls[n].cmd.flags&brief != 0 && calls[n].keys[0].Equal(first.keys[0]) &&
		(s.unrestricted || calls[n].cmd == first.cmd || s.permits(&calls[n])) {
		n++
	}
	// Near the memory cap, each call has to be checked against it by itself.
	if _, local := s.backend.(*direct); !local || n < 2 || s.ctx.tx.Engine().Memory().Tight() {
		s.backend.run(first)
		return 1
	}
	s.ctx.tx.Run(first.locks, s.ctx.now, func() {
		for i := range calls[:n] {
			s.replied, s.ctx.cmd = s.wire.Len(), calls[i].cmd
			s.backend.run(&calls[i])
		}
	})
	return n
}

// Forget drops the session's references to the words of earlier commands, so that
// a large buffer which held them can be freed.
func (s *Session) Forget() {
	s.calls, s.ctx.parser.keys, s.ctx.keys = nil, nil, nil
	s.ctx.matches = nil
	s.ctx.tx.ForgetKeys()
}

// Fail adds an error to the replies, such as one that ends the connection.
func (s *Session) Fail(err error) { s.ctx.fail(err) }

// Flush sends the replies so far, once they are safe. It returns why the session
// has ended, if it has.
func (s *Session) Flush() error {
	s.backend.flush()
	return s.ended
}

// flush sends the replies so far in the middle of a batch, and reads the clock again.
func (s *Session) flush() {
	s.backend.flush()
	s.ctx.now, s.replied = s.ctx.site.Engine.Now(), 0
}

// rest delays the reply to a script that was cut short; see restFactor. No lock is held here.
func (s *Session) rest() {
	if s.ctx.rest != 0 {
		time.Sleep(s.ctx.rest)
		s.ctx.rest = 0
	}
}

// send is for a backend's flush. No lock is held here.
func (s *Session) send(replies []byte) {
	if len(replies) == 0 || s.unreachable {
		return
	}
	s.ctx.tally.outputBytes += int64(len(replies))
	s.post()
	if err := s.client.Send(replies); err != nil {
		s.unreachable, s.ended = true, err
	}
}

func (s *Session) end(cause error) {
	if s.ended == nil {
		s.ended = cause
	}
}

// isOrdinary reports whether a call can skip dispatch, provided that the user may make
// it: it is a valid call on keys, outside MULTI and SUBSCRIBE.
func (s *Session) isOrdinary(call *call) bool {
	return call.err == nil && call.cmd.route == toShard && !s.multi.open && !s.ctx.listening
}

// dispatch refuses a call, queues it or runs it.
func (s *Session) dispatch(call *call) {
	switch err := s.refusal(call); {
	case err != nil:
		s.refuse(call.cmd, explain(call.cmd, err))
	case call.cmd.route == toTransaction:
		s.exec(call)
	case s.multi.open && call.cmd.flags&skipsQueue == 0:
		s.enqueue(call)
	case call.cmd.route == toWatch:
		s.watch(call)
	default:
		s.backend.run(call)
	}
}

// refusal returns why the client may not make a call now, or nil.
func (s *Session) refusal(call *call) error {
	switch {
	case call.cmd == nil && s.service.config.Cluster == nil && ascii.Is(call.args[0], "CLUSTER"):
		return errNoCluster
	case call.cmd == nil && s.Authenticated():
		s.service.unknown.note(s.service.table, call.args)
		return call.err
	case call.err != nil:
		return call.err
	case call.cmd.flags&beforeAuth != 0:
	case !s.Authenticated():
		return errNoAuth
	default:
		if denial := s.ctx.authorize(call); denial != nil {
			return codedError(denial.Error())
		}
	}
	switch {
	case s.ctx.listening && call.cmd.flags&whileSubscribed == 0:
		return fmt.Errorf("Can't execute '%s': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", call.cmd)
	case !s.multi.open || call.cmd.flags&skipsQueue != 0:
		return nil
	case call.cmd.flags&notInTransactions != 0:
		return errors.New("Command not allowed inside a transaction")
	}
	return s.backend.mayQueue(call.cmd)
}

// answer runs a call on the session's own Context. If there is no memory for its
// reply, it sends the earlier ones, waits for some, and runs it again.
func (s *Session) answer(call *call) {
	if needed := s.ctx.tryAnswer(call); needed > 0 {
		s.answerWithMemory(call, needed)
	}
}

func (s *Session) answerWithMemory(call *call, needed int) {
	s.flush()
	for waits := 0; needed > 0; waits++ {
		if !awaitReply(&s.wire, needed, waits) {
			s.ctx.answer(call)
			return
		}
		needed = s.ctx.tryAnswer(call)
	}
}
