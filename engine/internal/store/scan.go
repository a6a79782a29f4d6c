package store

// A Cursor is a place in the order of all hashes, across stripes. Keys keep
// their place whatever the tables do, so a scan sees each key that lasts
// through it exactly once. It is below 2^53, for clients that read it as a float.
type Cursor uint64

// End is the cursor after the last key of the last stripe.
const End Cursor = 1 << (64 - prefixShift)

// FirstCursor returns the cursor at which a stripe starts.
func FirstCursor(stripe uint) Cursor { return Cursor(stripe) * (End / Stripes) }

func (c Cursor) hash() Hash { return Hash(c) << prefixShift }

// Cursor returns the place of h in a scan.
func (h Hash) Cursor() Cursor { return Cursor(h >> prefixShift) }

// Stripe returns the stripe that c is in.
func (c Cursor) Stripe() uint { return c.hash().Stripe() }

// NextStripe returns the cursor at which the stripe after that of c starts.
func (c Cursor) NextStripe() Cursor { return c.roundUp(End / Stripes) }

// roundUp returns the next multiple of span, a power of two, after c.
func (c Cursor) roundUp(span Cursor) Cursor { return c&^(span-1) + span }

// Scan calls visit for the keys of one bucket, from c on, and returns the
// cursor that follows them. visit must not add, change or delete keys.
func (t *Table) Scan(c Cursor, visit func(Entry)) Cursor {
	next := c.roundUp(1 << (prefixBits - t.index.segment(c.hash()).depth))
	for e := range t.index.between(c.hash(), next.hash()-1) {
		visit(e)
	}
	return next
}

// Holds reports whether some key has the hash h.
func (t *Table) Holds(h Hash) bool {
	for range t.index.between(h, h) {
		return true
	}
	return false
}
