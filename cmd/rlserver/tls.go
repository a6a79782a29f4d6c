package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"

	"rlserver/internal/service"
)

type tlsOptions struct {
	TLSPort       uint16 `group:"TLS" name:"tls-port" placeholder:"PORT" help:"Port for rediss:// connections. Needs a certificate and its key."`
	TLSCertFile   string `group:"TLS" name:"tls-cert-file" placeholder:"FILE" help:"The server's certificate chain, in PEM."`
	TLSKeyFile    string `group:"TLS" name:"tls-key-file" placeholder:"FILE" help:"The certificate's private key, in PEM."`
	TLSCACertFile string `group:"TLS" name:"tls-ca-cert-file" placeholder:"FILE" help:"Require client certificates signed by these authorities, in PEM."`
}

func (o *options) usesTLS() bool {
	return o.TLSPort != 0 || slices.ContainsFunc([]string{o.HTTP, o.API, o.GRPC}, asksForTLS)
}

func (o *options) validateTLS() error {
	hasFiles := o.TLSCertFile != "" || o.TLSKeyFile != "" || o.TLSCACertFile != ""
	switch {
	case o.TLSPort != 0 && (o.TLSCertFile == "" || o.TLSKeyFile == ""):
		return errors.New("--tls-port needs --tls-cert-file and --tls-key-file")
	case o.usesTLS() && (o.TLSCertFile == "" || o.TLSKeyFile == ""):
		return errors.New("a tls:// address needs --tls-cert-file and --tls-key-file")
	case !o.usesTLS() && hasFiles:
		return errors.New("TLS files are set but TLS is off: set --tls-port, or put tls:// before the address of --api, --grpc or --http")
	case o.TLSPort != 0 && o.TLSPort == o.Port:
		return errors.New("--port and --tls-port are the same: change one, or serve only TLS with --port 0")
	}
	return nil
}

// loadTLS returns nil if TLS is off.
func loadTLS(_ context.Context, opts *options, _ *service.Config) (*tls.Config, error) {
	if !opts.usesTLS() {
		return nil, nil
	}
	cert, err := tls.LoadX509KeyPair(opts.TLSCertFile, opts.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file must be a PEM certificate and its key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	if opts.TLSCACertFile == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(opts.TLSCACertFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read --tls-ca-cert-file: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-ca-cert-file %s holds no PEM certificate", opts.TLSCACertFile)
	}
	return config, nil
}
