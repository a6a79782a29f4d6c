package server

import (
	"cmp"

	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/command"
	"rlserver/internal/resp"
)

// A pipeline feeds the commands in a stream of bytes to a session.
type pipeline struct {
	in      resp.Reader
	session *command.Session
	// onLogin, if not nil, is called once: when the client has first authenticated, and
	// before its next command runs. An error ends the connection.
	onLogin func() error
}

func newPipeline(s *Server, client command.Client, account *budget.Account) pipeline {
	return pipeline{in: resp.Reader{Memory: account.NewClaim()}, session: s.service.Commands.NewSession(client, account)}
}

// release ends the session, and gives back all memory.
func (p *pipeline) release() {
	p.session.Close()
	p.in.Memory.Set(0)
}

func (p *pipeline) limits() *connLimits {
	if p.session.Authenticated() {
		return &authenticatedLimits
	}
	return &unauthenticatedLimits
}

// run takes n bytes that were read into p.in, runs the commands that are now
// complete, and sends their replies. An error ends the connection.
func (p *pipeline) run(n int, now engine.Instant) (err error) {
	p.in.Fill(n)
	for more := true; more && err == nil; {
		var readErr error
		more, readErr = p.read()
		err = p.session.Run(now)
		if err == nil && p.onLogin != nil {
			err = p.noteLogin()
		}
		if err == nil && readErr != nil {
			p.session.Fail(readErr)
			err = readErr
		}
	}
	if p.in.Oversized() {
		p.session.Forget()
	}
	return cmp.Or(err, p.session.Flush())
}

// noteLogin calls onLogin, which is not nil, if the client has authenticated.
func (p *pipeline) noteLogin() error {
	if !p.session.Authenticated() {
		return nil
	}
	onLogin := p.onLogin
	p.onLogin = nil
	return onLogin()
}

// read gives the session the next few commands, and reports whether there may be
// more. An error belongs after their replies.
func (p *pipeline) read() (more bool, err error) {
	p.in.Done()
	limits := p.limits()
	for {
		args, err := p.in.Next(&limits.Limits)
		if args == nil {
			return false, err
		}
		// Until a client has authenticated, its commands run one at a time, since any may be its AUTH.
		if p.session.Add(args) || limits == &unauthenticatedLimits {
			return p.in.Partial(), nil
		}
	}
}
