package command

import (
	"fmt"
	"time"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/number"
)

// clientState is what other connections can see of one.
type clientState struct {
	name, libName, libVersion string
	user                      *acl.User // nil until the client has logged in

	db, channels int32
	queued       int32 // -1 outside a transaction
	resp3        bool
	last         *command
	activeAt     engine.Instant
}

// post publishes the connection's state. Doing so once a batch, not once a
// command, keeps locks and shared counters off the path of a decision.
func (s *Session) post() {
	s.ctx.tally.post()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen.db, s.seen.resp3, s.seen.last, s.seen.activeAt = int32(s.ctx.tx.DB()), s.wire.RESP3(), s.ctx.cmd, s.ctx.now
	s.seen.channels, s.seen.queued = int32(len(s.channels())), -1
	if s.multi.open {
		s.seen.queued = int32(len(s.multi.calls))
	}
}

func (s *Session) state() clientState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

// label sets one of the strings in s.seen.
func (s *Session) label(field *string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*field = string(value)
}

// describe appends the line that CLIENT LIST has for s.
func (s *Session) describe(b []byte, now engine.Instant) []byte {
	seen, flags := s.state(), "N"
	if seen.channels > 0 {
		flags = "P"
	} else if seen.queued >= 0 {
		flags = "x"
	}
	user := acl.DefaultUser
	if seen.user != nil {
		user = seen.user.Name()
	}
	return fmt.Appendf(b, "id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=0 ssub=0 multi=%d "+
		"cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s\n",
		s.id, s.client.RemoteAddr(), s.client.LocalAddr(), seen.name,
		time.Since(s.opened)/time.Second, max(0, now.Sub(seen.activeAt)/time.Second), flags, seen.db, seen.channels, seen.queued,
		seen.last, user, 2+number.OneIf(seen.resp3), seen.libName, seen.libVersion)
}
