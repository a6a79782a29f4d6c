package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"rlserver/internal/reload"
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

// loadTLS returns nil if TLS is off. Otherwise each handshake gets the last good
// version of the files, whole: it does not see what is set in a clone of the result.
func loadTLS(opts *options, config *service.Config) (*tls.Config, error) {
	if !opts.usesTLS() {
		return nil, nil
	}
	paths := []string{opts.TLSCertFile, opts.TLSKeyFile}
	if opts.TLSCACertFile != "" {
		paths = append(paths, opts.TLSCACertFile)
	}
	var current atomic.Pointer[tls.Config]
	watcher, err := reload.Open(reload.Source[*tls.Config]{
		Kind:  "tls",
		Paths: reload.Files(paths...),
		Read:  func([]string) (*tls.Config, error) { return opts.readTLS(current.Load(), time.Now()) },
		Apply: func(next *tls.Config, logger *slog.Logger) {
			current.Store(next)
			logger.Info("reloaded the TLS files", "file", opts.TLSCertFile, "expires", expiry(next))
		},
	})
	if err != nil {
		return nil, err
	}
	config.Files.Watch(watcher)
	config.CertificateExpiry = func() time.Time { return expiry(current.Load()) }
	if at := config.CertificateExpiry(); time.Now().After(at) {
		config.Logger.Warn("the TLS certificate has expired, and clients will refuse it", "file", opts.TLSCertFile, "expired", at)
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil },
	}, nil
}

func expiry(config *tls.Config) time.Time { return config.Certificates[0].Leaf.NotAfter }

// readTLS reads the files. It refuses to replace a certificate that is still valid
// with one that has expired. At the start, inForce is nil.
func (o *tlsOptions) readTLS(inForce *tls.Config, now time.Time) (*tls.Config, error) {
	cert, err := readKeyPair(o.TLSCertFile, o.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file must be a PEM certificate and its key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	if inForce != nil && now.After(expiry(config)) && !now.After(expiry(inForce)) {
		return nil, fmt.Errorf("--tls-cert-file %s expired at %s", o.TLSCertFile, expiry(config).Format(time.RFC3339))
	}
	if o.TLSCACertFile == "" {
		return config, nil
	}
	authorities, err := readPEM(o.TLSCACertFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read --tls-ca-cert-file: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-ca-cert-file %s holds no PEM certificate", o.TLSCACertFile)
	}
	return config, nil
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	chain, err := readPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// readPEM refuses a file with a block that is cut short or damaged. Package pem skips
// such a block, which would silently drop an intermediate certificate or an authority.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	unread := bytes.Count(append([]byte("\n"), text...), []byte("\n-----BEGIN"))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		unread--
	}
	if unread > 0 {
		return nil, fmt.Errorf("%s has a PEM block that is cut short or damaged", path)
	}
	return text, nil
}
