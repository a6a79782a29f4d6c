package envoy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"

	"rlserver/internal/acl"
)

const (
	maxMessageBytes = 4 << 20
	maxHeaderBytes  = 64 << 10
	// maxStreams is for each connection. Envoy opens another when one is full.
	maxStreams = 256
	// arrivalTimeout is the longest that a handshake, a first right token, or the message of a call may take to arrive.
	arrivalTimeout = 10 * time.Second
	// idleTimeout ends a connection that has had no call for this long.
	idleTimeout = time.Hour
	// connectionBytes is what a connection takes, with its goroutines, buffers and TLS.
	connectionBytes = 80 << 10
)

// TransportOptions are those that a Server is tuned with; see the table "envoy" of bench.
func TransportOptions() []grpc.ServerOption {
	// A worker keeps its grown stack, and a static window saves the pings that would size one.
	const workers, streamWindow, connectionWindow = 128, 64 << 10, 1 << 20
	return []grpc.ServerOption{
		grpc.NumStreamWorkers(workers), grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(readBytes),
	}
}

// A Server serves a Service over gRPC.
type Server struct {
	service *Service
	grpc    *grpc.Server
	secure  bool // its clients speak TLS
	// stopping is closed by stop, when the server begins to drain.
	stopping chan struct{}
	stop     func()
	// arrivalTimeout is a field so that tests can shorten it.
	arrivalTimeout time.Duration
}

// NewServer returns a Server, whose clients must speak TLS unless tlsConfig is nil.
func NewServer(service *Service, tlsConfig *tls.Config) *Server {
	options := append(TransportOptions(),
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.MaxConcurrentStreams(maxStreams),
		grpc.ConnectionTimeout(arrivalTimeout), grpc.InTapHandle(newArrival),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: 20 * time.Second}),
		// By default, grpc-go hangs up on an Envoy that pings more than once in five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
	)
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	s := &Server{service: service, grpc: grpc.NewServer(options...), secure: tlsConfig != nil, stopping: make(chan struct{}), arrivalTimeout: arrivalTimeout}
	s.stop = sync.OnceFunc(func() { close(s.stopping) })

	// Every method is registered as a stream, so that conn.receive can watch its message arrive.
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName,
		Streams:     []grpc.StreamDesc{{StreamName: "ShouldRateLimit", Handler: s.shouldRateLimit}},
	}, nil)
	s.registerHealth()
	return s
}

const serviceName = "envoy.service.ratelimit.v3.RateLimitService"

// Serve serves a TCP listener until it is closed, as Shutdown does.
func (s *Server) Serve(l net.Listener) error {
	err := s.grpc.Serve(listener{l, s})
	if errors.Is(err, grpc.ErrServerStopped) || errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Shutdown tells clients to go elsewhere, and waits for the calls that are under way.
// When ctx ends it cuts them off.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		go s.grpc.Stop() // it waits for handshakes that are under way
		return ctx.Err()
	}
}

func (s *Server) shouldRateLimit(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	conn := connOf(ctx)
	user, err := conn.logIn(ctx)
	if err != nil {
		return grpcstatus.Error(codes.Unauthenticated, err.Error())
	}
	c := calls.Get().(*call)
	defer c.release()
	defer conn.finish()
	if err := conn.receive(stream, c); err != nil {
		return err
	}
	if err := s.service.answer(c, user, conn.account); err != nil {
		s.service.shared.Commands.CountFailure(err)
		return grpcstatus.Error(codeOf(err), err.Error())
	}
	return stream.SendMsg(c)
}

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func codeOf(err error) codes.Code {
	switch _, denied := errors.AsType[*acl.Denial](err); {
	case denied:
		return codes.PermissionDenied
	case errors.Is(err, errMalformed), errors.Is(err, errNoDomain), errors.Is(err, errNoDescriptors):
		return codes.InvalidArgument
	}
	return codes.Unavailable
}

// A codec reads any message into a call, and writes a call's response. It leaves other
// responses to the generated code.
type codec struct{ encoding.CodecV2 }

func (codec) Unmarshal(data mem.BufferSlice, into any) error {
	c := into.(*call)
	c.encoded = append(c.encoded[:0], make([]byte, data.Len())...)
	data.CopyTo(c.encoded)
	return nil
}

func (generated codec) Marshal(message any) (mem.BufferSlice, error) {
	c, ok := message.(*call)
	if !ok {
		return generated.CodecV2.Marshal(message)
	}
	const statusBytes = 32 // grpc-go keeps the buffer until it is sent, so it cannot be the call's
	return mem.BufferSlice{mem.SliceBuffer(c.response.append(make([]byte, 0, statusBytes*len(c.response.statuses))))}, nil
}
