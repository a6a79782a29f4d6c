//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"rlserver/bench/internal/proc"
	"rlserver/server/envoy"
)

// An envoyServer is a way of serving Envoy's RateLimitService on the servers' core.
type envoyServer struct {
	name   string
	start  func(context.Context, *bench, *deployment) (addr string, err error)
	counts bool
}

var (
	envoyRlserver = envoyServer{"rlserver", startEnvoyRlserver, true}
	envoyService  = envoyServer{"envoyproxy/ratelimit, with Redis", startEnvoyService, true}
	envoyFloor    = envoyServer{"grpc-go, answering a constant", startGRPCFloor, false}
)

// lastAddr returns the address of the process that was added last.
func (d *deployment) lastAddr() string { return d.processes[len(d.processes)-1].Client.Options().Addr }

func startEnvoyRlserver(ctx context.Context, b *bench, d *deployment) (string, error) {
	port, err := d.reservePort()
	if err != nil {
		return "", err
	}
	program := b.rlserver.With("--grpc", port.Addr(), "--envoy-config", "bench.yaml")
	program.Files = map[string][]byte{"bench.yaml": envoyLimits}
	return port.Addr(), d.add(ctx, program, b.cores[:1])
}

func startEnvoyService(ctx context.Context, b *bench, d *deployment) (string, error) {
	httpPort, errHTTP := d.reservePort()
	debugPort, errDebug := d.reservePort()
	if err := errors.Join(errHTTP, errDebug, d.add(ctx, b.redis, b.cores[:1])); err != nil {
		return "", err
	}
	redisAddr := d.lastAddr()
	program := proc.Program{
		Name: "envoyproxy/ratelimit", Path: "envoy-ratelimit", Under: b.Dir, NoPing: true,
		Files: map[string][]byte{"ratelimit/config/bench.yaml": envoyLimits},
		// By default it listens on every address, and dials statsd.
		Env: func(port int) []string {
			return []string{
				"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1", "USE_STATSD=false", "DISABLE_STATS=true",
				fmt.Sprint("PORT=", httpPort.Number), fmt.Sprint("GRPC_PORT=", port), fmt.Sprint("DEBUG_PORT=", debugPort.Number),
				"RUNTIME_ROOT=.", "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redisAddr,
			}
		},
	}
	err := d.add(ctx, program, b.cores[:1])
	return d.lastAddr(), err
}

func startGRPCFloor(ctx context.Context, b *bench, d *deployment) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if err := d.add(ctx, proc.Program{Name: "grpc-go", Path: self, Args: []string{"--grpc-floor"}, Under: b.Dir, NoPing: true}, b.cores[:1]); err != nil {
		return "", err
	}
	return d.lastAddr(), nil
}

// serveGRPCFloor answers every call alike, through generated code, and is tuned as rlserver is.
func serveGRPCFloor(port int) error {
	l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return err
	}
	server := grpc.NewServer(envoy.TransportOptions()...)
	rls.RegisterRateLimitServiceServer(server, constantService{&rls.RateLimitResponse{
		OverallCode: rls.RateLimitResponse_OK,
		Statuses: []*rls.RateLimitResponse_DescriptorStatus{{
			Code: rls.RateLimitResponse_OK, LimitRemaining: envoyQuota - 1, DurationUntilReset: durationpb.New(time.Hour),
			CurrentLimit: &rls.RateLimitResponse_RateLimit{RequestsPerUnit: envoyQuota, Unit: rls.RateLimitResponse_RateLimit_DAY},
		}},
	}})
	debug.SetGCPercent(800) // as rlserver does while its heap is small
	return server.Serve(l)
}

type constantService struct{ response *rls.RateLimitResponse }

func (s constantService) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return s.response, nil
}
