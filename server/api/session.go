package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/command"
)

// The latency of one in sampleEvery requests is recorded.
const sampleEvery = 32

var (
	multiWords = [][]byte{[]byte("MULTI")}
	execWords  = [][]byte{[]byte("EXEC")}

	errTooLate = fmt.Errorf("the command was not run: its pipeline had taken over %v", pipelineTimeout)
)

// A session runs the requests of a connection, and keeps their buffers.
type session struct {
	conn     *conn
	commands *command.Session
	request  request
	response response
	answered uint
	ended    bool // the session cannot run another command
}

func newSession(c *conn) *session {
	s := &session{
		conn:     c,
		request:  request{conn: c, memory: c.account.NewClaim()},
		response: response{conn: c, memory: c.account.NewClaim()},
	}
	s.commands = c.service.Commands.NewSession(s, c.account)
	return s
}

func (s *session) close() {
	s.commands.Close()
	s.request.memory.Set(0)
	s.response.memory.Set(0)
}

// answer runs the commands of s.request, and writes the response.
func (s *session) answer(w http.ResponseWriter, user *acl.User, format format) {
	svc := s.conn.service
	start := svc.Now()
	s.commands.Login(user)
	s.commands.CountInput(len(s.request.body))
	s.response.start(w, s.request.kind, format, len(s.request.commands))
	s.conn.account.SetServing(true)
	var err error
	if s.request.kind == transaction {
		err = s.runTransaction(start)
	} else {
		err = s.runPipeline(start)
	}
	if err = cmp.Or(err, s.commands.Flush()); err != nil {
		s.ended = true
		s.response.failRest(whyNotRun(err))
	}
	s.conn.account.SetServing(false)
	s.response.finish()
	s.answered++
	if s.answered%sampleEvery == 1 {
		svc.Sample(svc.Now().Sub(start))
	}
}

// whyNotRun returns the error reply for the commands that were left when a session ended.
// Unless the client has gone, the cause is a panic, or a reload that removed the user.
func whyNotRun(cause error) string {
	if errors.Is(cause, command.ErrQuit) {
		return "ERR internal error in an earlier command, so this one was not run"
	}
	return "NOAUTH the command was not run: " + cause.Error()
}

func (s *session) runPipeline(start engine.Instant) error {
	now := start
	for _, cmd := range s.request.commands {
		failure := cmd.err
		if now.Sub(start) > pipelineTimeout {
			failure = errTooLate
		}
		if failure == nil && !s.commands.Add(s.request.wordsOf(cmd)) {
			continue
		}
		if err := s.commands.Run(now); err != nil {
			return err
		}
		if failure != nil {
			s.commands.Fail(failure)
		}
		now = s.conn.service.Now()
	}
	return s.commands.Run(now)
}

func (s *session) runTransaction(now engine.Instant) error {
	// If the user may not use MULTI, the commands would run one by one.
	s.commands.Add(multiWords)
	if err := cmp.Or(s.commands.Run(now), s.commands.Flush()); err != nil || s.response.discarded() {
		return err
	}
	for _, cmd := range s.request.commands {
		if !s.commands.Add(s.request.wordsOf(cmd)) {
			continue
		}
		if err := s.commands.Run(now); err != nil {
			return err
		}
	}
	s.commands.Add(execWords)
	return s.commands.Run(now)
}

var _ command.Client = (*session)(nil)

// Send implements command.Client.
func (s *session) Send(replies []byte) error { return s.response.add(replies) }

// RemoteAddr implements command.Client.
func (s *session) RemoteAddr() string { return s.conn.RemoteAddr().String() }

// LocalAddr implements command.Client.
func (s *session) LocalAddr() string { return s.conn.LocalAddr().String() }

// TLS implements command.Client.
func (s *session) TLS() bool { return s.conn.secure }

// MessagesWaiting implements pubsub.Subscriber. A request cannot subscribe.
func (*session) MessagesWaiting() {}

// FellBehind implements pubsub.Subscriber.
func (*session) FellBehind() {}
