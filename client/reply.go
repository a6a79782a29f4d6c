package client

import (
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"rlserver/engine"
	"rlserver/engine/limit"
)

var (
	// ErrFull is wrapped by the [Decision.Cause], or the error, of a call for
	// which the server or this process had no memory left.
	ErrFull = engine.ErrFull
	// ErrCrossSlot is wrapped by the error for a group whose keys a cluster
	// cannot charge in one step. See [Client.AllowAll].
	ErrCrossSlot = errors.New("the keys of a group need one hash tag, such as {acme}, on a cluster of several shards")
)

// withSentinel wraps a server's error reply in the exported error that matches it.
func withSentinel(err error) error {
	switch {
	case isFull(err):
		return fmt.Errorf("%w: %w", ErrFull, err)
	case redis.HasErrorPrefix(err, "NORULE "):
		return fmt.Errorf("%w: %w", ErrNoRule, err)
	case redis.HasErrorPrefix(err, "CROSSSLOT "):
		return fmt.Errorf("%w: %w", ErrCrossSlot, err)
	}
	return err
}

// readDecision reads the five integers of a decision.
func readDecision(reply any) (limit.Decision, error) {
	var n [5]int64
	items, _ := reply.([]any)
	ok := len(items) == len(n)
	for i := 0; ok && i < len(n); i++ {
		n[i], ok = items[i].(int64)
	}
	if !ok {
		return limit.Decision{}, notADecision(reply)
	}
	return limit.Decision{Allowed: n[0] == 1, Limit: n[1], Remaining: n[2], RetryAfterMs: n[3], ResetAtMs: n[4]}, nil
}

func notADecision(reply any) error {
	return fmt.Errorf("rlserver: the reply %.100q is not a decision", fmt.Sprint(reply))
}
