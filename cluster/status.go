package cluster

import (
	"context"
	"encoding/json"
	"sync"
	"time"
)

// statusTimeout is how long a status page waits for a peer that has hung. Within
// silentAfter such a peer counts as down, and is no longer asked.
const statusTimeout = 500 * time.Millisecond

// statusCall takes the patterns of the keys that the reply may name. The reply is
// whatever the function given to AnswerStatus returns.
var statusCall = declareCall("status", func(n *Node, _ context.Context, keyPatterns [][]byte) (json.RawMessage, error) {
	return n.status(keyPatterns)
})

// AnswerStatus sets what this node answers to a peer's PeerStatuses, which has to
// be JSON. It must be called before Start.
func (n *Node) AnswerStatus(answer func(keyPatterns [][]byte) ([]byte, error)) { n.status = answer }

// PeerStatuses asks every peer that is up, side by side. It returns, by node ID,
// the answers that come in time.
func (n *Node) PeerStatuses(keyPatterns [][]byte) map[string][]byte {
	var mu sync.Mutex
	var calls sync.WaitGroup
	answers := make(map[string][]byte)
	for id, p := range n.peers.up(n.self.Load().Cluster) {
		calls.Go(func() {
			answer, err := statusCall.do(n.ctx, n.wire, p.addr, statusTimeout, keyPatterns)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = answer
			}
		})
	}
	calls.Wait()
	return answers
}

// DiskErr returns why this node's disk is failing, or nil. If that lasts, the node stops.
func (n *Node) DiskErr() error { return n.dir.Health.Err() }
