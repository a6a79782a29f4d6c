package service

import (
	"errors"
	"sync/atomic"
)

// DefaultMaxClients is the default of Config.MaxClients.
const DefaultMaxClients = 10000

// ErrTooManyClients is worded as Redis words it, since clients match on that.
var ErrTooManyClients = errors.New("max number of clients reached")

// clients counts connections.
type clients struct{ open, accepted, rejected atomic.Int64 }

// Admit counts a new connection, unless there is no room for it. Leave must follow.
func (s *Service) Admit() error {
	if s.clients.open.Add(1) > int64(s.config.MaxClients) {
		s.clients.open.Add(-1)
		s.clients.rejected.Add(1)
		s.Warnings.Warn("turning clients away: raise --maxclients", "maxclients", s.config.MaxClients)
		return ErrTooManyClients
	}
	s.clients.accepted.Add(1)
	return nil
}

// Leave is called when a connection that was admitted has ended.
func (s *Service) Leave() { s.clients.open.Add(-1) }
