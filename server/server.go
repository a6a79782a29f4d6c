// Package server serves an engine over the Redis protocol. It owns connections,
// the command table and the handlers.
//
// Each connection has a goroutine, which reads a batch of commands, runs them
// in order, and writes all their replies at once.
package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/cluster"
	"rlserver/engine"
	"rlserver/internal/script"
	"rlserver/persist"
	"rlserver/rules"
	"rlserver/server/internal/socket"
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
	engine   *engine.Engine
	config   Config
	commands *commandTable
	scripts  script.Cache
	broker   broker
	unknown  unknownCommands
	password [sha256.Size]byte
	started  time.Time
	runID    string

	gate      gate
	madeLanes atomic.Pointer[[]*lane]
	counters  counters
	warnings  throttledLog
	// unread counts the bytes of replies that wait for all clients together.
	// Past maxUnread, each is held to a few.
	unread    atomic.Int64
	maxUnread int64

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
		engine:    e,
		config:    config,
		commands:  newCommandTable(),
		broker:    broker{subscribers: make(map[string]map[*conn]struct{})},
		unknown:   unknownCommands{logger: config.Logger, byName: make(map[string]int64)},
		password:  sha256.Sum256([]byte(config.Password)),
		started:   time.Now(),
		runID:     newRunID(),
		warnings:  throttledLog{logger: config.Logger},
		conns:     make(map[*conn]struct{}),
		maxUnread: max(cmp.Or(e.Memory().Limit(), math.MaxInt64)/16, minUnreadBytes),
	}
	if config.Disk != nil && config.Disk.Interval == 0 {
		s.gate = diskGate{config.Disk}
	}
	return s
}

// mode is what HELLO and INFO call this kind of server.
func (s *Server) mode() string {
	if s.config.Cluster != nil {
		return "cluster"
	}
	return "standalone"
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
			s.warnings.warn("cannot accept a connection", "error", err)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// admit starts to serve nc, or turns it away.
func (s *Server) admit(nc net.Conn, tlsConfig *tls.Config) error {
	sock, err := socket.New(nc, s.config.StallTimeout, &s.unread)
	if err != nil {
		return errors.Join(err, nc.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return sock.Close()
	}
	if len(s.conns) >= s.config.MaxClients {
		s.counters.rejected.Add(1)
		s.warnings.warn("turning clients away: raise --maxclients", "maxclients", s.config.MaxClients)
		if tlsConfig == nil {
			_, _ = sock.Write([]byte("-ERR max number of clients reached\r\n")) // as a courtesy
		}
		return sock.Close()
	}
	c := newConn(s, sock, tlsConfig)
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
	return nil
}

// clients returns the open connections, oldest first.
func (s *Server) clients() []*conn {
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	slices.SortFunc(conns, func(a, b *conn) int { return cmp.Compare(a.id, b.id) })
	return conns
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
			c.socket.Abort()
		}
	})
	s.running.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}
