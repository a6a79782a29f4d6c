package client

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/service"
)

// A heldBatch is a client whose first batch stays in flight until release.
type heldBatch struct {
	*Limiter
	redis   *redis.Client
	batcher *batcher
	batches chan int // the size of each
	release func()
}

func newHeldBatch(t *testing.T, timeout time.Duration) *heldBatch {
	t.Helper()
	h := &heldBatch{batches: make(chan int, 100)}
	h.redis = newRedis(t, &redis.Options{Addr: startServer(t, service.Config{}, nil).addr})
	released := make(chan struct{})
	h.redis.AddHook(pipelineHook(func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
		h.batches <- len(cmds)
		if cmds[0].Args()[1] == "p:held" {
			<-released
		}
		return next(ctx, cmds)
	}))
	c := newClient(t, Options{Redis: h.redis, Timeout: timeout})
	h.Limiter, h.batcher = c.MustLimiter("p", Fixed(100, "1m")), &c.server.nodes[0].batcher

	var held sync.WaitGroup
	held.Go(func() {
		_, err := h.Allow(t.Context(), "held")
		assert.NoError(t, err)
	})
	require.Equal(t, 1, <-h.batches)
	h.release = func() {
		close(released)
		held.Wait()
	}
	return h
}

func (h *heldBatch) awaitQueued(t *testing.T, commands int) {
	t.Helper()
	require.Eventually(t, func() bool {
		h.batcher.mu.Lock()
		defer h.batcher.mu.Unlock()
		return !h.batcher.last.sealed && len(h.batcher.last.commands) == commands
	}, patience, tick)
}

func TestConcurrentCallsShareABatchButNotTheirFate(t *testing.T) {
	h := newHeldBatch(t, time.Hour)
	require.NoError(t, h.redis.Set(t.Context(), "p:text", "x", 0).Err())
	var calls sync.WaitGroup
	calls.Go(func() {
		_, err := h.Allow(t.Context(), "text")
		assert.ErrorContains(t, err, "WRONGTYPE")
	})
	h.awaitQueued(t, 1)
	for i := range int64(50) {
		calls.Go(func() {
			d, err := h.Allow(t.Context(), strconv.FormatInt(i, 10), Cost(i))
			assert.NoError(t, err)
			assert.Equal(t, 100-i, d.Remaining)
		})
	}

	ctx, cancel := context.WithCancel(t.Context())
	var leaver sync.WaitGroup
	leaver.Go(func() {
		_, err := h.Allow(ctx, "left")
		assert.ErrorIs(t, err, context.Canceled)
	})
	h.awaitQueued(t, 52)
	cancel()
	leaver.Wait()

	h.release()
	calls.Wait()
	assert.Equal(t, 52, <-h.batches)
	assert.Equal(t, int64(100), served(t, h.Limiter, "left").Remaining, "one who left before the batch is not charged")
}

func TestSlowBatchDoesNotHoldUpTheNext(t *testing.T) {
	h := newHeldBatch(t, patience)
	assert.NoError(t, allow(t, h.Limiter, "k").Cause)
	h.release()
}
