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
)

const patience = 10 * time.Second

// A heldBatch is a batcher whose first batch stays in flight until release. It is
// also its own server, which answers a command with its key.
type heldBatch struct {
	*batcher
	batches  chan []redis.Cmder
	released chan struct{}
	release  func()
}

func (*heldBatch) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*heldBatch) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h *heldBatch) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		h.batches <- cmds
		for _, cmd := range cmds {
			switch key := cmd.Args()[1]; key {
			case "held":
				<-h.released
			case "bad":
				cmd.SetErr(redis.ErrCrossSlot)
			default:
				cmd.(*command).SetVal(key)
			}
		}
		return cmds[0].Err()
	}
}

func newHeldBatch(t *testing.T, timeout time.Duration) *heldBatch {
	t.Helper()
	h := &heldBatch{batches: make(chan []redis.Cmder, 100), released: make(chan struct{})}
	server := redis.NewClient(new(redis.Options)) // the hook never lets it dial
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	server.AddHook(h)
	h.batcher = &newClient(t, Options{Redis: server, Timeout: timeout}).server.nodes[0].batcher

	var held sync.WaitGroup
	held.Go(func() {
		_, err := h.charge(t.Context(), "held")
		assert.NoError(t, err)
	})
	require.Len(t, <-h.batches, 1)
	h.release = func() {
		close(h.released)
		held.Wait()
	}
	return h
}

func (h *heldBatch) charge(ctx context.Context, key string) (any, error) {
	return h.do(ctx, newCommand(ctx, "RL.CHECK", key))
}

func (h *heldBatch) awaitQueued(t *testing.T, commands int) {
	t.Helper()
	require.Eventually(t, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return !h.last.sealed && len(h.last.commands) == commands
	}, patience, time.Millisecond)
}

func TestConcurrentCallsShareABatchButNotTheirFate(t *testing.T) {
	h := newHeldBatch(t, time.Hour)
	var calls sync.WaitGroup
	calls.Go(func() {
		_, err := h.charge(t.Context(), "bad")
		assert.ErrorIs(t, err, redis.ErrCrossSlot)
	})
	h.awaitQueued(t, 1)
	for i := range 50 {
		calls.Go(func() {
			reply, err := h.charge(t.Context(), strconv.Itoa(i))
			assert.NoError(t, err)
			assert.Equal(t, strconv.Itoa(i), reply)
		})
	}
	h.awaitQueued(t, 51)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := h.charge(ctx, "left")
	require.ErrorIs(t, err, context.Canceled)

	h.release()
	calls.Wait()
	sent := <-h.batches
	require.Len(t, sent, 52)
	assert.Equal(t, []any{"RL.INFO", "left"}, sent[51].Args(), "one who left before the batch is not charged")
}

func TestSlowBatchDoesNotHoldUpTheNext(t *testing.T) {
	h := newHeldBatch(t, patience)
	_, err := h.charge(t.Context(), "k")
	assert.NoError(t, err)
	h.release()
}
