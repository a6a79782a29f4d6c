package cluster_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func TestAfterAnOutageANodeIsReadyOnlyOnceItsShardHasCommitted(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	survivor, others := f.nodes[0], f.nodes[1:]
	f.eventually(func() bool { return survivor.Ready() == nil }, "it is never ready")
	for _, n := range others {
		n.kill()
	}
	f.eventually(func() bool { _, known := survivor.Shards()[0].Leader(); return !known && survivor.Ready() != nil }, "it does not notice")
	before := survivor.logStats().Last

	for _, n := range others {
		n.start()
	}
	require.Eventually(t, func() bool { return survivor.Ready() == nil }, resptest.Patience, time.Millisecond)
	assert.True(t, slices.ContainsFunc(f.nodes, func(n *node) bool { return n.Shards()[0].Loaded() > before }))
}
