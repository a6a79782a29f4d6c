package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"rlserver/internal/service"
)

type doorOptions struct {
	API         string `group:"HTTP and Envoy" name:"api" placeholder:"ADDRESS" help:"Serve commands over HTTP, and /auth for proxies, such as on 127.0.0.1:8079. Put tls:// in front for HTTPS."`
	GRPC        string `group:"HTTP and Envoy" name:"grpc" placeholder:"ADDRESS" help:"Serve Envoy's rate-limit service, such as on 127.0.0.1:8081. Put tls:// in front for TLS."`
	EnvoyConfig string `group:"HTTP and Envoy" placeholder:"DIR" help:"Limits for --grpc and /json, in envoyproxy/ratelimit's YAML files. Reloaded as rules are."`

	envoyOptions
}

func (o *doorOptions) validateDoors() error {
	switch {
	case o.GRPC != "" && o.EnvoyConfig == "":
		return errors.New("--grpc needs --envoy-config: the directory of the YAML files with its limits")
	case o.EnvoyConfig != "" && o.GRPC == "" && o.API == "":
		return errors.New("--envoy-config is set but nothing serves it: set --grpc, or --api for /json")
	case o.EnvoyConfig == "" && o.envoyOptions != envoyOptions{}:
		return errors.New("--envoy-headers, --envoy-metadata, --envoy-shadow and --envoy-quota need --envoy-config")
	}
	return nil
}

// doors are the ways in besides the Redis protocol. Any of the fields may be nil.
type doors struct {
	api, grpc *endpoint
	envoy     *envoyDoor
}

// openDoors listens on every door that opts ask for. After an error, none is left open.
func openDoors(opts *options, tlsConfig *tls.Config, config *service.Config) (d doors, err error) {
	if opts.EnvoyConfig != "" {
		if d.envoy, err = openEnvoy(opts, config); err != nil {
			return d, err
		}
	}
	if d.api, err = opts.openDoor("--api", opts.API, tlsConfig); err == nil {
		d.grpc, err = opts.openDoor("--grpc", opts.GRPC, tlsConfig)
	}
	if err != nil {
		d.close()
	}
	return d, err
}

// openDoor is openEndpoint under protected mode.
func (o *options) openDoor(flag, address string, tlsConfig *tls.Config) (*endpoint, error) {
	e, err := openEndpoint(flag, address, tlsConfig)
	if e == nil || !o.exposes(e) || o.keepGuarded() {
		return e, err
	}
	return nil, errors.Join(fmt.Errorf("%s %s would let anyone who can reach this machine use every limit. "+
		"Set --requirepass (or RLSERVER_REQUIREPASS), or an --aclfile in which no user has nopass; "+
		"or require client certificates with tls:// and --tls-ca-cert-file; "+
		"or, on a network that you trust, pass --protected-mode no", flag, address), e.Close())
}

// serve starts to answer on the doors, and returns what drains each.
func (d doors) serve(svc *service.Service, logger *slog.Logger) (stoppers []stopper) {
	var envoyJSON http.Handler
	if d.envoy != nil {
		envoyJSON = d.envoy.start(svc)
	}
	if d.api != nil {
		logger.Info("serving commands and /auth over HTTP", "url", d.api.url())
		stoppers = append(stoppers, serveAPI(d.api, svc, envoyJSON, logger))
	}
	if d.grpc != nil {
		logger.Info("serving Envoy's rate-limit service", "address", d.grpc.Addr(), "tls", d.grpc.tls != nil)
		stoppers = append(stoppers, d.envoy.serveGRPC(d.grpc, logger))
	}
	return stoppers
}

func (d doors) close() {
	for _, e := range []*endpoint{d.api, d.grpc} {
		if e != nil {
			_ = e.Close() // fails only if it is closed already
		}
	}
}
