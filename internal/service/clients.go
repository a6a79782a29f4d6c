package service

import (
	"errors"
	"sync"
)

// DefaultMaxClients is the default of Config.MaxClients.
const DefaultMaxClients = 10000

// ErrTooManyClients is worded as Redis words it, since clients match on that.
var ErrTooManyClients = errors.New("max number of clients reached")

// connectionBytes is about what an idle connection takes, with its goroutine.
const connectionBytes = 10 << 10

// clients counts connections.
type clients struct {
	mu                       sync.Mutex
	open, accepted, rejected int64
}

// freeConnections returns how many connections fit in the memory that is kept from
// the keys. Each one after them takes its bytes out of the keys' share.
func (s *Service) freeConnections() int64 { return max(s.config.MaxMemory/16/connectionBytes, 512) }

// Admit counts a new connection, unless there is no room for it. Leave must follow.
func (s *Service) Admit() error {
	c := &s.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.open >= int64(s.config.MaxClients):
		s.Warnings.Warn("turning clients away: raise --maxclients", "maxclients", s.config.MaxClients)
	case c.open >= s.freeConnections() && !s.engine.Memory().Take(connectionBytes):
		s.Warnings.Warn("turning clients away: raise --maxmemory", "clients", c.open)
	default:
		c.open++
		c.accepted++
		return nil
	}
	c.rejected++
	return ErrTooManyClients
}

// Leave is called when a connection that was admitted has ended.
func (s *Service) Leave() {
	c := &s.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	if c.open >= s.freeConnections() {
		s.engine.Memory().Give(connectionBytes)
	}
}

func (c *clients) addTo(status *Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status.Clients, status.Accepted, status.Rejected = int(c.open), c.accepted, c.rejected
}
