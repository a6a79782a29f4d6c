package envoy

import (
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// watchEvery is how often the health of a server is looked at for a client that watches it.
const watchEvery = 250 * time.Millisecond

// healthNames are the services that a probe may ask about. They are all the same one.
var healthNames = []string{"", "ratelimit", serviceName}

// registerHealth serves gRPC's health protocol, which needs no password. grpc-go's own
// server of it reports what it was last told, and this one asks at each call.
func (s *Server) registerHealth() {
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: health.Health_ServiceDesc.ServiceName,
		Streams: []grpc.StreamDesc{
			{StreamName: "Check", Handler: s.checkHealth},
			{StreamName: "Watch", Handler: s.watchHealth, ServerStreams: true},
		},
	}, nil)
}

func (s *Server) health(name string) health.HealthCheckResponse_ServingStatus {
	switch {
	case !slices.Contains(healthNames, name):
		return health.HealthCheckResponse_SERVICE_UNKNOWN
	case s.isStopping() || s.service.shared.Ready() != nil:
		return health.HealthCheckResponse_NOT_SERVING
	}
	return health.HealthCheckResponse_SERVING
}

func (s *Server) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// receiveName returns the name of the service that a probe asks about.
func receiveName(stream grpc.ServerStream) (string, error) {
	c := calls.Get().(*call)
	defer c.release()
	ctx := stream.Context()
	conn := connOf(ctx)
	defer conn.finish()
	if header(ctx, tokenHeader) != "" || header(ctx, "authorization") != "" {
		_, _ = conn.logIn(ctx) // a probe needs no token, but one that has a right one keeps its connection
	}
	if err := conn.receive(stream, c); err != nil {
		return "", err
	}
	const maxProbeBytes = 1 << 10
	var request health.HealthCheckRequest
	if len(c.encoded) > maxProbeBytes || proto.Unmarshal(c.encoded, &request) != nil {
		return "", grpcstatus.Error(codes.InvalidArgument, "the request is not a HealthCheckRequest of at most 1 KiB")
	}
	return request.GetService(), nil
}

func (s *Server) checkHealth(_ any, stream grpc.ServerStream) error {
	name, err := receiveName(stream)
	if err != nil {
		return err
	}
	now := s.health(name)
	if now == health.HealthCheckResponse_SERVICE_UNKNOWN {
		return grpcstatus.Errorf(codes.NotFound, "unknown service: ask about one of %q", healthNames)
	}
	return stream.SendMsg(&health.HealthCheckResponse{Status: now})
}

// watchHealth sends each change, and ends when the server drains.
func (s *Server) watchHealth(_ any, stream grpc.ServerStream) error {
	name, err := receiveName(stream)
	if err != nil {
		return err
	}
	account := connOf(stream.Context()).account
	account.Add(streamBytes)
	defer account.Add(-streamBytes)
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	for sent := health.HealthCheckResponse_UNKNOWN; ; {
		stopping := s.isStopping()
		if now := s.health(name); now != sent {
			sent, err = now, stream.SendMsg(&health.HealthCheckResponse{Status: now})
		}
		if err != nil || stopping {
			return err
		}
		select {
		case <-arrivalOf(stream.Context()).Context.Done():
			return stream.Context().Err()
		case <-s.stopping:
		case <-tick.C:
		}
	}
}
