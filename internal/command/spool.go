package command

import (
	"errors"
	"sync"
	"time"
)

const (
	// spoolPatience is how long a chunk waits for its client's next command.
	spoolPatience = time.Minute
	maxSpooled    = 16
)

var (
	errNoChunk   = errors.New("no chunk of this transfer goes on at that offset: its client may have paused for over a minute")
	errSpoolFull = errors.New("too many transfers of large keys are under way: try again in a minute")
)

// A spool holds the chunks that are too large for one command or reply, while
// they travel in pieces. It is safe for concurrent use, and the zero value is ready.
type spool struct {
	mu     sync.Mutex
	chunks map[ticket]*spooled
}

type spooled struct {
	chunk []byte
	timer *time.Timer
}

// keep holds a chunk, in place of any other of that ticket.
func (s *spool) keep(t ticket, chunk []byte) error {
	s.drop(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.chunks) >= maxSpooled {
		return errSpoolFull
	}
	if s.chunks == nil {
		s.chunks = make(map[ticket]*spooled)
	}
	s.chunks[t] = &spooled{chunk, time.AfterFunc(spoolPatience, func() { s.drop(t) })}
	return nil
}

// get returns a ticket's chunk, or nil.
func (s *spool) get(t ticket) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.chunks[t]
	if held == nil {
		return nil
	}
	held.timer.Reset(spoolPatience)
	return held.chunk
}

// drop is get that also forgets the chunk.
func (s *spool) drop(t ticket) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.chunks[t]
	if held == nil {
		return nil
	}
	held.timer.Stop()
	delete(s.chunks, t)
	return held.chunk
}
