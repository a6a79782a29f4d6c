// Package wake tells a goroutine that there is work for it, without waiting.
package wake

// A Signal wakes the one goroutine that receives from it. Sends that come before the
// goroutine has woken count as one.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
