package socket

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"rlserver/internal/budget"
)

// ErrStalled is the error of a socket whose peer stopped reading.
var ErrStalled = errors.New("the client stopped reading its replies")

const chunkBytes = 64 << 10

// A backlog is bytes that the kernel had no room for. While there are any, a
// goroutine is sending them.
type backlog struct {
	account *budget.Account

	mu     sync.Mutex
	shrunk sync.Cond
	chunks [][]byte
	bytes  int // in chunks, and in the chunk being sent
	err    error
}

// Write sends p, and never waits: what does not fit in the kernel's buffer is
// copied and sent later. Many clients write a whole pipeline before they read
// any of it, and would deadlock with a server that blocked on its replies.
// Callers bound the backlog with WaitBelow.
func (s *Socket) Write(p []byte) (int, error) {
	sent := 0
	if !s.backlogged.Load() {
		var err error
		if sent, err = s.tryWrite(p); err != nil || sent == len(p) {
			return sent, err
		}
	}
	if s.backlog == nil {
		s.backlog = &backlog{account: s.account}
		s.backlog.shrunk.L = &s.backlog.mu
	}
	b := s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return sent, b.err
	}
	b.add(p[sent:])
	if !s.backlogged.Swap(true) {
		go s.sendBacklog()
	}
	return len(p), nil
}

// Backlogged reports whether some of what was written has yet to be sent.
func (s *Socket) Backlogged() bool { return s.backlogged.Load() }

// WaitBelow waits until at most n bytes are in the backlog, or sending fails.
func (s *Socket) WaitBelow(n int) error {
	if !s.backlogged.Load() {
		return nil
	}
	return s.backlog.waitBelow(n)
}

// tryWrite writes as much of p as the kernel has room for.
func (s *Socket) tryWrite(p []byte) (int, error) { return s.attempt.try(s.raw.Write, p) }

func (s *Socket) sendBacklog() {
	b := s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.shrunk.Broadcast()
	for len(b.chunks) > 0 {
		chunk := b.chunks[0]
		b.chunks[0], b.chunks = nil, b.chunks[1:]
		b.mu.Unlock()
		err := sendWithin(s.Conn, chunk, s.stallTimeout)
		if err != nil {
			s.Abort() // wakes the reader
		}
		b.mu.Lock()
		if err != nil {
			b.chunks, b.err = nil, err
			b.count(-b.bytes)
			return
		}
		b.count(-len(chunk))
		b.shrunk.Broadcast()
	}
	b.chunks = nil
	s.backlogged.Store(false)
}

// sendWithin fails once the kernel has taken nothing for a whole timeout.
func sendWithin(conn net.Conn, chunk []byte, timeout time.Duration) error {
	// The kernel wakes a writer only when much of its buffer is free. A slow
	// reader has made some room by the deadline, which only another write finds.
	const tries = 4
	for idle := 0; idle < tries; idle++ {
		if err := conn.SetWriteDeadline(time.Now().Add(timeout / tries)); err != nil {
			return err
		}
		n, err := conn.Write(chunk)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Join(err, conn.SetWriteDeadline(time.Time{}))
		}
		if chunk = chunk[n:]; n > 0 {
			idle = 0
		}
	}
	return ErrStalled
}

// SetWriteDeadline does nothing, as Write never waits. TLS sets a deadline when
// it closes, which must not stop the backlog.
func (*Socket) SetWriteDeadline(time.Time) error { return nil }

func (b *backlog) count(n int) {
	b.bytes += n
	b.account.Add(n)
}

func (b *backlog) add(p []byte) {
	b.count(len(p))
	if last := len(b.chunks) - 1; last >= 0 && len(b.chunks[last])+len(p) <= chunkBytes {
		b.chunks[last] = append(b.chunks[last], p...)
		return
	}
	for chunk := range slices.Chunk(p, chunkBytes) {
		b.chunks = append(b.chunks, slices.Clone(chunk))
	}
}

func (b *backlog) waitBelow(n int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.bytes > n && b.err == nil {
		b.shrunk.Wait()
	}
	return b.err
}
