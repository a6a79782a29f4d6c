package peer

import (
	"context"
	"crypto"
	"crypto/tls"
	"encoding/hex"
	"net"
	"sync"
)

// A socket is a connection that tells when it has been closed.
type socket struct {
	net.Conn
	open       context.Context
	markClosed context.CancelFunc
	track      sync.Once // see Server.track
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn}
	s.open, s.markClosed = context.WithCancel(context.Background())
	return s
}

func (s *socket) Close() error {
	s.markClosed()
	return s.Conn.Close()
}

// A socketListener accepts sockets.
type socketListener struct{ net.Listener }

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newSocket(conn), nil
}

// An openConn is a connection that has completed its handshake.
type openConn struct {
	socket   *socket
	dialled  string // the address that this end dialled, or "" if it accepted the connection
	instance string // the other end's Network.instance

	proven   []crypto.PublicKey // the keys that the other end is known to hold
	unproven int                // for how many checks this end has held none of them
}

// A connSet is a network's open connections. Each is known by an ID that TLS
// derives, which is the same at its two ends and at those of no other connection.
type connSet struct {
	mu   sync.Mutex
	byID map[string]*openConn
}

// add keeps a connection over a socket in the set until it is closed.
//
// It closes the connections that were dialled to an earlier process at the same address.
// A machine that loses power, or comes back at another IP address, closes nothing, and
// commands that were forwarded on such a connection would time out as UNCERTAIN.
func (set *connSet) add(conn *tls.Conn, dialled string) error {
	const idBytes = 32
	state := conn.ConnectionState()
	material, err := state.ExportKeyingMaterial("EXPERIMENTAL rlserver connection", nil, idBytes)
	if err != nil {
		return err
	}
	id, certificate := hex.EncodeToString(material), state.PeerCertificates[0]
	added := &openConn{
		socket: conn.NetConn().(*socket), dialled: dialled,
		instance: certificate.Subject.CommonName, proven: []crypto.PublicKey{certificate.PublicKey},
	}

	set.mu.Lock()
	defer set.mu.Unlock()
	for _, c := range set.byID {
		if dialled != "" && c.dialled == dialled && c.instance != added.instance {
			_ = c.socket.Close() // it may be closed already
		}
	}
	set.byID[id] = added
	context.AfterFunc(added.socket.open, func() {
		set.mu.Lock()
		defer set.mu.Unlock()
		delete(set.byID, id)
	})
	return nil
}
