package service

import (
	"errors"
	"sync"
	"time"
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
	unauthenticated          unauthenticated
}

// beyondReserve returns the part of what connections take that comes out of the
// keys' share of memory. The rest is theirs however many keys there are.
func (s *Service) beyondReserve(bytes int64) int64 {
	const leastReserve = 8 << 20
	return max(0, bytes-max(s.config.MaxMemory/8, leastReserve))
}

// Admit counts a new connection that takes this many bytes. It makes room by evicting
// unauthenticated ones, and fails if that is not enough. Leave must follow, with the same number.
func (s *Service) Admit(bytes int64) error { return s.admit(nil, bytes) }

// admit does the work of AdmitUnauthenticated, and of Admit, for which conn is nil.
func (s *Service) admit(conn Evictable, bytes int64) error {
	c := &s.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	for flag := s.take(bytes); flag != ""; flag = s.take(bytes) {
		oldest := c.unauthenticated.oldest()
		if oldest == nil {
			s.Warnings.Warn("turning clients away: raise "+flag, "clients", c.open)
			c.rejected++
			return ErrTooManyClients
		}
		if wait := LoginGrace - time.Since(oldest.since); wait > 0 && conn != nil {
			c.mu.Unlock()
			time.Sleep(wait) // later clients wait in the kernel's backlog
			c.mu.Lock()
		} else {
			s.evict(oldest)
		}
	}
	c.accepted++
	if conn != nil {
		c.unauthenticated.add(conn, bytes)
	}
	return nil
}

// take counts a connection, or else returns the name of the command-line flag that leaves no
// room for it. It is called with s.clients.mu held.
func (s *Service) take(bytes int64) (flag string) {
	c := &s.clients
	switch fromKeys := s.beyondReserve(c.bytes+bytes) - s.beyondReserve(c.bytes); {
	case c.open >= int64(s.config.MaxClients):
		return "--maxclients"
	case fromKeys > 0 && !s.engine.Memory().Take(fromKeys):
		return "--maxmemory"
	}
	c.open, c.bytes = c.open+1, c.bytes+bytes
	return ""
}

// give undoes take. It is called with s.clients.mu held.
func (s *Service) give(bytes int64) {
	c := &s.clients
	s.engine.Memory().Give(s.beyondReserve(c.bytes) - s.beyondReserve(c.bytes-bytes))
	c.open, c.bytes = c.open-1, c.bytes-bytes
}

// Leave is called when a connection that was admitted has ended.
func (s *Service) Leave(bytes int64) { s.LeaveEvictable(nil, bytes) }

func (c *clients) addTo(status *Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status.Clients, status.Accepted, status.Rejected = int(c.open), c.accepted, c.rejected
}
