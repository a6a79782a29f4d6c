package envoy

import (
	"context"
	"net"
	"time"

	"rlserver/internal/acl"
)

// A listener makes conns, which count as clients. It closes at once those for which there is no room.
type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: accepted, server: l.server, client: accepted.RemoteAddr().String()}
		if c.admit() == nil {
			return c, nil
		}
		_ = accepted.Close() // the service has told the operator
	}
}

func (c *conn) admit() error {
	shared := c.server.service.shared
	c.account = shared.Memory.NewAccount(func() { go c.drop("it holds memory that others need") })
	c.claim = c.account.NewClaim()
	needsToken := shared.Users.Anonymous() == nil
	if !needsToken && !c.server.secure {
		return shared.Admit(connectionBytes)
	}
	err := shared.AdmitUnauthenticated(c, connectionBytes)
	if err == nil && needsToken {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loginTimer = time.AfterFunc(c.server.arrivalTimeout, c.dropIfUnauthenticated)
	}
	return err
}

// logIn returns the user of one of the connection's calls. After a call that has a right
// token, or needs none, the connection cannot be evicted.
func (c *conn) logIn(ctx context.Context) (*acl.User, error) {
	user, err := c.server.service.login(header(ctx, tokenHeader), header(ctx, "authorization"), func() string { return c.client })
	if err == nil && !c.loggedIn.Swap(true) {
		c.server.service.shared.Authenticated(c) // if that is too late the call still counts, as Envoy admits its request
	}
	return user, err
}

func (c *conn) dropIfUnauthenticated() {
	if !c.loggedIn.Load() && !c.account.Closed() {
		c.drop("it has made no call with a right token")
	}
}

// Evict implements service.Evictable.
func (c *conn) Evict() (client string) {
	go c.Close()
	return c.client
}
