package envoy

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"
)

// sweepEvery is how often a connection looks at the calls whose messages have not arrived.
const sweepEvery = 100 * time.Millisecond

// An arrival is the context of a call, whose Done does not follow a cancellation at once.
//
// Envoy cancels a call after 20 ms and admits its request, so the call still has to be
// counted, above all if it reports a cost. But grpc-go would discard its message, even
// one that has arrived in full. Done is closed only if the message is not coming.
type arrival struct {
	context.Context
	done chan struct{}

	// The connection's mutex guards these.
	sweeps    int  // how many have found the call waiting
	cancelled bool // as of the last of those
}

type arrivalKey struct{}

func newArrival(ctx context.Context, _ *tap.Info) (context.Context, error) {
	return &arrival{Context: ctx, done: make(chan struct{})}, nil
}

func arrivalOf(ctx context.Context) *arrival { return ctx.Value(arrivalKey{}).(*arrival) }

func (a *arrival) Done() <-chan struct{} { return a.done }

func (a *arrival) Value(key any) any {
	if key == (arrivalKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// receive reads the message of a stream into a call. Whatever it returns, finish must follow.
func (c *conn) receive(stream grpc.ServerStream, into *call) error {
	a := arrivalOf(stream.Context())
	c.change(func() {
		if c.waiting = append(c.waiting, a); !c.sweeping {
			c.scheduleSweep()
		}
	})

	into.encoded = into.encoded[:0]
	err := stream.RecvMsg(into)

	c.change(func() {
		c.deciding++
		c.buffered = max(0, c.buffered-len(into.encoded))
		if c.waiting = slices.DeleteFunc(c.waiting, func(other *arrival) bool { return other == a }); len(c.waiting) == 0 {
			c.buffered = 0
		}
	})
	return err
}

// finish gives back the memory of a call.
func (c *conn) finish() { c.change(func() { c.deciding-- }) }

func (c *conn) scheduleSweep() {
	c.sweeping = true
	time.AfterFunc(sweepEvery, c.sweep)
}

// sweep ends the calls that were cancelled without a message, and drops a connection on
// which a message has stalled. So calls need one timer between them, and not one each.
func (c *conn) sweep() {
	var stalled bool
	c.change(func() {
		c.waiting = slices.DeleteFunc(c.waiting, func(a *arrival) bool {
			if a.cancelled {
				close(a.done)
				return true
			}
			stalled = stalled || time.Duration(a.sweeps)*sweepEvery >= c.server.arrivalTimeout
			a.sweeps, a.cancelled = a.sweeps+1, a.Err() != nil
			return false
		})
		if c.sweeping = false; len(c.waiting) > 0 {
			c.scheduleSweep()
		}
	})
	if stalled {
		c.drop("the message of a call did not arrive in time")
	}
}
