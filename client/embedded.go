package client

import (
	"context"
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

// decideEmbedded answers op for a client that has no server.
func decideEmbedded[Op operation](c *Client, op Op) (Decision, error) {
	d, err := decideLocally(c, op)
	if err != nil {
		return failEmbedded(c, op, err)
	}
	return newDecision(d, nil), nil
}

// decideOneEmbedded is decide for the commonest call on a client that has no server.
// It passes the request by pointer, since an operation is copied at every step.
// See BenchmarkEmbedded.
func (c *Client) decideOneEmbedded(ctx context.Context, r *request) (Decision, error) {
	var d limit.Decision
	err := c.ready(ctx)
	if err == nil {
		err = c.local.use(func(s *store) error { return s.decideOne(r, &d) })
	}
	switch {
	case err == nil:
		return newDecision(d, nil), nil
	case r.limiter.byRule:
		return failEmbedded(c, ruleRequest{*r}, err)
	default:
		return failEmbedded(c, *r, err)
	}
}

// failEmbedded refuses what there is no memory to count, unless it is forced. Any
// other error is returned.
func failEmbedded[Op operation](c *Client, op Op, err error) (Decision, error) {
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
