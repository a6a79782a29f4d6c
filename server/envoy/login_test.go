package envoy

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"rlserver/internal/service"
)

func TestAProbeThatGivesThePasswordKeepsItsConnection(t *testing.T) {
	for token, kept := range map[string]bool{"secret": true, "wrong": false} {
		f := newFixture(t, settings{Config: service.Config{Password: "secret", MaxClients: 1}}, usual)
		server := NewServer(f.Service, nil)
		server.arrivalTimeout = time.Hour
		probe := health.NewHealthClient(f.dial(f.serve(server)))
		_, err := probe.Check(metadata.AppendToOutgoingContext(t.Context(), tokenHeader, token), &health.HealthCheckRequest{})
		require.NoError(t, err, "a probe is answered whatever its token")

		err = f.shared.Admit(connectionBytes)
		assert.Equal(t, kept, err != nil, "another client was turned away, after the token %q", token)
	}
}

func TestNoTimerKeepsAClosedConnectionInMemory(t *testing.T) {
	f := newFixture(t, settings{Config: service.Config{Password: "secret"}}, usual)
	server := NewServer(f.Service, nil)
	server.arrivalTimeout = time.Hour
	defer server.grpc.Stop()
	ours, _ := net.Pipe()
	c := &conn{Conn: ours, server: server}
	require.NoError(t, c.admit())
	require.NoError(t, c.Close())
	assert.False(t, c.loginTimer.Stop(), "it was still running")
}
