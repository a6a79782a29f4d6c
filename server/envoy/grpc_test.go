package envoy

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

func TestBadCallsSayWhatIsWrong(t *testing.T) {
	f := newFixture(t, settings{keyBytes: 3 << 20}, usual) // the largest message fits in the smallest pool
	client := rls.NewRateLimitServiceClient(f.dial(f.serve(NewServer(f.Service, nil))))
	for request, want := range map[*rls.RateLimitRequest]codes.Code{
		requestOf("ten=a"): codes.OK, {}: codes.InvalidArgument, {Domain: "d"}: codes.InvalidArgument,
		requestOf("ten=" + strings.Repeat("a", maxMessageBytes-100)): codes.OK,
		requestOf("ten=" + strings.Repeat("a", maxMessageBytes)):     codes.ResourceExhausted,
	} {
		_, err := client.ShouldRateLimit(t.Context(), request)
		assert.Equal(t, want, grpcstatus.Code(err), "%v", err)
	}
	assert.Eventually(t, func() bool { return f.shared.Memory.Used() == 0 }, resptest.Patience, time.Millisecond)
}

func (f *fixture) post(path, body string, header ...string) (int, string) {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	if len(header) > 0 {
		r.Header.Set(header[0], header[1])
	}
	f.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

const jsonCall = `{"domain": "d", "descriptors": [{"entries": [{"key": "one", "value": "a"}]}]}`

func TestAUserDecidesOnlyOnItsOwnKeys(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(path, []byte("user default on >secret ~* +@all\nuser ada on >pw ~envoy:d:ten=* +@ratelimit\n"), 0o600))
	users := acl.WithPassword("", slog.New(slog.DiscardHandler))
	_, err := users.Open(path)
	require.NoError(t, err)
	f := newFixture(t, settings{Config: service.Config{Users: users}}, usual)
	conn := f.dial(f.serve(NewServer(f.Service, nil)))

	for _, c := range []struct {
		name, token string
		code        codes.Code
		status      int
	}{
		{"other", "secret", codes.Unauthenticated, http.StatusUnauthorized},
		{"authorization", "Bearer wrong", codes.Unauthenticated, http.StatusUnauthorized},
		{tokenHeader, "ada:pw", codes.PermissionDenied, http.StatusForbidden},
		{"authorization", "bearer secret", codes.OK, http.StatusTooManyRequests},
	} {
		_, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(metadata.AppendToOutgoingContext(t.Context(), c.name, c.token), requestOf("ten=a | one=a"))
		assert.Equal(t, c.code, grpcstatus.Code(err), c.token)
		status, _ := f.post("/json", jsonCall, c.name, c.token)
		assert.Equal(t, c.status, status, c.token)
	}
	response, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(metadata.AppendToOutgoingContext(t.Context(), tokenHeader, "ada:pw"), requestOf("ten=a"))
	require.NoError(t, err)
	assert.Equal(t, "OK 8", summary(response))
	_, err = health.NewHealthClient(conn).Check(t.Context(), &health.HealthCheckRequest{})
	assert.NoError(t, err, "a probe needs no password")

	counts := new(f.shared.Commands.Stats()).ErrorsByCode()
	maps.DeleteFunc(counts, func(_ string, count int64) bool { return count == 0 })
	assert.Equal(t, map[string]int64{"NOAUTH": 2, "WRONGPASS": 2, "NOPERM": 2}, counts, "failed calls show in the metrics")
}

func TestJSON(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	status, body := f.post("/json", "\uFEFF"+jsonCall)
	assert.Equal(t, http.StatusOK, status)
	assert.JSONEq(t, `{"overallCode": "OK", "statuses": [{"code": "OK", "currentLimit": {"requestsPerUnit": 1, "unit": "HOUR"}, "durationUntilReset": "3600s"}]}`, body)
	for body, want := range map[string]int{
		jsonCall: http.StatusTooManyRequests, strings.Replace(jsonCall, `"a"`, "\"\xff\"", 1): http.StatusOK,
		"": http.StatusBadRequest, `{"domain": "d"}`: http.StatusBadRequest, `{"domian": "d"}`: http.StatusBadRequest,
		jsonCall + strings.Repeat(" ", maxJSONBytes): http.StatusRequestEntityTooLarge,
	} {
		status, reply := f.post("/json", body)
		assert.Equal(t, want, status, reply)
	}
	status, _ = f.post("/json", jsonCall, "Origin", "https://example.com")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Zero(t, f.shared.Memory.Used())
}

