package datadir

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Health knows whether any operation on the disk is failing.
type Health struct {
	logger *slog.Logger
	state  atomic.Pointer[healthState]

	mu      sync.Mutex
	failing int // operations
}

type healthState struct {
	err  error
	over chan struct{} // closed when another state takes the place of this
}

func newHealth(logger *slog.Logger) *Health {
	h := &Health{logger: logger}
	h.state.Store(&healthState{over: make(chan struct{})})
	return h
}

// Err returns why the disk is failing, or nil. It is cheap enough for every command.
func (h *Health) Err() error { return h.state.Load().err }

// Await waits until done is closed, or the disk is failing.
func (h *Health) Await(done <-chan struct{}) error {
	for {
		state := h.state.Load()
		if state.err != nil {
			return state.err
		}
		select {
		case <-done:
			return nil
		case <-state.over:
		}
	}
}

func (h *Health) set(err error) {
	close(h.state.Swap(&healthState{err, make(chan struct{})}).over)
}

// fail is called when an operation starts to fail, and recovered when it has succeeded.
func (h *Health) fail(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failing++; h.failing == 1 {
		h.logger.Error("the disk is failing; nothing is written until it works again", "error", err)
		h.set(err)
	}
}

func (h *Health) recovered() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failing--; h.failing == 0 {
		h.logger.Info("the disk works again")
		h.set(nil)
	}
}

// lastChance is the end of an operation's time, which has a timer of its own. A process that
// was paused wakes with its timers overdue, and its disk should not be blamed for that.
const lastChance = time.Second

// failAfter counts an operation as failing if done is not called in time.
func (h *Health) failAfter(d time.Duration, err error) (done func()) {
	failed := make(chan bool)
	timer := time.AfterFunc(d-lastChance, func() {
		select {
		case failed <- false:
		case <-time.After(lastChance):
			h.fail(err)
			failed <- true
		}
	})
	return func() {
		if !timer.Stop() && <-failed {
			h.recovered()
		}
	}
}

// UnlessFailing runs op, but returns an error as soon as the disk is failing. It is for
// startup and backups, which should not wait. It cannot stop op, which keeps retrying.
func (h *Health) UnlessFailing(op func() error) error {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = op()
	}()
	if failure := h.Await(done); failure != nil {
		return fmt.Errorf("cannot write to the disk: %w", failure)
	}
	return err
}
