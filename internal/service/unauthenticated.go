package service

import (
	"container/list"
	"time"
)

// LoginGrace is how long a new connection has to authenticate before another unauthenticated
// one may take its place. The newer one waits meanwhile, so this is well under a proxy's timeout.
const LoginGrace = 100 * time.Millisecond

// An Evictable is a connection that may have to make way for another.
type Evictable interface {
	// Evict closes the connection, and returns the client's address. It must neither wait nor call the Service.
	Evict() (client string)
}

// unauthenticated has the connections that count as clients, but have shown no password yet.
// The queue is kept here and not in the connections, so those that have logged in spend no memory on it.
type unauthenticated struct {
	queue list.List // of *place, oldest first
	// byConn has nil for a connection that has been evicted, and has not left yet.
	byConn map[Evictable]*list.Element
}

// A place is a connection's entry in the queue.
type place struct {
	conn  Evictable
	bytes int64
	since time.Time
}

func (u *unauthenticated) add(conn Evictable, bytes int64) {
	if u.byConn == nil {
		u.byConn = make(map[Evictable]*list.Element)
	}
	u.byConn[conn] = u.queue.PushBack(&place{conn, bytes, time.Now()})
}

// remove forgets a connection, unless it has been evicted.
func (u *unauthenticated) remove(conn Evictable) (evicted bool) {
	element, found := u.byConn[conn]
	if element != nil {
		u.queue.Remove(element)
		delete(u.byConn, conn)
	}
	return found && element == nil
}

func (u *unauthenticated) oldest() *place {
	if u.queue.Len() == 0 {
		return nil
	}
	return u.queue.Front().Value.(*place)
}

// AdmitUnauthenticated is Admit for a connection that has yet to show a password or a
// certificate. Until Authenticated is called, it may be evicted to make room, so those who
// have no password keep nobody out. If there is no room, it waits until the oldest
// such connection has had its LoginGrace. LeaveEvictable must follow.
func (s *Service) AdmitUnauthenticated(conn Evictable, bytes int64) error {
	return s.admit(conn, bytes)
}

// Authenticated keeps a connection from being evicted from now on, and reports whether it already has been.
func (s *Service) Authenticated(conn Evictable) (evicted bool) {
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	return s.clients.unauthenticated.remove(conn)
}

// LeaveEvictable is Leave for a connection that may have been evicted.
func (s *Service) LeaveEvictable(conn Evictable, bytes int64) {
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	if u := &s.clients.unauthenticated; u.remove(conn) {
		delete(u.byConn, conn) // evict has given back its room
	} else {
		s.give(bytes)
	}
}

// evict closes a connection, and gives back its room at once. It is called with s.clients.mu held.
func (s *Service) evict(p *place) {
	u := &s.clients.unauthenticated
	u.remove(p.conn)
	u.byConn[p.conn] = nil
	s.give(p.bytes)
	client := p.conn.Evict()
	s.Warnings.Warn("there is no room for more clients, so the oldest that have not authenticated are closed", "client", client)
}
