package command

import (
	"errors"
	"sync"
	"time"

	"rlserver/engine"
)

const (
	// spoolTimeout is how long a transfer is kept after its client's last command.
	spoolTimeout = 10 * time.Minute
	maxSpooled   = 32
)

var errNoChunk = errors.New("the server no longer has this transfer: it was paused for 10 minutes, or over 32 were under way")

// A spool holds what transfers need from one command to the next. It is safe for
// concurrent use, and the zero value is ready.
//
// A client that is killed does not say so. So a full spool drops the transfer that
// has been idle longest, and never refuses a new one.
type spool struct {
	mu        sync.Mutex
	transfers map[ticket]*spooled
}

// spooled is the state of one transfer on one shard.
type spooled struct {
	timer  *time.Timer
	usedAt time.Time

	mu    sync.Mutex // held by the command that uses the fields below
	chunk []byte     // the one that is travelling

	export *engine.Export
	chunks uint64 // how many the export has made
	keys   int    // in chunk
	more   bool   // other chunks follow
}

// get returns a ticket's transfer. If there is none it returns nil, unless start
// is given to make one.
func (s *spool) get(t ticket, start func() *spooled) *spooled {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.transfers[t]
	switch {
	case held != nil:
		held.timer.Reset(spoolTimeout)
	case start == nil:
		return nil
	default:
		s.makeRoom()
		held = start()
		held.timer = time.AfterFunc(spoolTimeout, func() { s.drop(t) })
		s.transfers[t] = held
	}
	held.usedAt = time.Now()
	return held
}

func (s *spool) makeRoom() {
	if s.transfers == nil {
		s.transfers = make(map[ticket]*spooled)
	}
	if len(s.transfers) < maxSpooled {
		return
	}
	var idlest ticket
	for t, held := range s.transfers {
		if other := s.transfers[idlest]; other == nil || held.usedAt.Before(other.usedAt) {
			idlest = t
		}
	}
	s.dropLocked(idlest)
}

// drop forgets a ticket's transfer, if there is one.
func (s *spool) drop(t ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked(t)
}

func (s *spool) dropLocked(t ticket) {
	held := s.transfers[t]
	if held == nil {
		return
	}
	if held.timer.Stop(); held.export != nil {
		held.export.Close()
	}
	delete(s.transfers, t)
}
