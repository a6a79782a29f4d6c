//go:build !race

package client

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/engine/enginetest"
)

// Under the race detector, a sync.Pool drops values at random.
func TestEmbeddedDecisionAllocatesNothing(t *testing.T) {
	c := newClient(t, Options{Rules: gatewayRules, Clock: new(enginetest.Clock)})
	for _, l := range []*Limiter{c.MustLimiter("p", "fixed 1000 1m"), c.MustRule("paced")} {
		assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = l.Allow(context.Background(), "k") }), l.Prefix())
	}
}
