package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The peer may turn out to be up, and to look for this node at an old address.
func TestANodeIsNotReadyBeforeItHasPolledEveryPeer(t *testing.T) {
	n, slow := new(Node), new(remote)
	n.shards.Store(&[]*Shard{})
	n.peers.byAddr.Store(&map[string]*remote{"slow": slow})
	assert.ErrorContains(t, n.Ready(), "looking for its peers")
	slow.polled.Store(true)
	assert.True(t, n.peers.allPolled())
}
