package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"

	"rlserver/internal/reload"
	"rlserver/internal/service"
	"rlserver/server/envoy"
	"rlserver/server/envoy/tree"
)

// envoyOptions stand for variables in the environment of envoyproxy/ratelimit.
type envoyOptions struct {
	EnvoyHeaders  bool `group:"HTTP and Envoy" help:"Have Envoy send RateLimit-Limit, -Remaining and -Reset."`
	EnvoyMetadata bool `group:"HTTP and Envoy" help:"Give Envoy dynamic metadata: the call, and the metadata of the limits that passed."`
	EnvoyShadow   bool `group:"HTTP and Envoy" help:"Count Envoy's calls, but admit them all."`
	EnvoyQuota    bool `group:"HTTP and Envoy" help:"Put every limit of --envoy-config in quota mode."`
}

// An envoyDoor is Envoy's rate-limit service.
type envoyDoor struct {
	options envoy.Options
	domains atomic.Pointer[tree.Domains]
	service *envoy.Service
}

// openEnvoy reads --envoy-config, and has it watched.
func openEnvoy(opts *options, config *service.Config) (*envoyDoor, error) {
	d := &envoyDoor{options: envoy.Options{
		Headers: opts.EnvoyHeaders, Metadata: opts.EnvoyMetadata, Shadow: opts.EnvoyShadow, Quota: opts.EnvoyQuota,
	}}
	watcher, err := reload.Open(reload.Source[*tree.Domains]{
		Kind:  "envoy",
		Paths: func() ([]string, error) { return tree.List(opts.EnvoyConfig) },
		Read:  tree.Read,
		Apply: func(domains *tree.Domains, logger *slog.Logger) {
			d.domains.Store(domains)
			logger.Info("reloaded Envoy's limits", "domains", domains.Len(), "limits", domains.Rules)
			for _, warning := range domains.Warnings {
				config.Logger.Warn("check a file of --envoy-config", "problem", warning)
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use --envoy-config: %w", err)
	}
	config.Files.Watch(watcher)
	return d, nil
}

// start puts the door on a service, and returns the handler of /json and /healthcheck.
func (d *envoyDoor) start(svc *service.Service) http.Handler {
	d.service = envoy.New(svc, d.domains.Load, d.options)
	return d.service
}

// serveGRPC serves --grpc. It is called after start.
func (d *envoyDoor) serveGRPC(e *endpoint, logger *slog.Logger) stopper {
	srv := envoy.NewServer(d.service, e.tls)
	go func() {
		if err := srv.Serve(e.Listener); err != nil {
			logger.Error("cannot serve --grpc any longer", "error", err)
		}
	}()
	return srv.Shutdown
}
