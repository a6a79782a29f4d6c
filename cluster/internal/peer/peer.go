// Package peer connects the nodes of a cluster, and the operator's commands, to a node.
//
// Everything goes to one port, as HTTP over TLS 1.3. A Call is a JSON request and
// reply; all calls to a node share one HTTP/2 connection. A Stream is a connection
// of its own, upgraded from HTTP/1.1, for traffic that has its own encoding.
//
// Each end derives the same key pair from the cluster's secret, and proves in the
// handshake that it holds the private key. The secret is never sent. Whoever can
// reach the port can guess at it offline, though, so the derivation is slow.
package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

const handshakeTimeout = 2 * time.Second

// ErrWrongSecret is returned for a peer that holds another key.
var ErrWrongSecret = errors.New("the peer has another --cluster-secret")

// A DialError means that no connection was made, so nothing was sent.
type DialError struct{ error }

func (e DialError) Unwrap() error { return e.error }

// A DialFunc makes a TCP connection. It is given the peer's name each time.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// A Network is the peers that know one secret. It is safe for concurrent use.
type Network struct {
	tls      *tls.Config
	dial     DialFunc
	calls    *http.Transport
	versions versions
}

// NewNetwork derives the key pair, which takes some tens of milliseconds.
func NewNetwork(secret string, dial DialFunc) (*Network, error) {
	config, err := tlsConfig(secret)
	if err != nil {
		return nil, err
	}
	n := &Network{tls: config, dial: dial, versions: supported}
	n.calls = &http.Transport{
		DialTLSContext:     func(ctx context.Context, _, addr string) (net.Conn, error) { return n.connect(ctx, addr, "h2") },
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		IdleConnTimeout:    time.Minute,
		// A call that times out resets only its own HTTP/2 stream. Pings find a dead connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Second, PingTimeout: 2 * time.Second},
	}
	return n, nil
}

// CloseIdle closes the connections that have no call in flight.
func (n *Network) CloseIdle() { n.calls.CloseIdleConnections() }

func tlsConfig(secret string) (*tls.Config, error) {
	const rounds = 200_000
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("rlserver cluster"), rounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:                  tls.VersionTLS13,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true, // each record is a system call
		// There are no names or authorities to check, only the key.
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
	}, nil
}

// connect dials addr, and completes the handshake for an ALPN protocol.
func (n *Network) connect(ctx context.Context, addr, protocol string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := n.dial(ctx, "tcp", addr)
	if err != nil {
		return nil, DialError{err}
	}
	config := n.tls.Clone()
	config.NextProtos = []string{protocol}
	conn := tls.Client(raw, config)
	switch err = conn.HandshakeContext(ctx); {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		err = fmt.Errorf("%s did not answer: %w", addr, ctx.Err())
	case errors.As(err, new(tls.RecordHeaderError)):
		err = fmt.Errorf("want a node's --cluster-addr, not its port for clients or HTTP: %w", err)
	case speaksVersion1(err):
		err = n.versions.mismatch(versions{1, 1})
	}
	_ = raw.Close()
	return nil, DialError{err}
}
