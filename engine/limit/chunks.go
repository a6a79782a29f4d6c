package limit

import (
	"math"
	"slices"
	"sort"
	"unsafe"

	"rlserver/engine/internal/deque"
	"rlserver/engine/internal/undo"
)

// chunkBytes makes a chunk one cache line.
const chunkBytes = 47

// A chunk is a run that owns its bytes.
type chunk struct {
	position
	size  uint8
	coded [chunkBytes]byte
}

func (c *chunk) run() run { return run{c.position, c.coded[:c.size]} }

func (c *chunk) set(r run) {
	c.position = r.position
	c.size = uint8(copy(c.coded[:], r.coded))
}

// chunks are all but the end of a long log.
//
// A refund from one chunk changes its distance from the log's total, and that of
// every chunk before it. Correcting all their running totals would take O(n). So
// those stay as they are, and position adds the refunds from that chunk on, which
// a Fenwick tree sums in O(log n). A log that has had no refund has no tree.
type chunks struct {
	deque.Deque[chunk]
	// dropped counts the chunks that have left the front. A chunk's number is
	// that plus its index, and never changes.
	dropped int
	// refunds is empty, or has a node for each chunk. With k as the chunk's number
	// plus one, its node sums the refunds from k&-k chunks, starting with its own.
	// A sum from some chunk on needs no node before that chunk, so the tree can
	// lose nodes at the front and gain zeros at the back.
	refunds deque.Deque[int64]

	unsaved        int // chunks that were added since the last save
	unsavedPops    int // chunks that the last save had, and that have left the back
	unsavedRefunds []chunkRefund
	noting         bool // unsavedRefunds is complete; if not, the next save is whole
}

type chunkRefund struct {
	number int
	amount int64 // or chunkPopped
}

// chunkPopped in a list of refunds cancels the earlier ones from that chunk.
const chunkPopped = -1

// withoutPopped removes from a list the refunds that are cancelled.
func withoutPopped(refunds []chunkRefund) []chunkRefund {
	firstPopped, kept := math.MaxInt, len(refunds)
	for _, r := range slices.Backward(refunds) {
		switch {
		case r.amount == chunkPopped:
			firstPopped = min(firstPopped, r.number)
		case r.number < firstPopped:
			kept--
			refunds[kept] = r
		}
	}
	return refunds[kept:]
}

func (c *chunks) markSaved() { c.unsaved, c.unsavedPops, c.unsavedRefunds, c.noting = 0, 0, nil, true }

// width returns how many chunks the node at index i covers.
func (c *chunks) width(i int) int {
	k := c.dropped + i + 1
	return k & -k
}

// refundedFrom returns the refunds from chunk i and those after it.
func (c *chunks) refundedFrom(i int) (sum int64) {
	for ; i < c.refunds.Len(); i += c.width(i) {
		sum += *c.refunds.At(i)
	}
	return sum
}

func (c *chunks) position(i int) position {
	p := c.At(i).position
	p.before += c.refundedFrom(i)
	return p
}

func (c *chunks) run(i int) run { return run{c.position(i), c.At(i).run().coded} }

// set undoes run.
func (c *chunks) set(i int, r run) {
	r.before -= c.refundedFrom(i)
	c.At(i).set(r)
}

func (c *chunks) push(r run) {
	var added chunk
	added.set(r)
	c.PushBack(added)
	if c.unsaved++; c.refunds.Len() > 0 {
		c.refunds.PushBack(0)
	}
}

func (c *chunks) dropFront(n int) {
	c.DropFront(n)
	if c.dropped += n; c.refunds.Len() > 0 {
		c.refunds.DropFront(n)
	}
}

// reduce takes an amount off the entry at a time.
func (c *chunks) reduce(at, amount int64, back *undo.Log) {
	i := sort.Search(c.Len(), func(i int) bool { return c.At(i).at > at }) - 1
	changed := c.At(i)
	if back != nil {
		before := *changed
		back.Add(func() { *changed = before })
	}
	changed.set(changed.run().reduced(at, amount))
	c.addRefund(i, amount, back)
	c.noteUnsaved(i, amount)
}

// popBack removes the last chunk, and returns it with what had been refunded from
// it. The positions of the other chunks fall by that much.
func (c *chunks) popBack(back *undo.Log) (last chunk, refunded int64) {
	i := c.Len() - 1
	slot := c.At(i)
	last, refunded = *slot, c.refundedFrom(i)
	if back != nil {
		before := last
		back.Add(func() { *slot = before })
	}
	if c.refunds.Len() > 0 {
		c.addRefund(i, -refunded, back)
		c.refunds.DropBack(1)
	}
	c.DropBack(1)
	if c.noteUnsaved(i, chunkPopped); c.unsaved > 0 {
		c.unsaved--
	} else {
		c.unsavedPops++
	}
	return last, refunded
}

func (c *chunks) noteUnsaved(i int, amount int64) {
	if c.noting = c.noting && len(c.unsavedRefunds) < c.Len(); c.noting {
		c.unsavedRefunds = append(c.unsavedRefunds, chunkRefund{c.dropped + i, amount})
	} else {
		c.unsavedRefunds = nil
	}
}

func (c *chunks) addRefund(i int, amount int64, back *undo.Log) {
	for c.refunds.Len() < c.Len() {
		c.refunds.PushBack(0)
	}
	for ; i >= 0; i -= c.width(i) {
		node := c.refunds.At(i)
		if *node += amount; back != nil {
			back.Add(func() { *node -= amount })
		}
	}
}

// allRefunds lists what has been refunded from each chunk.
func (c *chunks) allRefunds() (all []chunkRefund) {
	for i := range c.refunds.Len() {
		if amount := c.refundedFrom(i) - c.refundedFrom(i+1); amount != 0 {
			all = append(all, chunkRefund{c.dropped + i, amount})
		}
	}
	return all
}

// size returns the bytes of memory that c, which may be nil, refers to.
func (c *chunks) size() int {
	if c == nil {
		return 0
	}
	return c.Cap()*int(unsafe.Sizeof(chunk{})) + c.refunds.Cap()*int(unsafe.Sizeof(int64(0)))
}
