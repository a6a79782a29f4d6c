// Package budget bounds the memory that clients have in flight: partial commands,
// open transactions, unread replies and forwarded batches.
//
// A [Pool] is the memory of one process, an [Account] is one client's part of it,
// and a [Claim] is one buffer of that client. The rules are:
//
//  1. A claim of up to SmallBytes is always granted, so a decision never waits.
//  2. A larger claim is granted if the pool has room. Otherwise its client waits,
//     in order of arrival, or does without.
//  3. One waiting client at a time may overdraw. Without that, clients that each
//     hold half of a command would wait for each other for ever.
//  4. While memory is short, a client that holds much and gives none back is dropped,
//     unless it is the server that keeps the client waiting.
package budget

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// SmallBytes is the largest claim that is never refused. It holds any decision.
	SmallBytes = 8 << 10
	// hoardBytes is the least that a client can be dropped for holding.
	hoardBytes = 256 << 10
)

var (
	// ErrClosed is returned to a client that was dropped while it waited for memory.
	ErrClosed = errors.New("the client was dropped while it waited for memory")
	// ErrTooLarge is returned for a claim that would not fit in an empty pool.
	ErrTooLarge = errors.New("it needs more memory than --maxmemory leaves for clients")
)

// A Pool is the memory that all clients share. It is safe for concurrent use.
type Pool struct {
	limit func() int64
	used  atomic.Int64
	// short is set when a claim is refused, and cleared by the next round of reap.
	short   atomic.Bool
	waiting atomic.Int32 // the length of queue

	mu    sync.Mutex
	queue []*waiter
	// overdrawn may go past the limit, until it is back at what it held before.
	overdrawn  *Account
	heldBefore int64
	hoarders   map[*Account]time.Time // when each last gave memory back
	reaper     *time.Timer            // nil while there are no hoarders
}

// A waiter is a claim that waits to grow.
type waiter struct {
	account *Account
	bytes   int64
	result  chan error
}

// NewPool returns a pool whose size is what limit returns at each moment. With
// nil, it has no limit.
func NewPool(limit func() int64) *Pool {
	if limit == nil {
		limit = func() int64 { return math.MaxInt64 }
	}
	return &Pool{limit: limit, hoarders: make(map[*Account]time.Time)}
}

// Used returns the bytes that are claimed.
func (p *Pool) Used() int64 { return p.used.Load() }

// Limit returns the size of the pool at this moment.
func (p *Pool) Limit() int64 { return p.limit() }

// Waiting returns how many clients are waiting for memory.
func (p *Pool) Waiting() int { return int(p.waiting.Load()) }

// Tight reports whether clients should free the buffers that they keep only for speed.
func (p *Pool) Tight() bool { return p.used.Load() > p.limit()/2 || p.waiting.Load() > 0 }

// tryTake takes bytes if there is room for them, and nobody is waiting.
func (p *Pool) tryTake(bytes int64) bool {
	if p.waiting.Load() == 0 {
		if p.used.Add(bytes) <= p.limit() {
			return true
		}
		p.used.Add(-bytes)
	}
	return false
}

// wait takes bytes for an account, once it is that account's turn.
func (p *Pool) wait(a *Account, bytes int64) error {
	w := &waiter{a, bytes, make(chan error, 1)}
	p.mu.Lock()
	if a.Closed() {
		w.result <- ErrClosed
	} else {
		p.queue = append(p.queue, w)
	}
	p.grant()
	p.mu.Unlock()
	return <-w.result
}

// grant serves waiters until one does not fit. It is called with p.mu held.
func (p *Pool) grant() {
	// Published first, so that memory which is given back meanwhile calls grant again.
	p.waiting.Store(int32(len(p.queue)))
	if a := p.overdrawn; a != nil && (p.used.Load() <= p.limit() || a.held.Load() <= p.heldBefore) && !p.isWaiting(a) {
		p.overdrawn = nil
		p.unwatchIfSmall(a)
	}
	for len(p.queue) > 0 {
		// The client that has overdrawn goes first: the others are waiting for it to finish.
		next := 0
		if p.overdrawn != nil {
			next = max(0, p.placeOf(p.overdrawn))
		}
		w := p.queue[next]
		if p.used.Load()+w.bytes > p.limit() {
			if p.overdrawn == nil {
				p.overdrawn, p.heldBefore = w.account, max(w.account.held.Load(), 2*SmallBytes)
			} else if p.overdrawn != w.account {
				break
			}
		}
		p.used.Add(w.bytes)
		w.account.held.Add(w.bytes)
		p.watch(w.account) // the time that it waited is not held against it
		p.unwatchIfSmall(w.account)
		p.queue = slices.Delete(p.queue, next, next+1)
		w.result <- nil
	}
	p.waiting.Store(int32(len(p.queue)))
}

func (p *Pool) isWaiting(a *Account) bool { return p.placeOf(a) >= 0 }

// placeOf returns the index of an account's first waiter in the queue, or -1.
func (p *Pool) placeOf(a *Account) int {
	return slices.IndexFunc(p.queue, func(w *waiter) bool { return w.account == a })
}
