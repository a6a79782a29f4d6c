package api

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/internal/service"
	"rlserver/server/internal/socket"
)

// tick is the step of a listener's clock, and so how late a timeout may be.
const tick = time.Second

// A listener makes conns as its lobby has room, and enforces their timeouts until it is closed.
//
// The timeouts of an http.Server set and clear the runtime's timers on every request, which
// costs 7% of the throughput in bench's "http" table. Here a conn only notes a
// deadline on a coarse clock, and one goroutine looks for those that have passed.
type listener struct {
	net.Listener
	service *service.Service
	lobby   lobby
	stop    func()

	clock atomic.Int64 // a time.Duration since the start
	conns sync.Map     // with each *conn as a key
}

func newListener(svc *service.Service, l net.Listener) *listener {
	closed := make(chan struct{})
	self := &listener{
		Listener: l, service: svc, stop: sync.OnceFunc(func() { close(closed) }),
		lobby: lobby{freeBytes: svc.Memory.Limit, warn: svc.Warnings.Warn, vacancy: make(chan struct{}, 1), closed: closed},
	}
	go func() {
		for ticks := time.Tick(tick); ; {
			select {
			case <-ticks:
				self.advance(tick)
			case <-closed:
				return
			}
		}
	}()
	return self
}

func (l *listener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	direct, err := socket.NewDirect(nc)
	if err != nil {
		return nil, errors.Join(err, nc.Close())
	}
	c := newConn(l, direct)
	l.conns.Store(c, nil) // first, so that either Close finds c or join fails
	if err := l.lobby.join(c); err != nil {
		c.abort()
		c.release()
		return nil, err
	}
	return c, nil
}

// Close also ends the connections that have no request under way. A server that is shutting
// down answers no new request, yet it would wait five seconds for a new connection's first.
func (l *listener) Close() error {
	l.stop()
	for key := range l.conns.Range {
		if c := key.(*conn); c.inHeader.Load() {
			c.abort()
		}
	}
	return l.Listener.Close()
}

// after returns a deadline, which is never zero.
func (l *listener) after(timeout time.Duration) int64 { return l.clock.Load() + int64(timeout) }

// advance moves the clock, and fails the reads and writes that are overdue.
func (l *listener) advance(step time.Duration) {
	now := l.clock.Add(int64(step))
	passed := func(deadline int64) bool { return deadline != 0 && deadline < now }
	for key := range l.conns.Range {
		if c := key.(*conn); passed(c.writeBy.Load()) {
			c.abort()
		} else if passed(c.readBy.Load()) {
			_ = c.SetReadDeadline(time.Now()) // fails only if it is closed already
		}
	}
}