func TestADebtOfMillenniaIsStillRefusedInJSON(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	status, body := f.post("/json", `{"domain": "d", "descriptors": [{"entries": [{"key": "bucket", "value": "a"}], "hitsAddend": 1000000000000000}]}`)
	assert.Equal(t, http.StatusTooManyRequests, status, body)
	response := f.ask("bucket=a")
	assert.Equal(t, "OVER_LIMIT over", summary(response))
	assert.NoError(t, response.GetStatuses()[0].GetDurationUntilReset().CheckValid())
}

func TestHealthFollowsReadinessAndAWatchDoesNotHoldUpTheDrain(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	server := NewServer(f.Service, nil)
	client := health.NewHealthClient(f.dial(f.serve(server)))
	_, err := client.Check(t.Context(), &health.HealthCheckRequest{Service: "other"})
	assert.Equal(t, codes.NotFound, grpcstatus.Code(err))
	watch, err := client.Watch(t.Context(), &health.HealthCheckRequest{})
	require.NoError(t, err)

	for _, want := range []health.HealthCheckResponse_ServingStatus{health.HealthCheckResponse_SERVING, health.HealthCheckResponse_NOT_SERVING} {
		checked, errCheck := client.Check(t.Context(), &health.HealthCheckRequest{Service: "ratelimit"})
		watched, errWatch := watch.Recv()
		require.NoError(t, errCheck)
		require.NoError(t, errWatch)
		assert.Equal(t, want, checked.GetStatus())
		assert.Equal(t, want, watched.GetStatus())
		status, body := f.post("/healthcheck", "")
		assert.Equal(t, want == health.HealthCheckResponse_SERVING, status == http.StatusOK && body == "OK")
		f.shared.Stop()
	}
	ctx, cancel := context.WithTimeout(t.Context(), resptest.Patience)
	defer cancel()
	assert.NoError(t, server.Shutdown(ctx))
}

// A rawClient sends calls a frame at a time. It ignores errors in writing, since tests
// expect it to be dropped.
type rawClient struct {
	net.Conn
	*http2.Framer
}

func dialRaw(t *testing.T, addr string) rawClient {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	require.NoError(t, socket.SetDeadline(time.Now().Add(resptest.Patience)))
	c := rawClient{socket, http2.NewFramer(socket, socket)}
	_, _ = io.WriteString(c, http2.ClientPreface)
	_ = c.WriteSettings()
	return c
}

// begin sends all of a call but its message.
func (c rawClient) begin(stream uint32, messageBytes int) {
	var block bytes.Buffer
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":authority", "test"}, {":path", "/" + serviceName + "/ShouldRateLimit"}, {"content-type", "application/grpc"},
	} {
		_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true})
	_ = c.WriteData(stream, false, binary.BigEndian.AppendUint32([]byte{0}, uint32(messageBytes)))
}

// await returns the first frame of a type, or nil if the server closes the connection.
func (c rawClient) await(t *testing.T, wanted http2.FrameType) http2.Frame {
	t.Helper()
	for {
		frame, err := c.ReadFrame()
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		if err != nil || frame.Header().Type == wanted {
			return frame
		}
	}
}

func TestACallThatIsUnderWayIsAnsweredDuringTheDrain(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	server := NewServer(f.Service, nil)
	c, message := dialRaw(t, f.serve(server)), encode(t, "ten=a")
	c.begin(1, len(message))
	require.NotNil(t, c.await(t, http2.FrameSettings))
	require.NoError(t, c.WritePing(false, [8]byte{}))
	require.NotNil(t, c.await(t, http2.FramePing))

	go func() { assert.NoError(t, server.Shutdown(context.Background())) }()
	require.NotNil(t, c.await(t, http2.FrameGoAway))
	require.NoError(t, c.WriteData(1, true, message))
	assert.NotNil(t, c.await(t, http2.FrameData))
}

func TestACallThatEnvoyHasGivenUpOnIsStillCharged(t *testing.T) {
	f := newFixture(t, settings{}, "- {key: k, rate_limit: {unit: hour, requests_per_unit: 1000}}")
	c, message := dialRaw(t, f.serve(NewServer(f.Service, nil))), encode(t, "k=a +10")
	var backlog bytes.Buffer // as a server finds it after a pause
	c.Framer = http2.NewFramer(&backlog, nil)
	for stream := uint32(1); stream < 100; stream += 2 {
		c.begin(stream, len(message))
		require.NoError(t, c.WriteData(stream, true, message))
		require.NoError(t, c.WriteRSTStream(stream, http2.ErrCodeCancel))
	}
	_, err := backlog.WriteTo(c.Conn)
	require.NoError(t, err)
	assert.Eventually(t, func() bool { return summary(f.ask("k=a +0")) == "OK 500" }, resptest.Patience, time.Millisecond)
}

