package service

import (
	"errors"
	"sync"
)

// DefaultMaxClients is the default of Config.MaxClients.
const DefaultMaxClients = 10000

// ErrTooManyClients is worded as Redis words it, since clients match on that.
var ErrTooManyClients = errors.New("max number of clients reached")

// What a connection takes, with its goroutine and the buffers that the pool does not count.
const (
	PlainConnectionBytes = 16 << 10
	TLSConnectionBytes   = 56 << 10
)

// clients counts connections.
type clients struct {
	mu                       sync.Mutex
	open, accepted, rejected int64
	bytes                    int64
}

// beyondReserve returns the part of what connections take that comes out of the
// keys' share of memory. The rest is theirs however many keys there are.
func (s *Service) beyondReserve(bytes int64) int64 {
	const leastReserve = 8 << 20
	return max(0, bytes-max(s.config.MaxMemory/8, leastReserve))
}

// Admit counts a new connection that takes this many bytes, unless there is no room
// for it. Leave must follow, with the same number.
func (s *Service) Admit(bytes int64) error {
	c := &s.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	switch fromKeys := s.beyondReserve(c.bytes+bytes) - s.beyondReserve(c.bytes); {
	case c.open >= int64(s.config.MaxClients):
		s.Warnings.Warn("turning clients away: raise --maxclients", "maxclients", s.config.MaxClients)
	case fromKeys > 0 && !s.engine.Memory().Take(fromKeys):
		s.Warnings.Warn("turning clients away: raise --maxmemory", "clients", c.open)
	default:
		c.open, c.accepted, c.bytes = c.open+1, c.accepted+1, c.bytes+bytes
		return nil
	}
	c.rejected++
	return ErrTooManyClients
}

// Leave is called when a connection that was admitted has ended.
func (s *Service) Leave(bytes int64) {
	c := &s.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	s.engine.Memory().Give(s.beyondReserve(c.bytes) - s.beyondReserve(c.bytes-bytes))
	c.open, c.bytes = c.open-1, c.bytes-bytes
}

func (c *clients) addTo(status *Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status.Clients, status.Accepted, status.Rejected = int(c.open), c.accepted, c.rejected
}
