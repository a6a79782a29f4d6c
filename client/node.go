package client

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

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

// probe succeeds if the node answers within the timeout. A prompt error reply is
// a success too, since calls will get their own errors in time.
//
// It asks about the key of a call that failed. A node answers PING even while the
// key's leader is silent, and the user may have no permission for any other key.
//
// If a configuration mistake takes longer than the timeout to show, no call sees it.
// So the probe returns it, and the breaker gives it to calls until the node answers.
func (n *node) probe(ctx context.Context, key any) error {
	slow, err := n.batcher.doPatiently(ctx, readOnlyCommand, key)
	if redis.HasErrorPrefix(err, "NOPERM ") || redis.HasErrorPrefix(err, "WRONGTYPE ") {
		err = nil // it is about the probe, and says nothing of the calls
	}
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

// ping connects and logs in. The user needs no permission for PING: a refusal of
// that command shows that the handshake succeeded.
func (n *node) ping(ctx context.Context) error {
	_, err := n.batcher.doPatiently(ctx, "PING")
	if redis.HasErrorPrefix(err, "NOPERM ") && strings.Contains(err.Error(), "'ping'") {
		return nil
	}
	return err
}
