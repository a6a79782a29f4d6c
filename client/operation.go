package client

import (
	"context"
	"errors"
	"fmt"

	"rlserver/engine/limit"
)

// An operation is a call that is answered by a decision: under a limit, a rule
// or a group, or for a lease.
//
// Operations are passed as type parameters, since an interface value would move
// each to the heap.
type operation interface {
	validate() error
	// args is the command that asks a server, and read parses its reply.
	args() []any
	read(reply any) (limit.Decision, error)
	// decideLocally answers from the counts in this process. It validates for itself.
	decideLocally(s *store) (limit.Decision, error)
	// degrade answers a valid operation by a fallback.
	degrade(c *Client, f Fallback, cause error) (Decision, error)

	// size is how many counts the operation names, and charge what it asks of each.
	size() int
	charge(i int) charge
	// parts holds each count's own decision. It is nil if the verdict is the only one.
	parts() []limit.Decision
}

// A degradable is an operation in the form that the fallbacks take. Op is its own type.
type degradable[Op any] interface {
	operation
	// decideStatically answers from no count at all.
	decideStatically(f staticFallback) (limit.Decision, error)
	// asPeek returns the operation that charges nothing.
	asPeek() Op
}

// single gives an operation on one count its size and parts.
type single struct{}

func (single) size() int               { return 1 }
func (single) parts() []limit.Decision { return nil }

func (single) read(reply any) (limit.Decision, error) { return readDecision(reply) }

// partOf returns the decision on one of op's counts, given the verdict.
func partOf[Op operation](op Op, i int, verdict limit.Decision) limit.Decision {
	if parts := op.parts(); parts != nil {
		return parts[i]
	}
	return verdict
}

// decide answers op from wherever c keeps its counts, or else by the fallback.
func decide[Op operation](ctx context.Context, c *Client, fallback Fallback, op Op) (Decision, error) {
	if err := c.ready(ctx); err != nil {
		return Decision{}, err
	}
	if c.server == nil {
		return decideEmbedded(c, op)
	}
	// The server would find a bad operation too, but an outage must not hide one.
	if err := op.validate(); err != nil {
		return Decision{}, fmt.Errorf("rlserver: %w", err)
	}
	since := c.history.version.Load()
	reply, err := c.server.do(ctx, op.args())
	if err == nil {
		verdict, err := op.read(reply)
		if err != nil {
			return Decision{}, err
		}
		for i := range op.size() {
			ch, d := op.charge(i), partOf(op, i, verdict)
			c.history.record(&ch, &d, ch.force || verdict.Allowed && !ch.peek, since)
		}
		return newDecision(verdict, nil), nil
	}
	// Closing a client breaks its connections, which is no outage.
	if err := c.ready(ctx); err != nil {
		return Decision{}, err
	}
	if errors.Is(err, ErrUnavailable) {
		return op.degrade(c, fallback, err)
	}
	return Decision{}, err
}

// An update is a call that changes a key and decides nothing.
type update struct {
	args []any // the server's command
	// local makes the update in this process, and reports whether it found
	// anything to change. It also checks the arguments.
	local func(*store) (bool, error)
	// remember makes it in the history.
	remember func(*history)
}

// update makes u, and reports whether it found anything to change.
//
// It is made in this process even where there is a server. What a fallback has
// charged or leased here may be settled or released after the outage is over.
func (c *Client) update(ctx context.Context, u update) (bool, error) {
	if err := c.ready(ctx); err != nil {
		return false, err
	}
	var found bool
	err := c.local.use(func(s *store) (err error) {
		found, err = u.local(s)
		return err
	})
	found = found && err == nil
	// A lack of memory in this process must not keep the update from the server.
	if c.server == nil || err != nil && !errors.Is(err, ErrFull) {
		return found, err
	}
	reply, err := c.server.do(ctx, u.args)
	if err == nil || errors.Is(err, ErrUnavailable) {
		u.remember(c.history)
	}
	if err != nil {
		return false, err
	}
	changed, _ := reply.(int64)
	return found || changed > 0, nil
}
