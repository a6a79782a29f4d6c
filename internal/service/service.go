// Package service is what all the front ends of one process share: the keyspace,
// the commands and the limiter on it, the memory of clients, and the status.
// It is the only package that knows whether keys are in memory, on a disk or in a cluster.
package service

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"rlserver/cluster"
	"rlserver/cluster/forward"
	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/budget"
	"rlserver/internal/command"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/logging"
	"rlserver/internal/pubsub"
	"rlserver/internal/reload"
	"rlserver/persist"
	"rlserver/rules"
)

// Config configures a Service. Every field may be left zero, and what they point
// to stays the caller's to close.
type Config struct {
	// Users are who may connect. If it is nil there is only the default user,
	// who must give Password unless that is empty.
	Users    *acl.Users
	Password string
	// MaxClients is the most connections that are served at once.
	MaxClients int

	// Disk keeps the engine's keys, and Rules are for RL.CHECK.
	Disk  *persist.Store
	Rules *rules.File
	// Cluster holds the keys instead of the engine, which then only tells the
	// time. New starts it.
	Cluster *cluster.Node

	// Files are those that are reloaded while the server runs.
	Files *reload.Group
	// CertificateExpiry returns when the TLS certificate in force expires. It is nil without TLS.
	CertificateExpiry func() time.Time

	// MaxMemory is the cap on the process, of which the engine has a share.
	MaxMemory int64
	// Version is what INFO reports as rlserver_version.
	Version string
	// Settings are further values for CONFIG GET. They must hold no secret.
	Settings map[string]string
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Service is safe for concurrent use.
type Service struct {
	Commands *command.Service
	Limiter  *limiter.Limiter
	Users    *acl.Users
	// Memory is for all that clients have in flight.
	Memory *budget.Pool
	// Warnings is the log for whatever clients can cause at will.
	Warnings *logging.Throttled

	engine  *engine.Engine
	config  Config
	ready   func() error
	started time.Time
	runID   string

	stopping  atomic.Bool
	clients   clients
	latencies latencies
	monitor   monitor
}

// New returns the service of an engine.
func New(e *engine.Engine, config Config) *Service {
	config.MaxClients = cmp.Or(config.MaxClients, DefaultMaxClients)
	config.MaxMemory = cmp.Or(config.MaxMemory, e.Memory().Limit())
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Users == nil {
		config.Users = acl.WithPassword(config.Password, config.Logger)
	}
	if config.Cluster != nil {
		config.Rules = config.Cluster.ShareRules(config.Rules)
	}
	s := &Service{
		Users:    config.Users,
		Memory:   budget.NewPool(clientMemory(config.MaxMemory, e.Memory())),
		Warnings: logging.NewThrottled(config.Logger),
		engine:   e,
		config:   config,
		started:  time.Now(),
		runID:    newRunID(),
	}
	commands := command.Config{
		Clock: e, Broker: new(pubsub.Broker), Host: s,
		Users: config.Users, ScriptMemory: scriptMemory(config.MaxMemory), Logger: config.Logger,
	}
	if node := config.Cluster; node != nil {
		keys := forward.New(node, commands.Broker, s.Memory)
		defer node.Start(keys) // once there are handlers for what peers forward
		commands.Keyspace, s.ready = keys, node.Ready
		commands.Cluster = func() *slotmap.View { return new(node.View()) }
	} else {
		keys := keyspace.NewLocal(e, config.syncedDisk(), commands.Broker)
		commands.Keyspace, s.ready = keys, keys.Err
	}
	s.Limiter = limiter.New(commands.Keyspace, config.rules())
	s.Limiter.Warnings, commands.Limiter = s.Warnings, s.Limiter
	s.Commands = command.New(commands)
	s.startMonitor()
	return s
}

// syncedDisk returns the disk if replies wait for it, and otherwise nil.
func (c *Config) syncedDisk() keyspace.Disk {
	if c.Disk == nil || c.Disk.Interval != 0 {
		return nil
	}
	return c.Disk
}

func (c *Config) rules() func() *rules.Rules {
	if c.Rules == nil {
		return nil
	}
	return c.Rules.Rules
}

// Now reads the clock that commands go by.
func (s *Service) Now() engine.Instant { return s.engine.Now() }

// Stop makes Ready fail from now on. Commands still run.
func (s *Service) Stop() { s.stopping.Store(true) }
