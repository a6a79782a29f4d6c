package client

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newClient(tb testing.TB, opts Options) *Client {
	tb.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	c, err := New(opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, c.Close()) })
	return c
}

// chargeOf returns the charge of a call with no options.
func chargeOf(l *Limiter, key string) charge {
	var r request
	r.init(l, key, false, nil)
	return r.charge(0)
}
