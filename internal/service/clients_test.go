package service

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
)

func TestConnectionsBeyondTheirReserveTakeFromTheKeys(t *testing.T) {
	const mib = 1 << 20
	e := engine.New(engine.Options{Memory: engine.NewMemory(16 * mib)})
	defer e.Close()
	s := New(e, Config{Logger: slog.New(slog.DiscardHandler)})
	for range 8 {
		require.NoError(t, s.Admit(mib))
	}
	assert.Zero(t, e.Memory().Used())
	for range 15 {
		require.NoError(t, s.Admit(mib))
	}
	assert.ErrorIs(t, s.Admit(mib), ErrTooManyClients)
	for range 23 {
		s.Leave(mib)
	}
	assert.Zero(t, e.Memory().Used())
	assert.Equal(t, int64(1), s.Status().Rejected)
}
