package main

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	grpccredentials "google.golang.org/grpc/credentials"

	"rlserver/internal/resptest"
)

func TestEnvoysServiceOverTLSReloadsItsFilesAndSharesItsCounts(t *testing.T) {
	dir, cert, port, grpcPort := t.TempDir(), resptest.NewCertificate(t), resptest.FreePort(t), resptest.FreePort(t)
	write := func(requests string) {
		text := "domain: d\ndescriptors:\n- key: k\n  rate_limit: {algorithm: sliding, unit: hour, requests_per_unit: " + requests + "}\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, "d.yaml"), []byte(text), 0o600))
	}
	write("1")
	p := start(t, "--port", port, "--grpc", "tls://"+grpcPort, "--envoy-config", dir, "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile)
	resp := p.Dial("tcp", loopback(port))
	require.Equal(t, "+PONG", resp.Do("PING"))
	conn, err := grpc.NewClient("passthrough:///"+loopback(grpcPort), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(grpccredentials.NewTLS(&tls.Config{RootCAs: cert.Pool, ServerName: "localhost"})))
	require.NoError(t, err)
	defer conn.Close()
	admits := func() bool {
		response, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
			Domain: "d", Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "k", Value: "v"}}}},
		})
		return assert.NoError(t, err) && response.GetOverallCode() == rls.RateLimitResponse_OK
	}

	assert.True(t, admits())
	write("many")
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Contains(t, p.Log(), "d.yaml:4: requests_per_unit") }, resptest.Patience, 10*time.Millisecond)
	assert.False(t, admits(), "the last good files stay in force")
	write("2")
	require.Eventually(t, admits, resptest.Patience, 10*time.Millisecond)
	assert.Regexp(t, `^\[1 5 2 `, resp.Do("RL.SLIDING envoy:d:k=v 5 1h"))

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, p.ExitCode())
	assert.NotContains(t, p.Log(), "cut off")
}
