// Package server serves an engine over the Redis protocol. It owns connections,
// the command table and the handlers.
//
// Each connection has a goroutine, which reads a batch of commands, runs them
// in order, and writes all their replies at once.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/cluster"
	"rlserver/cluster/forward"
	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/budget"
	"rlserver/internal/command"
	"rlserver/internal/keyspace"
	"rlserver/internal/logging"
	"rlserver/internal/pubsub"
	"rlserver/persist"
	"rlserver/rules"
)

// DefaultMaxClients is the default of Config.MaxClients.
const DefaultMaxClients = 10000

// drainTime is how long connections are still read once Shutdown is called, so
// that commands which are already on their way get an answer.
const drainTime = 100 * time.Millisecond

// Config configures a Server. Every field may be left zero.
type Config struct {
	// Password is what clients must give to AUTH. Empty means none.
	Password string
	// MaxClients is the most connections that are served at once.
	MaxClients int
	// HandshakeTimeout is the time a client has for TLS and AUTH. Default 10 s.
	HandshakeTimeout time.Duration
	// StallTimeout is how long a client may stop in the middle of a command,
	// or leave its replies unread. Default 30 s.
	StallTimeout time.Duration

	// Disk keeps the engine's keys, and Rules are for RL.CHECK. Both stay the caller's.
	Disk  *persist.Store
	Rules *rules.File
	// Cluster holds the keys instead of the engine, which then only tells the
	// time. The server has to be given to its Start.
	Cluster *cluster.Node

	// MaxMemory is the cap on the process, of which the engine has a share. It is only reported.
	MaxMemory int64
	// Version is what INFO reports as rlserver_version.
	Version string
	// Settings are further values for CONFIG GET. They must hold no secret.
	Settings map[string]string
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Server answers clients from an engine.
type Server struct {
	*forward.Keyspace
	engine   *engine.Engine
	config   Config
	local    *keyspace.Local
	commands *command.Service
	memory   *budget.Pool
	started  time.Time
	runID    string
	counters counters
	warnings *logging.Throttled

	closing   atomic.Bool // written with mu held
	mu        sync.Mutex
	listeners []net.Listener
	conns     map[*conn]struct{}
	running   sync.WaitGroup
}

// New returns a server for e, which stays the caller's to close.
func New(e *engine.Engine, config Config) *Server {
	config.MaxClients = cmp.Or(config.MaxClients, DefaultMaxClients)
	config.HandshakeTimeout = cmp.Or(config.HandshakeTimeout, 10*time.Second)
	config.StallTimeout = cmp.Or(config.StallTimeout, 30*time.Second)
	config.MaxMemory = cmp.Or(config.MaxMemory, e.Memory().Limit())
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Server{
		engine:   e,
		config:   config,
		memory:   budget.NewPool(clientMemory(config.MaxMemory, e.Memory())),
		started:  time.Now(),
		runID:    newRunID(),
		warnings: logging.NewThrottled(config.Logger),
		conns:    make(map[*conn]struct{}),
	}
	commands := command.Config{
		Clock: e, Broker: new(pubsub.Broker), Host: s, Rules: config.Rules,
		Password: config.Password, ScriptMemory: scriptMemory(config.MaxMemory), Logger: config.Logger,
	}
	if node := config.Cluster; node != nil {
		s.Keyspace = forward.New(node, commands.Broker, s.memory)
		commands.Keyspace, commands.Cluster = s.Keyspace, func() *slotmap.View { return new(node.View()) }
	} else {
		var disk keyspace.Disk
		if config.Disk != nil && config.Disk.Interval == 0 {
			disk = config.Disk
		}
		s.local = keyspace.NewLocal(e, disk, commands.Broker)
		commands.Keyspace = s.local
	}
	s.commands = command.New(commands)
	return s
}

// Serve accepts clients from a TCP or Unix listener until it is closed, as
// Shutdown does. With a tlsConfig they must speak TLS.
func (s *Server) Serve(l net.Listener, tlsConfig *tls.Config) {
	s.mu.Lock()
	s.listeners = append(s.listeners, l)
	if s.closing.Load() {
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
			s.warnings.Warn("cannot accept a connection", "error", err)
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
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return c.socket.Close()
	}
	if len(s.conns) >= s.config.MaxClients {
		s.counters.rejected.Add(1)
		s.warnings.Warn("turning clients away: raise --maxclients", "maxclients", s.config.MaxClients)
		if tlsConfig == nil {
			_, _ = c.socket.Write([]byte("-ERR max number of clients reached\r\n")) // as a courtesy
		}
		return c.socket.Close()
	}
	s.counters.accepted.Add(1)
	c.open()
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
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
	s.closing.Store(true)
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
