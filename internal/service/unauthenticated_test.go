package service

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
)

type evictable struct{ evicted bool }

func (e *evictable) Evict() string {
	e.evicted = true
	return "a test"
}

func TestAFullServerEvictsItsOldestUnauthenticatedConnection(t *testing.T) {
	const bytes = PlainConnectionBytes
	e := engine.New(engine.Options{})
	t.Cleanup(e.Close)
	s := New(e, Config{MaxClients: 3, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(s.Stop)
	var member, older, newer, newest evictable
	start := time.Now()
	for _, conn := range []*evictable{&member, &older, &newer} {
		require.NoError(t, s.AdmitUnauthenticated(conn, bytes))
	}
	s.Authenticated(&member)

	require.NoError(t, s.AdmitUnauthenticated(&newest, bytes))
	assert.GreaterOrEqual(t, time.Since(start), LoginGrace)
	assert.Equal(t, []bool{false, true, false}, []bool{member.evicted, older.evicted, newer.evicted})
	s.Authenticated(&older) // too late
	s.LeaveEvictable(&older, bytes)
	assert.Equal(t, 3, s.Status().Clients, "its room is given back once")

	require.NoError(t, s.Admit(bytes))
	assert.True(t, newer.evicted)
	s.Authenticated(&newest)
	require.ErrorIs(t, s.Admit(bytes), ErrTooManyClients)

	for _, conn := range []*evictable{&member, &newer, &newest} {
		s.LeaveEvictable(conn, bytes)
	}
	s.Leave(bytes)
	assert.Zero(t, s.Status().Clients)
	assert.Empty(t, s.clients.unauthenticated.byConn)
}
