package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

const tlsPrefix = "tls://"

// An endpoint is where --http, --api or --grpc listens. Its clients must speak TLS
// if tls is set, which is up to whoever serves it.
type endpoint struct {
	net.Listener
	tls      *tls.Config
	flag     string
	loopback bool
}

func asksForTLS(address string) bool { return strings.HasPrefix(tidy([]byte(address)), tlsPrefix) }

// openEndpoint listens at a flag's address. It returns nil if the flag is not set.
func openEndpoint(flag, address string, tlsConfig *tls.Config) (*endpoint, error) {
	if address == "" {
		return nil, nil
	}
	addr, err := resolveEndpoint(address)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w. Write 9379 for this machine only, :9379 for every address, or host:port, with tls:// in front for TLS", flag, err)
	}
	network := "tcp"
	if addr.IP.To4() != nil {
		network = "tcp4" // as with --bind, 0.0.0.0 leaves IPv6 out
	}
	l, err := net.ListenTCP(network, addr)
	if err != nil {
		return nil, fmt.Errorf("%w: give %s a free port of its own, of 1024 or more, on an address of this machine", err, flag)
	}
	e := &endpoint{Listener: l, flag: flag, loopback: addr.IP.IsLoopback()}
	if asksForTLS(address) {
		e.tls = tlsConfig
	}
	return e, nil
}

// resolveEndpoint puts a bare port on loopback, and ":port" on every address.
func resolveEndpoint(address string) (*net.TCPAddr, error) {
	address = strings.TrimPrefix(tidy([]byte(address)), tlsPrefix)
	if _, err := strconv.Atoi(address); err == nil {
		address = net.JoinHostPort("127.0.0.1", address)
	}
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && addr.Port == 0 {
		err = errors.New("it needs a port from 1 up")
	}
	return addr, err
}

func (e *endpoint) url() string {
	if e.tls != nil {
		return "https://" + e.Addr().String()
	}
	return "http://" + e.Addr().String()
}

// exposes reports whether protected mode asks for a password on an endpoint: other
// machines can connect to it, and need no certificate.
func (o *options) exposes(e *endpoint) bool {
	return o.ProtectedMode == "yes" && !e.loopback && (e.tls == nil || o.TLSCACertFile == "")
}
