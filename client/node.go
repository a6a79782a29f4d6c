package client

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// probeKey is what a probe asks about. Any key would do.
const probeKey = "rlserver.probe"

// A node is one address of the server.
type node struct {
	batcher batcher
	breaker breaker
}

// newNode returns a node whose probes stop when ctx ends.
func newNode(ctx context.Context, server redis.UniversalClient, timeout time.Duration, watch *stopwatch) *node {
	n := new(node)
	n.breaker = breaker{life: ctx, probe: n.probe}
	n.batcher = batcher{redis: server, timeout: timeout, stopwatch: watch, breaker: &n.breaker}
	return n
}

// probe succeeds if the node answers as fast as a call needs. A prompt error
// reply is a success too, since calls will get their own errors in time.
//
// A configuration mistake that is too slow for calls to see is returned, and the
// breaker hands it to them. It stands until the node answers: silence does not
// show that the mistake has been mended.
//
// The probe names a key, as a node answers PING even while its leader is silent.
func (n *node) probe(ctx context.Context) error {
	slow, err := n.batcher.doPatiently(ctx, "TYPE", probeKey)
	switch known := n.breaker.err(); {
	case isUnreachable(err) && isMistake(known):
		return known
	case isUnreachable(err), isMisconfigured(err), slow && isMistake(err):
		return err
	case slow:
		return timeoutError(n.batcher.timeout)
	}
	return nil
}
