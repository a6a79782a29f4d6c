// Package socket is the server's end of a connection: writes that do not wait
// for a slow reader, reads that waste no system call, and a close that loses
// no reply.
package socket

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"rlserver/internal/budget"
)

// lingerTime is how long a closing socket waits for its peer to close too.
const lingerTime = 250 * time.Millisecond

// A Conn is a TCP or Unix connection.
type Conn interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// A Socket wraps a Conn. One goroutine reads it and one at a time writes it;
// StopReadingAt and Abort may be called from any.
type Socket struct {
	Conn
	raw syscall.RawConn

	stallTimeout time.Duration
	account      *budget.Account
	backlog      *backlog // nil until the kernel first has no room
	backlogged   atomic.Bool
	attempt      attempt

	deadlineMu sync.Mutex
	deadline   time.Time // from SetReadDeadline
	stopAt     time.Time // from StopReadingAt
	pollUntil  time.Time // when the current call of pumpBusy ends
}

// New wraps nc. The connection is dropped if its peer has bytes to read and
// takes none of them for stallTimeout. Such bytes are counted in account.
func New(nc net.Conn, stallTimeout time.Duration, account *budget.Account) (*Socket, error) {
	conn, raw, err := withRaw(nc)
	if err != nil {
		return nil, err
	}
	s := &Socket{Conn: conn, raw: raw, stallTimeout: stallTimeout, account: account}
	s.attempt.do = s.attempt.write
	return s, nil
}

// SetReadDeadline sets the time at which reads fail, or with zero, clears it.
func (s *Socket) SetReadDeadline(t time.Time) error { return s.setDeadline(&s.deadline, t) }

// StopReadingAt sets a deadline that SetReadDeadline cannot move or clear.
func (s *Socket) StopReadingAt(t time.Time) error { return s.setDeadline(&s.stopAt, t) }

// setDeadline sets one of the socket's deadlines, and applies the earliest.
func (s *Socket) setDeadline(which *time.Time, t time.Time) error {
	s.deadlineMu.Lock()
	defer s.deadlineMu.Unlock()
	*which = t
	for _, other := range [...]time.Time{s.deadline, s.stopAt, s.pollUntil} {
		if t.IsZero() || !other.IsZero() && other.Before(t) {
			t = other
		}
	}
	return s.Conn.SetReadDeadline(t)
}

// Abort closes the socket, and does not wait. Close would wait for a Pump to
// return, which may itself be waiting for the caller.
func (s *Socket) Abort() { go s.Close() }

// Finish delivers what has been written, or says why it could not, and closes
// the socket.
//
// It goes on reading meanwhile. A peer that writes its whole pipeline before it
// reads would otherwise never get to the replies, and closing with input unread
// resets the connection, which can destroy replies on their way.
func (s *Socket) Finish() error {
	s.deadlineMu.Lock()
	s.deadline, s.stopAt = time.Time{}, time.Time{}
	s.deadlineMu.Unlock()
	_ = s.SetReadDeadline(time.Time{}) // errors here mean that the socket is already closed

	var discard sync.WaitGroup
	discard.Go(func() { _, _ = io.Copy(io.Discard, s.Conn) })
	err := s.WaitBelow(0)
	_ = s.CloseWrite()
	_ = s.SetReadDeadline(time.Now().Add(lingerTime))
	discard.Wait()
	_ = s.Close()
	return err
}
