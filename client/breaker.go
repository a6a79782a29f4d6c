package client

import (
	"context"
	"sync/atomic"
	"time"
)

// The pause between probes doubles from one of these to the other.
const (
	minProbePause = 25 * time.Millisecond
	maxProbePause = time.Second
)

// A breaker keeps calls from waiting on a server that does not answer.
//
// One failure opens it, and it probes in the background until the server
// answers. The usual breaker stays open for a set time and then risks a real
// call. That would turn one lost packet into seconds of fallback, and make
// some caller wait out each trial. Here the first probe leaves at once, so a
// false alarm lasts one round trip.
type breaker struct {
	life context.Context // probing stops when it ends
	// probe returns nil if calls should go to the server again.
	probe func(ctx context.Context, key any) error
	cause atomic.Pointer[error] // nil while closed
}

// err returns why the breaker is open, or nil if it is closed.
func (b *breaker) err() error {
	if cause := b.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// open turns calls away until a probe succeeds. The key is that of a call that failed.
func (b *breaker) open(cause error, key any) {
	if b.cause.CompareAndSwap(nil, &cause) {
		go b.watch(b.life, key)
	}
}

func (b *breaker) watch(ctx context.Context, key any) {
	for pause := minProbePause; ; pause = min(2*pause, maxProbePause) {
		err := b.probe(ctx, key)
		if err == nil {
			b.cause.Store(nil)
			return
		}
		b.cause.Store(&err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
