package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A Message is published to a channel. As in Redis, it reaches those who listen at
// the time, and is not kept for a node that is down.
type Message struct{ Channel, Text string }

// A wireMessage is a Message in a call. JSON would corrupt a string that is not UTF-8.
type wireMessage struct{ Channel, Text []byte }

func (m Message) toWire() wireMessage { return wireMessage{[]byte(m.Channel), []byte(m.Text)} }

// deliverCall hands messages to a node's subscribers, and counts them.
var deliverCall = declareCall("deliver", func(n *Node, _ context.Context, messages []wireMessage) (subscribers int, _ error) {
	for _, m := range messages {
		subscribers += n.host.Deliver(Message{string(m.Channel), string(m.Text)})
	}
	return subscribers, nil
})

// Publish delivers a message on every node that is up, and counts its subscribers.
func (n *Node) Publish(m Message) int {
	var total atomic.Int64
	var calls sync.WaitGroup
	for _, p := range n.peers.up(n.self.Load().Cluster) {
		calls.Go(func() {
			count, _ := deliverCall.do(n.ctx, n.wire, p.addr, silentAfter, []wireMessage{m.toWire()}) // a peer that fails counts for none
			total.Add(int64(count))
		})
	}
	total.Add(int64(n.host.Deliver(m)))
	calls.Wait()
	return int(total.Load())
}

// broadcast delivers the messages of a commit, in order, and waits for no peer.
func (n *Node) broadcast(messages []Message) {
	if len(messages) == 0 {
		return
	}
	encoded := make([]wireMessage, len(messages))
	for i, m := range messages {
		n.host.Deliver(m)
		encoded[i] = m.toWire()
	}
	for _, p := range n.peers.up(n.self.Load().Cluster) {
		select {
		case p.outbox <- encoded:
		default: // a peer this far behind is about to count as down
		}
	}
}

func (p *remote) send(ctx context.Context, n *Node) {
	for {
		select {
		case <-ctx.Done():
			return
		case messages := <-p.outbox:
			for len(p.outbox) > 0 {
				messages = append(slices.Clip(messages), <-p.outbox...) // other peers have the same slice
			}
			_, _ = deliverCall.do(ctx, n.wire, p.addr, callTimeout, messages) // poll reports a peer that is down
		}
	}
}
