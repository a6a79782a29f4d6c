//go:build !race

package client

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/engine/enginetest"
)

// Under the race detector, a sync.Pool drops values at random.
func TestEmbeddedDecisionAllocatesNothing(t *testing.T) {
	c := newClient(t, Options{Rules: "[rules]\n'paced:*' = ['bucket 1/s burst 1', 'fixed 3 1h']", Clock: new(enginetest.Clock)})
	for _, l := range []*Limiter{c.MustLimiter("p", "fixed 1000 1m"), c.MustRule("paced")} {
		for _, key := range []string{"k", strings.Repeat("k", maxPlainBytes)} {
			assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = l.Allow(context.Background(), key) }), l.Prefix())
		}
	}
}
