package pubsub

import (
	"sync"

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

	mu               sync.Mutex
	messages         []Message
	memory           budget.Claim
	notified, behind bool
}

// NewInbox returns an empty inbox, whose messages count toward an account.
func NewInbox(s Subscriber, account *budget.Account) *Inbox {
	return &Inbox{subscriber: s, memory: account.NewClaim()}
}

func (in *Inbox) put(m Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.behind {
		return
	}
	// The first message always fits: all subscribers share its text.
	if bytes := in.memory.Bytes() + m.Size(); len(in.messages) == 0 {
		in.memory.Set(bytes)
	} else if bytes > maxInboxBytes || !in.memory.TrySet(bytes) {
		in.behind = true
		in.subscriber.FellBehind()
		return
	}
	in.messages = append(in.messages, m)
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
	m, in.messages[0], in.messages = in.messages[0], Message{}, in.messages[1:]
	in.memory.Set(in.memory.Bytes() - m.Size())
	return m, true
}
