package command

import (
	"errors"

	"rlserver/internal/acl"
)

// These end a session after the ACL file has been reloaded.
var (
	errUserRemoved    = errors.New("the client's user has been removed")
	errChannelRemoved = errors.New("the client's user has lost a channel that it listens to")
)

// Authenticated reports whether the client has logged in, or need not.
func (s *Session) Authenticated() bool { return s.ctx.user != nil }

// Login makes the session user's, for a front end that has checked the password
// itself. With nil, the client has to log in. No command may be waiting for Run.
func (s *Session) Login(user *acl.User) {
	s.ctx.client = nil // forget the address, in case the session is being reused for another client
	s.setUser(user)
}

func (s *Session) setUser(user *acl.User) {
	if user == s.ctx.user {
		return
	}
	s.ctx.user, s.unrestricted = user, user != nil && user.Unrestricted()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen.user = user
}

func (s *Session) authenticate(name, password []byte) error {
	if len(name) == 0 { // Login would take it for the default user's
		return errWrongPass
	}
	user, err := s.service.config.Users.Login(string(name), string(password), s.client.RemoteAddr())
	if err != nil {
		return errWrongPass
	}
	s.setUser(user)
	return nil
}

// refreshUser takes in what a reload has changed. The password is not checked again,
// so a client goes on although the one that it gave has been retired.
func (s *Session) refreshUser() {
	if user := s.ctx.user; user != nil && user.Current() != user {
		s.replaceUser()
	}
}

func (s *Session) replaceUser() {
	user := s.ctx.user.Current()
	if user == nil {
		s.end(errUserRemoved)
		return
	}
	s.setUser(user)
	for channel := range s.channels() {
		if !user.MayUseChannel([]byte(channel)) {
			s.end(errChannelRemoved)
		}
	}
}

// wakeStaleSessions makes the idle sessions that a reload may have ended find that
// out, in Push. Any other session sees a change with its next command.
func (s *Service) wakeStaleSessions() {
	for _, session := range s.listSessions() {
		seen := session.state()
		if seen.user == nil {
			continue
		}
		if current := seen.user.Current(); current == nil || current != seen.user && seen.channels > 0 {
			session.client.MessagesWaiting()
		}
	}
}

// permits reports whether the client has logged in and may make a call, which has no error.
func (s *Session) permits(call *call) bool {
	user := s.ctx.user
	return user != nil &&
		(len(call.keys) == 1 && user.ClearlyMay(call.cmd.acl, call.keys[0].Name()) || user.Check(call.cmd.acl, call.args, call.keys) == nil)
}

// authorize returns why the user may not make a call, which it logs, or nil. The call has no error.
func (c *Context) authorize(call *call) *acl.Denial {
	if c.user.Unrestricted() {
		return nil
	}
	denial := c.user.Check(call.cmd.acl, call.args, call.keys)
	if denial != nil {
		c.service.config.Users.LogDenial(denial)
	}
	return denial
}

// clientAddr returns the address of the client whose command is running.
func (c *Context) clientAddr() []byte {
	if c.client == nil && c.session != nil {
		c.client = []byte(c.session.client.RemoteAddr())
	}
	return c.client
}
