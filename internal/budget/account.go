package budget

import (
	"math"
	"slices"
	"sync/atomic"
)

// An Account is what one client holds. It is safe for concurrent use.
type Account struct {
	pool    *Pool
	drop    func()
	held    atomic.Int64
	closed  atomic.Bool // set with pool.mu held
	serving atomic.Bool
}

// NewAccount returns an empty account. The pool calls drop to disconnect a client
// that hoards memory; it must not wait. With nil, the client is never dropped.
func (p *Pool) NewAccount(drop func()) *Account { return &Account{pool: p, drop: drop} }

// Pool returns the pool that the account draws on.
func (a *Account) Pool() *Pool { return a.pool }

// Held returns the bytes that the account holds.
func (a *Account) Held() int64 { return a.held.Load() }

// SetServing says whether the server is at work on the client's commands. The client
// is not dropped meanwhile: it is not the cause of the delay, and no memory would come back.
func (a *Account) SetServing(serving bool) { a.serving.Store(serving) }

// Close ends every wait of the account, now and later. Its claims still have to
// be released.
func (a *Account) Close() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.close()
}

// Closed reports whether the account has been closed or dropped.
func (a *Account) Closed() bool { return a.closed.Load() }

func (a *Account) close() {
	p := a.pool
	a.closed.Store(true)
	p.queue = slices.DeleteFunc(p.queue, func(w *waiter) bool {
		if w.account == a {
			w.result <- ErrClosed
		}
		return w.account == a
	})
	p.grant()
}

// Add counts memory that is already in use, or with a negative number, gives some back.
func (a *Account) Add(bytes int) {
	a.pool.used.Add(int64(bytes))
	a.note(int64(bytes))
}

// note records a change that the pool's total already has.
func (a *Account) note(bytes int64) {
	p, held := a.pool, a.held.Add(bytes)
	hoards, hoarded := held >= hoardBytes, held-bytes >= hoardBytes
	if !hoards && !hoarded && (bytes > 0 || p.waiting.Load() == 0) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, watched := p.hoarders[a]; !watched || -bytes > SmallBytes {
		p.watch(a)
	}
	p.unwatchIfSmall(a)
	p.grant()
}

// A Claim is the memory of one buffer, for one goroutine at a time. The zero
// value belongs to no account, and is granted anything.
type Claim struct {
	account *Account
	bytes   int
}

// NewClaim returns an empty claim on the account.
func (a *Account) NewClaim() Claim { return Claim{account: a} }

// Bytes returns the size of the claim.
func (c *Claim) Bytes() int { return c.bytes }

// Most returns the largest size that the claim could be granted now.
func (c *Claim) Most() int {
	if c.account == nil {
		return math.MaxInt
	}
	return int(min(c.account.pool.limit(), math.MaxInt))
}

// Tight is Pool.Tight.
func (c *Claim) Tight() bool { return c.account != nil && c.account.pool.Tight() }

// Set resizes the claim whether or not there is room. It is for shrinking, and for
// memory that is already in use.
func (c *Claim) Set(bytes int) {
	if bytes != c.bytes && c.account != nil {
		c.account.Add(bytes - c.bytes)
	}
	c.bytes = bytes
}

// TrySet resizes the claim if there is room now.
func (c *Claim) TrySet(bytes int) bool {
	more := int64(bytes - c.bytes)
	switch a := c.account; {
	case more <= 0 || bytes <= SmallBytes || a == nil:
		c.Set(bytes)
	case a.pool.tryTake(more):
		c.bytes = bytes
		a.note(more)
	default:
		if bytes <= c.Most() { // else dropping others would not help
			a.pool.short.Store(true)
		}
		return false
	}
	return true
}

// Await resizes the claim, and waits for room if there is none. The caller must
// hold no lock that another client may need.
func (c *Claim) Await(bytes int) error {
	if c.TrySet(bytes) {
		return nil
	}
	if bytes > c.Most() {
		return ErrTooLarge
	}
	err := c.account.pool.wait(c.account, int64(bytes-c.bytes))
	if err == nil {
		c.bytes = bytes
	}
	return err
}

// Grow is for a claim that grows with each command, such as a transaction's. It waits
// for room while the claim is modest. Beyond that it does not, as the client would
// hold much for as long as it waited.
func (c *Claim) Grow(bytes int) bool {
	switch {
	case bytes <= c.bytes:
		return true
	case bytes < hoardBytes:
		return c.Await(bytes) == nil
	}
	return c.TrySet(bytes)
}
