package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"rlserver/engine"
	"rlserver/engine/limit"
)

var (
	// ErrFull is wrapped by the [Decision.Cause], or the error, of a call for
	// which the server or this process had no memory left.
	ErrFull = engine.ErrFull
	// ErrCrossSlot is wrapped by the error for a group whose keys are in several
	// slots, if the server or a proxy cannot charge those together.
	ErrCrossSlot = errors.New("this server needs the keys of a group to have one hash tag, such as {acme}")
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
	case redis.HasErrorPrefix(err, ErrNoHolder.Error()):
		return ErrNoHolder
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

// algorithmBan stands in place of an algorithm where a reply describes a ban.
const algorithmBan = "ban"

// fields are a map in a reply. A field that is missing has its zero value.
type fields map[any]any

// fieldsOf also takes the list of names and values that stands for a map in RESP2.
func fieldsOf(reply any) fields {
	if m, ok := reply.(map[any]any); ok {
		return m
	}
	items, _ := reply.([]any)
	f := make(fields, len(items)/2)
	for ; len(items) >= 2; items = items[2:] {
		if name, ok := items[0].(string); ok {
			f[name] = items[1]
		}
	}
	return f
}

func (f fields) text(name string) string {
	s, _ := f[name].(string)
	return s
}

func (f fields) number(name string) int64 {
	n, _ := f[name].(int64)
	return n
}

func (f fields) flag(name string) bool      { return f.number(name) == 1 }
func (f fields) time(name string) time.Time { return timeAt(f.number(name)) }

func (f fields) list(name string) (maps []fields) {
	items, _ := f[name].([]any)
	for _, item := range items {
		maps = append(maps, fieldsOf(item))
	}
	return maps
}
