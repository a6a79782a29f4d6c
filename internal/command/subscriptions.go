package command

import (
	"rlserver/internal/budget"
	"rlserver/internal/pubsub"
)

// channelBytes is what a subscription is taken to cost beyond its channel's name.
const channelBytes = 256

// subscriptions are the channels that a session listens to.
type subscriptions struct {
	channels map[string]struct{}
	inbox    *pubsub.Inbox
	memory   budget.Claim
}

// channels returns nil for a session that has never subscribed.
func (s *Session) channels() map[string]struct{} {
	if s.subscriptions == nil {
		return nil
	}
	return s.subscriptions.channels
}

// reserve makes room for new subscriptions, which join then adds.
func (s *Session) reserve(channels [][]byte) bool {
	if s.subscriptions == nil {
		s.subscriptions = &subscriptions{make(map[string]struct{}), pubsub.NewInbox(s.client, s.account.Pool()), s.account.NewClaim()}
	}
	memory := &s.subscriptions.memory
	held := memory.Bytes()
	defer memory.Set(held)
	return memory.TrySet(held + wordsSize(channels) + channelBytes*len(channels))
}

func (s *Session) join(channel string) {
	subs := s.subscriptions
	if _, ok := subs.channels[channel]; !ok {
		subs.channels[channel] = struct{}{}
		subs.memory.Set(subs.memory.Bytes() + len(channel) + channelBytes)
		s.service.config.Broker.Subscribe(channel, subs.inbox)
		s.noteListening()
	}
}

func (s *Session) leave(channel string) {
	if _, ok := s.channels()[channel]; ok {
		subs := s.subscriptions
		delete(subs.channels, channel)
		subs.memory.Set(subs.memory.Bytes() - len(channel) - channelBytes)
		s.service.config.Broker.Unsubscribe(channel, subs.inbox)
		s.noteListening()
	}
}

// leaveAll ends every subscription, and writes the last of their messages.
func (s *Session) leaveAll() {
	for channel := range s.channels() {
		s.leave(channel)
	}
	s.writeInbox()
}

// noteListening is called when the channels or the protocol version change.
func (s *Session) noteListening() { s.ctx.listening = len(s.channels()) > 0 && !s.wire.RESP3() }

// Push sends the messages that are waiting. Call it between batches. It also
// returns an error if a reload of the users has ended the session.
func (s *Session) Push() error {
	s.refreshUser()
	for m := range s.messages {
		if s.wire.Len()+m.Size() > flushBytes {
			s.flush()
			if err := s.wire.Memory.Await(max(m.Size(), s.wire.Memory.Bytes())); err != nil {
				s.end(err)
			}
		}
		s.writeMessage(m)
	}
	return s.Flush()
}

// writeInbox waits for no memory: it only moves messages that were counted already.
func (s *Session) writeInbox() {
	for m := range s.messages {
		s.writeMessage(m)
	}
}

// messages takes each message out of the inbox.
func (s *Session) messages(yield func(pubsub.Message) bool) {
	for s.subscriptions != nil {
		m, ok := s.subscriptions.inbox.Next()
		if !ok || !yield(m) {
			return
		}
	}
}

func (s *Session) writeMessage(m pubsub.Message) {
	if s.ended == nil && !s.unreachable {
		s.wire.Reserve(m.Size())
		s.wire.Push(3)
		s.wire.Strings("message", m.Channel, m.Text)
	}
}
