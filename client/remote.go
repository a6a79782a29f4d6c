package client

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// remote is a server: one node, or several of which any can run any command.
//
// All calls go to one node, so that they share round trips, and stay with it
// until it fails. They do not go back to a node for having recovered: one that
// is cut off from its leader answers a probe as promptly as any.
type remote struct {
	nodes     []*node
	inUse     atomic.Int64 // an index of nodes
	stopwatch *stopwatch
	log       *outageLog
}

// newRemote returns a remote whose background work stops when ctx ends.
func newRemote(ctx context.Context, servers []redis.UniversalClient, timeout time.Duration, logger *slog.Logger) (*remote, error) {
	watch, err := newStopwatch(timeout)
	if err != nil {
		return nil, err
	}
	r := &remote{stopwatch: watch, log: newOutageLog(logger)}
	for _, server := range servers {
		r.nodes = append(r.nodes, newNode(ctx, server, timeout, watch))
	}
	return r, nil
}

// do runs a command at most once, and reports an outage by wrapping ErrUnavailable.
func (r *remote) do(ctx context.Context, args []any) (any, error) {
	reply, err := r.send(ctx, args)
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	r.log.served()
	return reply, nil
}

// send tries the nodes whose breakers are closed, in turn. It moves to the next
// only if the error proves that the command did not run.
//
// An error reply such as OOM degrades this call, but does not open the breaker:
// the reply was prompt, and the node may still serve other keys.
func (r *remote) send(ctx context.Context, args []any) (reply any, err error) {
	first, count := r.inUse.Load(), int64(len(r.nodes))
	seen := first
	var mistake error // of a node that was passed over
	for step := range count {
		i := (first + step) % count
		n := r.nodes[i]
		if cause := n.breaker.err(); cause != nil {
			if isMistake(cause) {
				mistake = cause
			}
			if err == nil {
				err = cause
			}
			continue
		}
		reply, err = n.batcher.do(ctx, newCommand(ctx, args...))

		next := i
		if ctx.Err() == nil && isOutage(err) && !isFull(err) {
			next = (i + 1) % count
		}
		if next != seen && r.inUse.CompareAndSwap(seen, next) { // unless another call has moved on
			seen = next
		}
		if !didNotRun(err) {
			break
		}
	}
	if mistake != nil && isOutage(err) && !isFull(err) {
		return nil, mistake // one node's outage must not hide another's mistake
	}
	return reply, err
}

// explain returns the failure of a command as its caller should see it.
func (r *remote) explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isOutage(err):
		r.log.failed(err)
		return outageError{withSentinel(err)}
	case redis.HasErrorPrefix(err, "unknown command"):
		return fmt.Errorf("rlserver: the server is not rlserver, or is too old: %w", err)
	default:
		return fmt.Errorf("rlserver: %w", withSentinel(err))
	}
}

// ping connects to every node. It fails if any shows a mistake, or none answers.
func (r *remote) ping(ctx context.Context) error {
	errs := make([]error, len(r.nodes))
	var pings sync.WaitGroup
	for i, n := range r.nodes {
		pings.Go(func() { errs[i] = n.ping(ctx) })
	}
	pings.Wait()
	if i := slices.IndexFunc(errs, isMistake); i >= 0 {
		return r.explain(ctx, errs[i])
	}
	if i := slices.Index(errs, nil); i >= 0 {
		if errs[r.inUse.Load()] != nil {
			r.inUse.Store(int64(i))
		}
		return nil
	}
	return r.explain(ctx, errs[0])
}
