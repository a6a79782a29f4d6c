package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

func TestAFollowerGivesADurableDecisionWithNoRESP(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	decide := func(n *node) limit.Decision {
		t.Helper()
		request := limit.Request{Limit: limit.Limit{Algorithm: limit.Sliding, Max: 2, Window: time.Hour}, Cost: 1}
		group := &limiter.Group{Parts: []engine.Part{{Key: engine.KeyOf([]byte("login:ada")), Request: request}}}
		require.NoError(t, n.service.Limiter.Do(group))
		return group.Verdict
	}
	assert.Equal(t, int64(1), decide(f.follower()).Remaining)

	// Every node dies, and the leader's disk with it.
	leader := f.leader()
	for _, n := range f.nodes {
		n.kill()
	}
	for _, n := range f.nodes {
		if n != leader {
			n.start()
		}
	}
	assert.Equal(t, int64(0), decide(f.leader()).Remaining)
	assert.False(t, decide(f.follower()).Allowed)
}
