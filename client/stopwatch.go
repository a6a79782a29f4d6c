package client

import (
	"context"
	"os"
	"sync"
	"time"
)

const (
	// ticksPerTimeout is how many steps a timeout is counted in. A new TLS
	// connection needs the scheduler about half as many times.
	ticksPerTimeout = 20
	// minTick is the shortest step that Go's timers keep up with.
	minTick = 2 * time.Millisecond
)

// A stopwatch measures how long the server has been silent. It leaves out time
// in which this process could not have noticed a reply.
//
// A plain timer also counts garbage collection, SIGSTOP and the wait in a long
// run queue. Anyone who can make the application busy could then make it treat
// a healthy server as dead.
//
// So time is counted in ticks, and a late tick counts no more than a punctual
// one. After each tick the stopwatch sends itself a byte through a pipe. That
// byte queues in the network poller and the scheduler behind any reply that has
// already arrived, so no tick passes without the reply's reader having a turn.
type stopwatch struct {
	tick time.Duration
	pipe *os.File // the writing end

	mu     sync.Mutex
	echoed chan struct{} // closed when the byte in the pipe is read; nil if there is none
}

func newStopwatch(timeout time.Duration) (*stopwatch, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stopwatch{tick: max(timeout/ticksPerTimeout, min(timeout, minTick)), pipe: w}
	go s.echo(r)
	return s, nil
}

// wait counts up to limit, and reports whether it got there before done was
// closed or ctx ended.
func (s *stopwatch) wait(ctx context.Context, done <-chan struct{}, limit time.Duration) (expired bool) {
	select {
	case <-done:
		return false
	default:
	}
	ticker := time.NewTicker(s.tick)
	defer ticker.Stop()
	for ; limit > s.tick/2; limit -= s.tick {
		if !receive(ctx, done, ticker.C) || !receive(ctx, done, s.yield()) {
			return false
		}
	}
	return true
}

// receive reports whether c was ready before done was closed or ctx ended.
func receive[T any](ctx context.Context, done <-chan struct{}, c <-chan T) bool {
	select {
	case <-c:
		return true
	case <-done:
	case <-ctx.Done():
	}
	return false
}

// yield returns a channel that is closed once a byte has come through the pipe.
func (s *stopwatch) yield() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.echoed != nil {
		return s.echoed
	}
	echoed := make(chan struct{})
	if _, err := s.pipe.Write([]byte{0}); err != nil { // the client is closed
		close(echoed)
		return echoed
	}
	s.echoed = echoed
	return echoed
}

func (s *stopwatch) echo(r *os.File) {
	defer r.Close()
	for one := make([]byte, 1); ; {
		if _, err := r.Read(one); err != nil {
			return
		}
		s.mu.Lock()
		close(s.echoed)
		s.echoed = nil
		s.mu.Unlock()
	}
}

func (s *stopwatch) close() error { return s.pipe.Close() }
