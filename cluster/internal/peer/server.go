package peer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Server answers calls and streams. Register them all before Serve.
type Server struct {
	ctx     context.Context
	network *Network
	logger  *slog.Logger
	mux     *http.ServeMux

	handlers sync.RWMutex // held for reading by each running handler
	warnings rate.Sometimes
}

// NewServer returns a server that stops when ctx ends.
func (n *Network) NewServer(ctx context.Context, logger *slog.Logger) *Server {
	s := &Server{ctx: ctx, network: n, logger: logger, mux: http.NewServeMux(), warnings: rate.Sometimes{Interval: time.Minute}}
	proveCall.Handle(s, n.answerProofs)
	return s
}

// Serve accepts peers until the server stops, and returns once every handler has.
// It returns an error only if the listener fails before then.
func (s *Server) Serve(listener net.Listener) error {
	const maxCallsInFlight = 1 << 16 // past this, a caller dials another connection
	server := &http.Server{
		Handler:           http.HandlerFunc(s.route),
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ReadHeaderTimeout: handshakeTimeout, // it bounds the TLS handshake too
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug),
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxCallsInFlight},
		TLSConfig:         s.network.listenerConfig(),
		ConnState:         s.track,
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
			version1: func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
				s.warn(conn.RemoteAddr().String(), s.network.versions.mismatch(versions{1, 1}))
				s.network.versions.refuseVersion1(conn)
			},
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.TLSConfig.NextProtos = []string{version1}
	defer context.AfterFunc(s.ctx, func() { _ = server.Close() })()
	go s.network.checkConns(s.ctx, s.logger)
	if err := server.ServeTLS(socketListener{listener}, "", ""); s.ctx.Err() == nil {
		return err
	}
	_ = server.Close() // its only error is that the listener is closed already
	s.handlers.Lock()
	defer s.handlers.Unlock()
	return nil
}

// track adds an accepted connection to the network's set. A connection first becomes active
// after its handshake and before its first request is handled, so no handler runs on an unknown one.
func (s *Server) track(accepted net.Conn, state http.ConnState) {
	if state != http.StateActive {
		return
	}
	conn := accepted.(*tls.Conn)
	socket := conn.NetConn().(*socket)
	socket.track.Do(func() {
		if s.network.conns.add(conn, "") != nil {
			_ = socket.Close()
		}
	})
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	s.handlers.RLock()
	defer s.handlers.RUnlock()
	if s.ctx.Err() != nil {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set(versionHeader, s.network.versions.String())
	if _, err := s.network.versions.agree(r.Header); err != nil {
		s.warn(r.RemoteAddr, err)
		http.Error(w, err.Error(), http.StatusUpgradeRequired)
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) warn(from string, err error) {
	s.warnings.Do(func() { s.logger.Warn("refused a peer", "from", from, "error", err) })
}
