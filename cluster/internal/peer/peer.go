// Package peer connects the nodes of a cluster, and the operator's commands, to a node.
//
// Everything goes to one port, as HTTP over TLS 1.3. A Call is a JSON request and
// reply; all calls to a node share one HTTP/2 connection. A Stream is a connection
// of its own, upgraded from HTTP/1.1, for traffic that has its own encoding.
//
// Each end derives the same key pair from the cluster's secret, and proves in the
// handshake that it holds the private key. The secret is never sent. Whoever can
// reach the port can guess at it offline, though, so the derivation is slow.
// While the secret is being changed a node has two, and two ends need only share one.
package peer

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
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

// A Network is the peers that know the cluster's secret. It is safe for concurrent use.
type Network struct {
	instance string // random, so that peers can tell when this process is replaced
	keys     atomic.Pointer[keyring]
	conns    connSet
	dial     DialFunc
	calls    *http.Transport
	versions versions
}

// NewNetwork takes its secrets as SetSecrets does.
func NewNetwork(secrets []string, dial DialFunc) (*Network, error) {
	n := &Network{instance: rand.Text(), conns: connSet{byID: make(map[string]*openConn)}, dial: dial, versions: supported}
	if err := n.SetSecrets(secrets...); err != nil {
		return nil, err
	}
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

// connect dials addr, and completes the handshake for an ALPN protocol.
func (n *Network) connect(ctx context.Context, addr, protocol string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := n.handshake(ctx, addr, n.diallerConfig("", protocol))
	if errors.Is(err, ErrWrongSecret) {
		return n.handshake(ctx, addr, n.diallerConfig(askForSecond, protocol))
	}
	return conn, err
}

func (n *Network) handshake(ctx context.Context, addr string, config *tls.Config) (*tls.Conn, error) {
	raw, err := n.dial(ctx, "tcp", addr)
	if err != nil {
		return nil, DialError{err}
	}
	conn := tls.Client(newSocket(raw), config)
	if err = conn.HandshakeContext(ctx); err == nil {
		err = n.conns.add(conn, addr)
	}
	switch {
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
