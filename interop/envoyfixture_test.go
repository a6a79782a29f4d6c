package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"rlserver/internal/resptest"
)

// An envoyClient calls a RateLimitService as Envoy would.
type envoyClient struct {
	t *testing.T
	rls.RateLimitServiceClient
}

func dialEnvoy(t *testing.T, p *resptest.Process, port string) envoyClient {
	t.Helper()
	p.Dial("tcp", loopback+":"+port).Conn.Close()
	conn, err := grpc.NewClient("passthrough:///"+loopback+":"+port, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return envoyClient{t, rls.NewRateLimitServiceClient(conn)}
}

func (c envoyClient) ask(request *rls.RateLimitRequest) *rls.RateLimitResponse {
	c.t.Helper()
	response, err := c.ShouldRateLimit(c.t.Context(), request)
	require.NoError(c.t, err, "%v", request)
	return response
}

// envoyCall has one descriptor, of keys and values in turn.
func envoyCall(domain string, texts ...string) *rls.RateLimitRequest {
	d := new(common.RateLimitDescriptor)
	for i := 0; i < len(texts); i += 2 {
		d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: texts[i], Value: texts[i+1]})
	}
	return &rls.RateLimitRequest{Domain: domain, Descriptors: []*common.RateLimitDescriptor{d}}
}

// writeEnvoyFiles returns a directory, laid out as envoyproxy/ratelimit wants it.
func writeEnvoyFiles(t *testing.T, byDomain map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "ratelimit", "config")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for domain, descriptors := range byDomain {
		require.NoError(t, os.WriteFile(filepath.Join(dir, domain+".yaml"), []byte("domain: "+domain+"\ndescriptors:\n"+descriptors), 0o600))
	}
	return dir
}

// startEnvoyService runs envoyproxy/ratelimit. By default it would listen on every address, and dial statsd.
func startEnvoyService(t *testing.T, dir, redisAddr string, settings ...string) envoyClient {
	t.Helper()
	port := resptest.FreePort(t)
	cmd := exec.CommandContext(t.Context(), "envoy-ratelimit")
	cmd.Env = append([]string{
		"HOST=" + loopback, "GRPC_HOST=" + loopback, "DEBUG_HOST=" + loopback, "USE_STATSD=false", "DISABLE_STATS=true",
		"PORT=" + resptest.FreePort(t), "GRPC_PORT=" + port, "DEBUG_PORT=" + resptest.FreePort(t),
		"RUNTIME_ROOT=" + filepath.Dir(filepath.Dir(dir)), "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redisAddr,
	}, settings...)
	return dialEnvoy(t, resptest.Start(t, cmd), port)
}

func startEnvoyDoor(t *testing.T, dir string, args ...string) envoyClient {
	t.Helper()
	port := resptest.FreePort(t)
	return dialEnvoy(t, start(t, rlserver, append(args, "--grpc", port, "--envoy-config", dir)...).Process, port)
}

// startEnvoyDoors returns a client of each node of a cluster with three shards.
func startEnvoyDoors(t *testing.T, dir string) (clients []envoyClient) {
	t.Helper()
	var ports []string
	var machines []machine
	for i := range 3 {
		ports = append(ports, resptest.FreePort(t))
		machines = append(machines, machine{loopback, []string{"env", "RLSERVER_GRPC=" + ports[i], "RLSERVER_ENVOY_CONFIG=" + dir, "RLSERVER_ENVOY_HEADERS=true"}})
	}
	for i, n := range startCluster(t, 3, machines...).nodes {
		clients = append(clients, dialEnvoy(t, n.Process, ports[i]))
	}
	return clients
}

// awaitFreshHour waits if the hour is about to end, and with it a test's windows.
func awaitFreshHour() {
	if left := time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)); left < time.Minute {
		time.Sleep(left + time.Second)
	}
}
