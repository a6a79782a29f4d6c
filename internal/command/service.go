// Package command is Redis's commands: the table of them, their handlers, and the
// sessions that run a client's pipeline on a keyspace. It does no I/O.
//
// A front end gives a [Session] the words of each command, and is sent the replies
// once what they report is durable. A handler sees only a [Context].
package command

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/keyspace"
	"rlserver/internal/limiter"
	"rlserver/internal/logging"
	"rlserver/internal/pubsub"
	"rlserver/internal/script"
)

// Config configures a Service.
type Config struct {
	Keyspace keyspace.Keyspace
	Limiter  *limiter.Limiter
	// Clock tells the time for commands that use no keys.
	Clock  *engine.Engine
	Broker *pubsub.Broker
	Host   Host
	// Cluster describes the cluster. It is nil on a single server.
	Cluster func() *slotmap.View
	Users   *acl.Users
	// ScriptMemory lowers the most that a script may allocate, unless it is zero.
	ScriptMemory int64
	Logger       *slog.Logger
}

// A Host answers the commands that are about the process.
type Host interface {
	// Info returns the text of INFO, as a user may see it. Unless held is nil, the caller
	// is inside a transaction on it, and no other engine may be locked.
	Info(user *acl.User, held *engine.Tx, sections [][]byte) []byte
	// Settings returns a new map of the values for CONFIG GET.
	Settings() map[string]string
	// Backup starts a backup, and LastBackup returns when one was last made.
	Backup() (done <-chan error, err error)
	LastBackup() time.Time
	// Persist returns once every change so far is on the disk, if there is one.
	Persist() error
}

// A Service is what all sessions share. It is safe for concurrent use.
type Service struct {
	config  Config
	table   *commandTable
	scripts script.Cache
	grants  acl.GrantCache // of the users whose commands come to the shards that this node leads
	watches watchSet       // of this node's clients, on the shards that it leads

	transfers spool

	counters  counters
	unknown   unknownCommands
	warnings  *logging.Throttled
	scriptLog logging.Quota // for redis.log
	lastID    atomic.Int64  // of a session
	watchIDs  atomic.Uint64

	mu       sync.Mutex
	sessions map[*Session]struct{}
}

// New returns a Service, which also runs the commands that other nodes forward.
func New(config Config) *Service {
	s := &Service{
		config:    config,
		table:     newCommandTable(),
		unknown:   unknownCommands{logger: config.Logger, byName: make(map[string]int64)},
		warnings:  logging.NewThrottled(config.Logger),
		scriptLog: logging.Quota{Lines: scriptLogLines},
		sessions:  make(map[*Session]struct{}),
	}
	config.Users.OnChange(s.wakeStaleSessions)
	s.counters.init(s.table)
	config.Keyspace.Handle(keyspace.Commands, func() keyspace.Handler { return &jobHandler{service: s} })
	return s
}

// Mode is what HELLO and INFO call this kind of server.
func (s *Service) Mode() string {
	if s.config.Cluster != nil {
		return "cluster"
	}
	return "standalone"
}

// listSessions returns the open sessions, oldest first.
func (s *Service) listSessions() []*Session {
	s.mu.Lock()
	sessions := slices.Collect(maps.Keys(s.sessions))
	s.mu.Unlock()
	slices.SortFunc(sessions, func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
	return sessions
}
