// Package pubsub delivers published messages to the subscribers of one process.
package pubsub

import (
	"sync"

	"rlserver/internal/budget"
)

// A Message is published to a channel. As in Redis, it reaches those who listen at
// the time, and is not kept for anyone else.
type Message struct{ Channel, Text string }

// A Broker knows who listens to each channel. It is safe for concurrent use, and
// the zero value is ready.
type Broker struct {
	mu      sync.RWMutex
	inboxes map[string]map[*Inbox]struct{}
	account *budget.Account // of the messages in all inboxes
}

// Subscribe has the messages of a channel put in an inbox.
func (b *Broker) Subscribe(channel string, in *Inbox) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inboxes == nil {
		b.inboxes, b.account = make(map[string]map[*Inbox]struct{}), in.pool.NewAccount(nil)
	}
	if b.inboxes[channel] == nil {
		b.inboxes[channel] = make(map[*Inbox]struct{})
	}
	b.inboxes[channel][in] = struct{}{}
}

// Unsubscribe undoes Subscribe.
func (b *Broker) Unsubscribe(channel string, in *Inbox) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.inboxes[channel], in)
	if len(b.inboxes[channel]) == 0 {
		delete(b.inboxes, channel)
	}
}

// Count returns the number of subscribers to a channel.
func (b *Broker) Count(channel []byte) int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return len(b.inboxes[string(channel)])
}

// Publish never waits for a subscriber, so it may be called with keys locked.
func (b *Broker) Publish(m Message) (subscribers int) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	inboxes := b.inboxes[m.Channel]
	if len(inboxes) == 0 {
		return 0
	}
	const placeBytes = 16 // in an inbox
	maxBytes, d := b.inboxLimit(), &delivery{Message: m, memory: b.account.NewClaim()}
	d.memory.Set(m.Size() + placeBytes*len(inboxes))
	d.holders.Add(1)
	defer d.release()
	for in := range inboxes {
		in.put(d, maxBytes)
	}
	return len(inboxes)
}

// inboxLimit returns how far behind a subscriber may be. That does not depend on what
// other clients hold, or they could have one that keeps up dropped.
func (b *Broker) inboxLimit() int64 {
	limit := b.account.Pool().Limit()
	if b.account.Held() > limit {
		return budget.SmallBytes
	}
	return min(limit, maxInboxBytes)
}
