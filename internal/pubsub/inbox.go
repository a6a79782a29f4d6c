package pubsub

import (
	"sync"
	"sync/atomic"

	"rlserver/internal/budget"
)

// maxInboxBytes of messages may wait for a subscriber, on top of the replies
// that any client may leave unread.
const maxInboxBytes = 32 << 20

// Size returns about how much memory m takes, in an inbox or as a reply.
func (m Message) Size() int {
	const overhead = 128
	return len(m.Channel) + len(m.Text) + overhead
}

// A Subscriber is told about its inbox. Neither method may wait.
type Subscriber interface {
	// MessagesWaiting is called when an empty inbox gets a message. It is not
	// called again until Next has found the inbox empty.
	MessagesWaiting()
	// FellBehind is called once, when a message does not fit. No more are delivered.
	FellBehind()
}

// An Inbox is the messages that have yet to be written to a subscriber. It is safe
// for concurrent use.
type Inbox struct {
	subscriber Subscriber
	pool       *budget.Pool

	mu               sync.Mutex
	messages         []*delivery
	bytes            int
	notified, behind bool
}

// NewInbox returns an empty inbox, whose messages count toward a pool. All the
// inboxes of a Broker must have the same one.
func NewInbox(s Subscriber, pool *budget.Pool) *Inbox { return &Inbox{subscriber: s, pool: pool} }

// A delivery is a message on its way. All its subscribers share it, so its memory
// is counted once, until the last of them has taken it.
type delivery struct {
	Message
	holders atomic.Int32
	memory  budget.Claim
}

func (d *delivery) release() {
	if d.holders.Add(-1) == 0 {
		d.memory.Set(0)
	}
}

// put adds a message, unless the inbox has others and would then be over maxBytes.
func (in *Inbox) put(d *delivery, maxBytes int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.behind {
		return
	}
	if len(in.messages) > 0 && int64(in.bytes+d.Size()) > maxBytes {
		in.behind = true
		in.subscriber.FellBehind()
		return
	}
	d.holders.Add(1)
	in.messages, in.bytes = append(in.messages, d), in.bytes+d.Size()
	if !in.notified {
		in.notified = true
		in.subscriber.MessagesWaiting()
	}
}

// Next takes the oldest message out of the inbox, if there is one.
func (in *Inbox) Next() (m Message, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.messages) == 0 {
		in.messages, in.notified = nil, false
		return m, false
	}
	d := in.messages[0]
	in.messages[0], in.messages, in.bytes = nil, in.messages[1:], in.bytes-d.Size()
	d.release()
	return d.Message, true
}
