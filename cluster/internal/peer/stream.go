package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
)

// A Stream is the name of a kind of raw connection. The dialler opens it with a
// Hello, as JSON, which the other end may refuse.
type Stream[Hello any] string

func (s Stream[Hello]) path() string { return "/stream/" + string(s) }

// A Conn is an authenticated connection to a peer.
type Conn struct {
	*tls.Conn
	// Version is the protocol version that the two ends agreed on.
	Version int

	early *bufio.Reader // may hold bytes that arrived with the HTTP exchange
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.early.Buffered() > 0 {
		return c.early.Read(p)
	}
	return c.Conn.Read(p)
}

// Close closes the socket at once. TLS would first wait to send an alert, to a peer that may be paused.
func (c *Conn) Close() error { return c.NetConn().Close() }

// Handle has a server accept the stream. admit returns the function that serves the
// connection, which is closed when that returns or the server stops.
func (s Stream[Hello]) Handle(server *Server, admit func(Hello) (serve func(net.Conn), err error)) {
	server.mux.HandleFunc("POST "+s.path(), func(w http.ResponseWriter, r *http.Request) {
		var hello Hello
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = json.Unmarshal(body, &hello)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		serve, err := admit(hello)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.WriteHeader(http.StatusSwitchingProtocols)
		raw, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		version, _ := server.network.versions.agree(r.Header) // Server.route has checked it
		conn := &Conn{Conn: raw.(*tls.Conn), Version: version, early: buffered.Reader}
		defer conn.Close()
		defer context.AfterFunc(server.ctx, func() { _ = conn.Close() })()
		serve(conn)
	})
}

// Dial opens the stream to the node at addr. Once it returns, ctx has no effect on the connection.
func (s Stream[Hello]) Dial(ctx context.Context, n *Network, addr string, hello Hello) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	request, err := n.newRequest(ctx, addr, s.path(), hello)
	if err != nil {
		return nil, err
	}
	secured, err := n.connect(ctx, addr, "http/1.1")
	if err != nil {
		return nil, err
	}
	conn := &Conn{Conn: secured, early: bufio.NewReader(secured)}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = n.upgrade(conn, request); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", addr, err)
	}
	return conn, nil
}

func (n *Network) upgrade(conn *Conn, request *http.Request) error {
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(conn.early, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	conn.Version, err = n.check(response, http.StatusSwitchingProtocols)
	return err
}
