package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxBatch is the most commands in a batch. It keeps the time spent
	// encoding and running them far below any useful timeout.
	maxBatch = 1024
	// grace is how long a batch goes on after it has timed out. If a slow
	// handshake were cut off at every timeout, no connection would ever be made.
	grace = 2 * time.Second
	// backstop is how long after its timeout a batch's context expires. That frees
	// the connection even if the application's go-redis client has no read timeout.
	backstop = time.Minute
)

// A batcher sends concurrent commands in shared round trips.
//
// A command is sent at once if no batch is in flight. Otherwise it joins the next
// batch, which is sent when the one before it ends, or one tick of the stopwatch
// after that one was sent. Each batch has a goroutine, and callers wait only on
// channels, so nothing that go-redis does can hold them past the timeout.
type batcher struct {
	redis     redis.UniversalClient
	timeout   time.Duration
	stopwatch *stopwatch
	// breaker is opened by a batch that got no reply or no usable connection,
	// before its callers wake. A caller who gives up does not open it.
	breaker *breaker

	mu   sync.Mutex
	last *batch // the newest, which commands join until it is sealed
}

// do sends cmd with whatever else is waiting, and returns its reply.
func (b *batcher) do(ctx context.Context, cmd *command) (any, error) {
	b.mu.Lock()
	if b.last == nil || b.last.sealed || len(b.last.commands) == maxBatch {
		next := &batch{done: make(chan struct{}), sent: make(chan struct{}), breaker: b.breaker, firstKey: cmd.Cmd.Args()[1]}
		go b.sendAfter(b.last, next)
		b.last = next
	}
	joined := b.last
	joined.commands = append(joined.commands, cmd)
	b.mu.Unlock()
	return joined.await(ctx, cmd)
}

// doPatiently sends a command in a batch of its own, and waits for the timeout plus
// grace, so that a slow handshake can finish. It reports whether an ordinary call
// would have timed out. It never opens the breaker.
func (b *batcher) doPatiently(ctx context.Context, args ...any) (slow bool, err error) {
	cmd := newCommand(ctx, args...)
	alone := &batch{done: make(chan struct{}), commands: []redis.Cmder{cmd}}
	go b.send(alone, b.timeout+grace)
	slow = b.stopwatch.wait(ctx, alone.done, b.timeout)
	_, err = alone.await(ctx, cmd)
	return slow, err
}

// sendAfter lets commands join next while previous, which may be nil, is in
// flight. Then it sends next.
func (b *batcher) sendAfter(previous, next *batch) {
	if previous != nil {
		<-previous.sent
		b.stopwatch.wait(context.Background(), previous.done, b.stopwatch.tick)
	}
	b.mu.Lock()
	next.sealed = true
	b.mu.Unlock()
	close(next.sent)
	b.send(next, b.timeout)
}

// send makes the round trip. It ends the batch at the reply or the timeout,
// whichever is first.
func (b *batcher) send(sending *batch, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout+backstop)
	defer cancel()
	// Most replies come within a tick, and need no goroutine to time them.
	watchdog := time.AfterFunc(b.stopwatch.tick, func() {
		if b.stopwatch.wait(ctx, sending.done, timeout-b.stopwatch.tick) || ctx.Err() != nil {
			sending.timeOut(timeout)
			time.AfterFunc(grace, cancel)
		}
	})
	defer watchdog.Stop()

	pipe := b.redis.Pipeline()
	_ = pipe.BatchProcess(ctx, sending.commands...) // it only collects them
	_, err := pipe.Exec(ctx)
	sending.finish(err)
}

// A batch is the commands of one round trip.
type batch struct {
	commands []redis.Cmder
	sealed   bool          // no more may join; guarded by the batcher's mutex
	sent     chan struct{} // closed once it is sealed
	breaker  *breaker      // nil if a failure is not to open one
	firstKey any           // for the breaker to probe

	ending sync.Once
	done   chan struct{}
	// timedOut is set before done is closed, if time ran out. The commands then
	// still belong to go-redis, and must not be read.
	timedOut error
}

func (b *batch) timeOut(timeout time.Duration) {
	b.ending.Do(func() {
		b.timedOut = timeoutError(timeout)
		b.openBreaker(b.timedOut)
		close(b.done)
	})
}

// finish ends the batch with the first error of its pipeline, if there was one.
func (b *batch) finish(first error) {
	b.ending.Do(func() {
		defer close(b.done)
		if first == nil {
			return
		}
		// An application's hook can fail a pipeline and leave its commands unmarked.
		if !slices.ContainsFunc(b.commands, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
			for _, cmd := range b.commands {
				cmd.SetErr(first)
			}
		}
		for _, cmd := range b.commands {
			if err := cmd.Err(); isUnreachable(err) || isTLSMistake(err) {
				b.openBreaker(err)
				return
			}
		}
	})
}

func (b *batch) openBreaker(cause error) {
	if b.breaker != nil {
		b.breaker.open(cause, b.firstKey)
	}
}

// await returns the reply to one of the batch's commands.
func (b *batch) await(ctx context.Context, cmd *command) (any, error) {
	var err error
	select {
	case <-b.done:
		err = b.timedOut
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		cmd.abandoned.Store(true)
		return nil, err
	}
	return cmd.Result()
}
