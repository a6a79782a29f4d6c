package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"rlserver/internal/service"
)

// An envoyDoor is Envoy's rate-limit service.
type envoyDoor struct{}

// openEnvoy reads --envoy-config, and watches it until ctx ends.
func openEnvoy(context.Context, *options, *service.Config) (*envoyDoor, error) {
	return nil, errors.New("--envoy-config is not supported yet")
}

// start puts the door on a service, and returns the handler of /json and /healthcheck.
func (*envoyDoor) start(*service.Service) http.Handler { return nil }

// serveGRPC serves --grpc. It is called after start.
func (*envoyDoor) serveGRPC(*endpoint, *service.Service, *slog.Logger) stopper { return nil }
