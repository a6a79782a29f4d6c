package limit

import (
	"math/rand/v2"
	"unsafe"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/names"
	"rlserver/engine/internal/undo"
)

// A hold is a lease, or a call in a bucket's queue; see delay.go. In format 1, a
// charge with a token was one too; see upgrade.go.
type hold struct {
	order int64 // when it ends
	cost  int64 // zero means that there is no such hold
	mark  int64 // not for a lease
}

// holds finds holds by name, and adds up those after any order in O(log n).
//
// A B-tree would keep the order, but a refusal has to say when enough will have
// ended, and without sums that is a walk of up to every hold. So this is a treap
// in which each node has the total of its subtree. Holds that have ended are in
// no sum that is asked for, and are removed a few at a time.
type holds struct {
	// byName has every node, but may lack a lone root: a key with one lease needs no map.
	byName names.Map[*node]
	root   *node
	steps  codec.Steps
	// firstNode is the memory of the first node, which saves a key with one lease an allocation.
	firstNode node
}

type node struct {
	hold
	name        string
	total       int64
	priority    uint32
	left, right *node
}

// get may be called on nil.
func (h *holds) get(name string) hold {
	if h != nil {
		if n := h.find(name); n != nil {
			return n.hold
		}
	}
	return hold{}
}

func (h *holds) find(name string) *node {
	if h.root != nil && h.root.name == name {
		return h.root
	}
	n, _ := h.byName.Get(name)
	return n
}

// hasLoneRoot reports whether the only node is missing from byName.
func (h *holds) hasLoneRoot() bool { return h.root != nil && h.byName.Len() == 0 }

// put is the only way to change holds. The zero hold removes a name.
func (h *holds) put(name string, to hold, back *undo.Log) {
	if back != nil {
		old := h.get(name)
		back.Add(func() { h.put(name, old, nil) })
	}
	h.steps.Note(h.size(), func(b []byte) []byte { return to.appendStep(b, name) })

	n := h.find(name)
	if n != nil {
		h.root = h.root.without(n)
	}
	if to.cost == 0 {
		if h.byName.Delete(name); n != nil {
			*n = node{} // firstNode must not keep other nodes from the garbage collector
		}
		return
	}
	if n == nil {
		if n = &h.firstNode; h.root != nil {
			n = new(node)
		}
		*n = node{name: name, priority: rand.Uint32()}
		if h.hasLoneRoot() {
			h.byName.Set(h.root.name, h.root)
		}
		if h.root != nil {
			h.byName.Set(name, n)
		}
	}
	n.hold = to
	h.root = h.root.with(n)
}

// costAfter returns the cost of the holds whose order is above order.
func (h *holds) costAfter(order int64) (cost int64) {
	for n := h.root; n != nil; {
		if n.order > order {
			cost += n.cost + n.right.sum()
			n = n.left
		} else {
			n = n.right
		}
	}
	return cost
}

// first returns the node with the lowest order, or nil.
func (h *holds) first() *node {
	n := h.root
	for n != nil && n.left != nil {
		n = n.left
	}
	return n
}

// last returns the node with the highest order. There must be one.
func (h *holds) last() *node {
	n := h.root
	for n.right != nil {
		n = n.right
	}
	return n
}

// lastOrder returns the highest order, or zero. It may be called on nil.
func (h *holds) lastOrder() int64 {
	if h == nil || h.root == nil {
		return 0
	}
	return h.last().order
}

func (h *holds) size() int {
	if h == nil {
		return 0
	}
	size := int(unsafe.Sizeof(*h)) + h.byName.Size()
	if h.hasLoneRoot() {
		return size + len(h.root.name)
	}
	return size + int(unsafe.Sizeof(node{}))*h.byName.Len()
}

func (n *node) sum() int64 {
	if n == nil {
		return 0
	}
	return n.total
}

func (n *node) summed() *node {
	n.total = n.left.sum() + n.cost + n.right.sum()
	return n
}

// walk visits the tree n in order.
func (n *node) walk(visit func(*node)) {
	if n != nil {
		n.left.walk(visit)
		visit(n)
		n.right.walk(visit)
	}
}

func (n *node) before(other *node) bool {
	return n.order < other.order || n.order == other.order && n.name < other.name
}

// with returns the tree n with another node in it.
func (n *node) with(added *node) *node {
	switch {
	case n == nil || added.priority > n.priority:
		added.left, added.right = n.split(added)
		return added.summed()
	case added.before(n):
		n.left = n.left.with(added)
	default:
		n.right = n.right.with(added)
	}
	n.total += added.cost
	return n
}

// without returns the tree n less one of its nodes.
func (n *node) without(removed *node) *node {
	switch {
	case n == removed:
		return join(n.left, n.right)
	case removed.before(n):
		n.left = n.left.without(removed)
	default:
		n.right = n.right.without(removed)
	}
	n.total -= removed.cost
	return n
}

// split parts the tree n into what is before at and what is after.
func (n *node) split(at *node) (before, after *node) {
	switch {
	case n == nil:
		return nil, nil
	case n.before(at):
		n.right, after = n.right.split(at)
		return n.summed(), after
	}
	before, n.left = n.left.split(at)
	return before, n.summed()
}

func join(before, after *node) *node {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.priority > after.priority:
		before.right = join(before.right, after)
		return before.summed()
	}
	after.left = join(before, after.left)
	return after.summed()
}
