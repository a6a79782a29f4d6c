// Package server serves the Redis protocol on sockets. It reads commands, hands them
// to a session of package command, and writes what that sends.
//
// Each connection has a goroutine, which reads a batch of commands, runs them
// in order, and writes all their replies at once.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"rlserver/internal/service"
)

// drainTime is how long connections are still read once Shutdown is called, so
// that commands which are already on their way get an answer.
const drainTime = 100 * time.Millisecond

// Config configures a Server. Every field may be left zero.
type Config struct {
	// HandshakeTimeout is the time a client has for TLS and AUTH. Default 10 s.
	HandshakeTimeout time.Duration
	// StallTimeout is how long a client may stop in the middle of a command,
	// or leave its replies unread. Default 30 s.
	StallTimeout time.Duration
}

// A Server answers Redis clients from a service.
type Server struct {
	service *service.Service
	config  Config

	mu        sync.Mutex
	closing   bool
	listeners []net.Listener
	conns     map[*conn]struct{}
	running   sync.WaitGroup
}

// New returns a server with no listeners yet.
func New(svc *service.Service, config Config) *Server {
	config.HandshakeTimeout = cmp.Or(config.HandshakeTimeout, 10*time.Second)
	config.StallTimeout = cmp.Or(config.StallTimeout, 30*time.Second)
	return &Server{service: svc, config: config, conns: make(map[*conn]struct{})}
}

// Serve accepts clients from a TCP or Unix listener until it is closed, as
// Shutdown does. With a tlsConfig they must speak TLS.
func (s *Server) Serve(l net.Listener, tlsConfig *tls.Config) {
	s.mu.Lock()
	s.listeners = append(s.listeners, l)
	if s.closing {
		_ = l.Close()
	}
	s.mu.Unlock()

	for {
		nc, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			err = s.admit(nc, tlsConfig)
		}
		if err != nil { // mostly a lack of file descriptors, which passes
			s.service.Warnings.Warn("cannot accept a connection", "error", err)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// admit starts to serve nc, or turns it away.
func (s *Server) admit(nc net.Conn, tlsConfig *tls.Config) error {
	c, err := newConn(s, nc, tlsConfig)
	if err != nil {
		return errors.Join(err, nc.Close())
	}
	bytes := int64(service.PlainConnectionBytes)
	if tlsConfig != nil {
		bytes = service.TLSConnectionBytes
	}
	if tlsConfig == nil && s.service.Users.Anonymous() != nil {
		err = s.service.Admit(bytes)
	} else {
		err = s.service.AdmitUnauthenticated(c, bytes)
	}
	if err != nil {
		if tlsConfig == nil {
			_, _ = c.socket.Write([]byte("-ERR " + err.Error() + "\r\n")) // as a courtesy
		}
		return c.socket.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		s.service.LeaveEvictable(c, bytes)
		return c.socket.Close()
	}
	c.open()
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.service.LeaveEvictable(c, bytes)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
	return nil
}

// clients returns the open connections.
func (s *Server) clients() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// Shutdown stops accepting clients, delivers the reply to every command that
// has run, and closes all connections. If ctx ends first, it cuts off the
// clients that are left and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.closing = true
	s.service.Stop()
	for _, l := range s.listeners {
		_ = l.Close() // fails only if it is closed already, as does the call below
	}
	s.mu.Unlock()

	clients := s.clients()
	stopAt := time.Now().Add(drainTime)
	for _, c := range clients {
		_ = c.socket.StopReadingAt(stopAt)
	}
	stop := context.AfterFunc(ctx, func() {
		for _, c := range clients {
			c.abort()
		}
	})
	s.running.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}
