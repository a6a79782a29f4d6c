// Package deque provides a queue with indexed access, on a ring buffer that
// follows its length up and down.
package deque

const minCap = 4

// A Deque is a sequence that changes at its ends. The zero value is empty.
// Dropping items does not clear them, so a copy of a Deque stays good until the
// original has both dropped and pushed.
type Deque[T any] struct {
	ring      []T
	head, len int
}

// Len returns the number of items.
func (d *Deque[T]) Len() int { return d.len }

// Cap returns the number of items that d has room for.
func (d *Deque[T]) Cap() int { return len(d.ring) }

// At returns item i. The pointer is good until d next changes length.
func (d *Deque[T]) At(i int) *T { return &d.ring[d.wrap(d.head+i)] }

// wrap is i modulo the length of the ring, for an i that is below twice that.
func (d *Deque[T]) wrap(i int) int {
	if i >= len(d.ring) {
		return i - len(d.ring)
	}
	return i
}

// PushBack appends an item.
func (d *Deque[T]) PushBack(item T) {
	d.grow()
	*d.At(d.len - 1) = item
}

// PushFront prepends an item.
func (d *Deque[T]) PushFront(item T) {
	d.grow()
	d.head = d.wrap(d.head + len(d.ring) - 1)
	*d.At(0) = item
}

// grow adds a quarter to a full ring. Doubling it would waste more than a token's
// entries in a log take.
func (d *Deque[T]) grow() {
	if d.len == len(d.ring) {
		d.resize(d.len + max(minCap, d.len/4))
	}
	d.len++
}

// DropFront removes the first n items.
func (d *Deque[T]) DropFront(n int) {
	d.head = d.wrap(d.head + n)
	d.DropBack(n)
}

// DropBack removes the last n items.
func (d *Deque[T]) DropBack(n int) {
	d.len -= n
	size := len(d.ring)
	for size > minCap && d.len < size/4 {
		size = max(minCap, size/2)
	}
	if size != len(d.ring) {
		d.resize(size)
	}
}

func (d *Deque[T]) resize(size int) {
	ring := make([]T, size)
	n := copy(ring[:d.len], d.ring[d.head:])
	copy(ring[n:d.len], d.ring)
	d.ring, d.head = ring, 0
}
