package socket

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// A Sink takes in a stream.
type Sink interface {
	// Space returns the buffer to read into. An error ends the stream.
	Space() ([]byte, error)
	// Received handles n bytes that were read into it. An error ends the stream.
	Received(n int) error
}

// Pump reads r into sink until either fails, and returns that error.
func Pump(r io.Reader, sink Sink) error {
	s, direct := r.(*Socket)
	for reads := 1; ; reads++ {
		space, err := sink.Space()
		if err != nil {
			return err
		}
		n, err := r.Read(space)
		if n > 0 {
			if err := sink.Received(n); err != nil {
				return err
			}
		}
		if err == nil && direct && reads%busyReads == 0 {
			err = s.pumpBusy(sink)
		}
		if err != nil {
			return err
		}
	}
}

const (
	// busyReads is how many plain reads come before each period of pumpBusy.
	busyReads  = 8
	busyPeriod = 100 * time.Millisecond
)

// pumpBusy is Pump, for busyPeriod, at two system calls a request instead of three.
//
// A plain Read tries the socket before it waits, and just after a reply that
// try nearly always finds nothing. It cannot be left out, as each Read forgets
// what the poller reported before it. Within one RawConn.Read nothing is
// forgotten, and a read that did not fill its buffer took all there was.
//
// The exception is an end of stream that came with the data: it is not reported
// again. So the period is short, and a plain Read follows it.
func (s *Socket) pumpBusy(sink Sink) error {
	if err := s.setDeadline(&s.pollUntil, time.Now().Add(busyPeriod)); err != nil {
		return err
	}
	var sinkErr error
	err := s.raw.Read(func(fd uintptr) (done bool) {
		var space []byte
		if space, sinkErr = sink.Space(); sinkErr != nil {
			return true
		}
		n, err := read(fd, space)
		switch {
		case n > 0:
			sinkErr = sink.Received(n)
			return sinkErr != nil || n == len(space)
		case err == nil, errors.Is(err, syscall.EINTR):
			return true
		case errors.Is(err, syscall.EAGAIN):
			return false
		}
		sinkErr = err
		return true
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil // if the deadline was not pollUntil, the next Read fails too
	}
	return errors.Join(sinkErr, err, s.setDeadline(&s.pollUntil, time.Time{}))
}
