package envoy

import (
	"io"
	"net"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"rlserver/internal/service"
)

func TestConnectionsWithNoTokenMakeWayForEnvoy(t *testing.T) {
	f := newFixture(t, settings{Config: service.Config{Password: "secret", MaxClients: 2}}, usual)
	server := NewServer(f.Service, nil)
	server.arrivalTimeout = time.Hour
	addr, ctx := f.serve(server), metadata.AppendToOutgoingContext(t.Context(), tokenHeader, "secret")
	call := func(envoy rls.RateLimitServiceClient) {
		_, err := envoy.ShouldRateLimit(ctx, requestOf("ten=a"))
		require.NoError(t, err)
	}
	first := rls.NewRateLimitServiceClient(f.dial(addr))
	call(first)
	silent, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer silent.Close()

	call(rls.NewRateLimitServiceClient(f.dial(addr)))
	_, err = io.Copy(io.Discard, silent)
	require.NoError(t, err)
	call(first)
	status := f.shared.Status()
	assert.Equal(t, []int64{2, 3, 0}, []int64{int64(status.Clients), status.Accepted, status.Rejected}, "open, accepted and rejected")
}