func TestCallsThatAreCancelledWithNoMessageDoNotBlockTheirConnection(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	c, message := dialRaw(t, f.serve(NewServer(f.Service, nil))), encode(t, "ten=a")
	stream := uint32(1)
	for range maxStreams {
		c.begin(stream, len(message))
		require.NoError(t, c.WriteRSTStream(stream, http2.ErrCodeCancel))
		stream += 2
	}
	c.begin(stream, len(message))
	require.NoError(t, c.WriteData(stream, true, message))
	assert.NotNil(t, c.await(t, http2.FrameData))
}

func TestAMessageThatStallsEndsItsConnection(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	server := NewServer(f.Service, nil)
	server.arrivalTimeout = 20 * time.Millisecond
	c := dialRaw(t, f.serve(server))
	c.begin(1, 10)
	assert.Nil(t, c.await(t, http2.FrameData))
}

func TestAConnectionThatNeverGivesThePasswordLosesItsPlace(t *testing.T) {
	f := newFixture(t, settings{Config: service.Config{Users: acl.WithPassword("secret", slog.New(slog.DiscardHandler))}}, usual)
	server := NewServer(f.Service, nil)
	server.arrivalTimeout = time.Second
	addr := f.serve(server)
	envoy, ctx := rls.NewRateLimitServiceClient(f.dial(addr)), metadata.AppendToOutgoingContext(t.Context(), tokenHeader, "secret")
	_, err := envoy.ShouldRateLimit(ctx, requestOf("ten=a"))
	require.NoError(t, err)

	assert.Nil(t, dialRaw(t, addr).await(t, http2.FrameData))
	_, err = envoy.ShouldRateLimit(ctx, requestOf("ten=a"))
	require.NoError(t, err)
	assert.EqualValues(t, 2, f.shared.Status().Accepted, "the connection that gave the password is still the first")
}

func TestCallsWaitForMemoryAndNoneFails(t *testing.T) {
	f := newFixture(t, settings{keyBytes: 3 << 20}, "- {key: k, rate_limit: {unit: hour, requests_per_unit: 1000000}}")
	addr := f.serve(NewServer(f.Service, nil))

	// While the key is locked no call can finish, as with a slow disk.
	locked, unlock := make(chan struct{}), make(chan struct{})
	go f.engine.Use("envoy:d:k=a", func(*engine.Tx, engine.Key) error { //nolint:errcheck // it returns this nil
		close(locked)
		<-unlock
		return nil
	})
	<-locked
	const connections = 20
	var calls errgroup.Group
	for range connections {
		client := rls.NewRateLimitServiceClient(f.dial(addr))
		for range maxStreams {
			calls.Go(func() error {
				_, err := client.ShouldRateLimit(t.Context(), requestOf("k=a"))
				return err
			})
		}
	}
	pool := f.shared.Memory
	assert.Eventually(t, func() bool { return pool.Waiting() > connections/2 }, resptest.Patience, time.Millisecond)
	assert.Less(t, pool.Used(), int64(connections*maxStreams*streamBytes/2))
	close(unlock)

	require.NoError(t, calls.Wait())
	f.expect(fmt.Sprint("k=a +0 -> OK ", 1000000-connections*maxStreams))
	assert.Eventually(t, func() bool { return pool.Used() == 0 }, resptest.Patience, time.Millisecond)
}

func TestUnfinishedMessagesCountTowardMemory(t *testing.T) {
	f := newFixture(t, settings{keyBytes: 3 << 20}, usual)
	server := NewServer(f.Service, nil)
	server.arrivalTimeout = time.Hour
	addr := f.serve(server)
	c, frame := dialRaw(t, addr), make([]byte, 16<<10)
	for stream := uint32(1); stream < 2*maxStreams; stream += 2 {
		c.begin(stream, 1<<20)
		for range 3 { // which a stream's first window allows
			_ = c.WriteData(stream, false, frame)
		}
	}
	assert.Nil(t, c.await(t, http2.FrameData))
	assert.Eventually(t, func() bool { return f.shared.Memory.Used() == 0 && f.shared.Status().Clients == 0 }, resptest.Patience, time.Millisecond)
	_, err := rls.NewRateLimitServiceClient(f.dial(addr)).ShouldRateLimit(t.Context(), requestOf("ten=a"))
	assert.NoError(t, err)
}
