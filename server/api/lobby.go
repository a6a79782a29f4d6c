package api

import (
	"container/list"
	"net"
	"sync"
	"time"

	"rlserver/internal/service"
)

const (
	// lobbyConnBytes is about what a connection takes before it has a session.
	lobbyConnBytes = 32 << 10
	// maxLobbyBytes bounds a lobby however much memory is free. A full pool of clients
	// may connect before any sends a request.
	maxLobbyBytes = service.DefaultMaxClients * lobbyConnBytes
	loginGrace    = service.LoginGrace
)

// A lobby bounds what clients hold before their token has been checked: connections that
// have not logged in, and large headers. Neither counts toward --maxclients or comes out of
// the memory of keys and clients, so somebody with no token cannot use those up.
//
// A full lobby drops its oldest occupant, and never the newcomer. A proxy admits its visitor
// if it cannot get an answer, and its request, which arrives at once, is never the oldest.
type lobby struct {
	freeBytes func() int64
	warn      func(message string, args ...any)
	vacancy   chan struct{} // wakes the one caller of join
	closed    chan struct{}

	mu          sync.Mutex
	conns       int       // those in waiting, and those that are answered once without being admitted
	waiting     list.List // of *conn, oldest first
	headers     list.List // of *conn with a large header, oldest first
	headerBytes int64
}

// A place is what a lobby knows of a connection. The lobby's mutex guards it.
type place struct {
	counted         bool      // in lobby.conns
	since           time.Time // see startGrace
	waiting, header *list.Element
	headerBytes     int64
}

// size is the memory for connections. Headers get half as much again.
func (l *lobby) size() int64 { return min(l.freeBytes(), maxLobbyBytes) }

// join waits until there is room for c. Later clients wait in the kernel's backlog.
func (l *lobby) join(c *conn) error {
	for {
		wait := l.tryJoin(c)
		if wait > 0 {
			select {
			case <-l.vacancy:
			case <-time.After(wait):
			case <-l.closed:
			}
		}
		select {
		case <-l.closed:
			return net.ErrClosed
		default:
		}
		if wait == 0 {
			return nil
		}
	}
}

// tryJoin returns zero, or how long to wait before trying again.
func (l *lobby) tryJoin(c *conn) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	for int64(l.conns)*lobbyConnBytes >= l.size() {
		if l.waiting.Len() == 0 {
			return loginGrace
		}
		oldest := l.waiting.Front().Value.(*conn)
		if oldest.place.since.IsZero() {
			return time.Millisecond
		}
		if wait := loginGrace - time.Since(oldest.place.since); wait > 0 {
			return wait
		}
		l.warn("too many HTTP connections have sent no token, so the oldest are closed", "client", oldest.RemoteAddr())
		oldest.evicted.Store(true)
		oldest.abort()
		l.remove(oldest)
	}
	l.conns++
	c.place = place{counted: true, waiting: l.waiting.PushBack(c)}
	return 0
}

// startGrace is called before the first read of c. The time until then is the server's
// delay, and a busy server must not evict a proxy whose request it has yet to look at.
func (l *lobby) startGrace(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.place.since = time.Now()
}

// protect keeps c, which has shown a token, from being evicted from now on.
func (l *lobby) protect(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unlink(&l.waiting, &c.place.waiting)
}

// leave frees all that c has in the lobby, if anything.
func (l *lobby) leave(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(c)
}

func (l *lobby) remove(c *conn) {
	unlink(&l.waiting, &c.place.waiting)
	l.removeHeader(c)
	if c.place.counted {
		c.place.counted = false
		l.conns--
		select {
		case l.vacancy <- struct{}{}:
		default:
		}
	}
}

// growHeader records the size of c's header. It makes room by refusing the oldest headers,
// the last of which may be c's own.
func (l *lobby) growHeader(c *conn, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.place.header == nil {
		c.place.header = l.headers.PushBack(c)
	}
	l.headerBytes += bytes - c.place.headerBytes
	c.place.headerBytes = bytes
	for l.headerBytes > l.size()/2 {
		oldest := l.headers.Front().Value.(*conn)
		l.warn("too many large HTTP headers are arriving at once, so the oldest are refused", "client", oldest.RemoteAddr())
		oldest.refuseHeader()
		l.removeHeader(oldest)
	}
}

// releaseHeader undoes growHeader.
func (l *lobby) releaseHeader(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeHeader(c)
}

func (l *lobby) removeHeader(c *conn) {
	unlink(&l.headers, &c.place.header)
	l.headerBytes -= c.place.headerBytes
	c.place.headerBytes = 0
}

// unlink takes an element, which may be nil, out of its list.
func unlink(from *list.List, element **list.Element) {
	if *element != nil {
		from.Remove(*element)
		*element = nil
	}
}
