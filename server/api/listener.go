package api

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/internal/service"
)

// tick is the step of a listener's clock, and so how late a timeout may be.
const tick = time.Second

// A listener makes conns, and enforces their timeouts until it is closed.
//
// The timeouts of an http.Server set and clear the runtime's timers on every request, which
// costs a twelfth of the throughput in bench's "http" table. Here a conn only notes a
// deadline on a coarse clock, and one goroutine looks for those that have passed.
type listener struct {
	net.Listener
	service *service.Service
	stop    func()

	clock atomic.Int64 // a time.Duration since the start
	conns sync.Map     // with each *conn as a key
}

func newListener(svc *service.Service, l net.Listener) *listener {
	closed := make(chan struct{})
	self := &listener{Listener: svc.Admitting(l, service.TLSConnectionBytes), service: svc, stop: sync.OnceFunc(func() { close(closed) })}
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
	return newConn(l, nc.(tcpConn)), nil
}

func (l *listener) Close() error {
	l.stop()
	return l.Listener.Close()
}

// after returns a deadline, which is never zero.
func (l *listener) after(timeout time.Duration) int64 { return l.clock.Load() + int64(timeout) }

// advance moves the clock, and fails the reads and writes that are overdue.
func (l *listener) advance(step time.Duration) {
	now := l.clock.Add(int64(step))
	passed := func(deadline int64) bool { return deadline != 0 && deadline < now }
	for key := range l.conns.Range {
		// These calls fail only if the connection is closed already.
		if c := key.(*conn); passed(c.writeBy.Load()) {
			_ = c.Close()
		} else if passed(c.readBy.Load()) {
			_ = c.SetReadDeadline(time.Now())
		}
	}
}
