package client

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/rules"
)

// embedded keeps counts in this process.
type embedded struct {
	// store starts on first use, as many clients of a server never need it.
	store func() *store

	logger   *slog.Logger
	warnings rate.Sometimes

	// mu is held for reading by every call. The engine's memory is not the
	// garbage collector's, and must not be used once it is freed.
	mu     sync.RWMutex
	closed bool
}

func newEmbedded(clock engine.Clock, maxMemory int64, inForce func() *rules.Rules, logger *slog.Logger) *embedded {
	return &embedded{
		store: sync.OnceValue(func() *store {
			return newStore(engine.Options{Clock: clock, Memory: engine.NewMemory(maxMemory)}, inForce, logger)
		}),
		logger:   logger,
		warnings: rate.Sometimes{Interval: outageLogInterval},
	}
}

// use calls act with the store, which stays open until act returns.
func (b *embedded) use(act func(*store) error) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.closed {
		return ErrClosed
	}
	if err := act(b.store()); err != nil {
		return fmt.Errorf("rlserver: %w", err)
	}
	return nil
}

func decideLocally[Op operation](c *Client, op Op) (d limit.Decision, err error) {
	err = c.local.use(func(s *store) (err error) {
		d, err = op.decideLocally(s)
		return err
	})
	return d, err
}

// decideEmbedded answers op for a client that has no server. What there is no
// memory to count is refused, or for a forced cost, is an error.
func decideEmbedded[Op operation](c *Client, op Op) (Decision, error) {
	d, err := decideLocally(c, op)
	if err == nil {
		return newDecision(d, nil), nil
	}
	if !errors.Is(err, ErrFull) {
		return Decision{}, err
	}
	c.local.warnFull("calls that need more are refused")
	return op.degrade(c, FailClosed, err)
}

func (b *embedded) warnFull(consequence string) {
	b.warnings.Do(func() {
		b.logger.Warn("rlserver: the counts in this process have reached MaxMemory, so " + consequence)
	})
}

func (b *embedded) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.store().engine.Close()
}
