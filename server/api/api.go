// Package api serves commands over HTTP, in the form of Upstash's REST API. It turns
// a request into commands for a session of package command, and their replies into JSON.
//
// A connection has one session, but a proxy may send many callers' requests down it.
// So each request logs in anew, and none may change what the next one finds.
//
// Upstash's client sends a request again if the connection ends before the response
// begins. So once a command has run, every failure is reported in a response.
package api

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"rlserver/internal/service"
)

// The limits on one request. Those on its words are the limits on one command in RESP.
const (
	// maxHeaderBytes is as much as proxies pass on from their visitors.
	maxHeaderBytes = 1 << 20
	maxBodyBytes   = 16 << 20
	maxWordBytes   = 4 << 20
	maxWords       = 128 << 10
	maxCommands    = 10_000

	// readTimeout is the time for a request to arrive.
	readTimeout = 10 * time.Second
	// memoryTimeout is how long a large request waits for memory. It is less than
	// readTimeout, so that the client is told the true cause.
	memoryTimeout = 5 * time.Second
	// pipelineTimeout is the time after which a pipeline starts no more commands.
	pipelineTimeout = 10 * time.Second
	// writeTimeout is the time for a response to be read, from its first byte.
	writeTimeout = 30 * time.Second
	idleTimeout  = 2 * time.Minute
)

var (
	errMethod         = refusalf(http.StatusMethodNotAllowed, "send commands with POST, PUT, GET or HEAD")
	errTooManyClients = refusalf(http.StatusServiceUnavailable, "%v", service.ErrTooManyClients)
)

// NewServer returns a server of commands, and the listener to give it in place of l, which
// enforces the limits on connections and time. The caller may put TLS over that listener,
// and wrap the server's Handler to serve other paths.
func NewServer(svc *service.Service, l net.Listener) (*http.Server, net.Listener) {
	var protocols http.Protocols
	protocols.SetHTTP1(true) // a session takes one request at a time
	return &http.Server{
		Handler: http.HandlerFunc(serveHTTP), Protocols: &protocols, MaxHeaderBytes: maxHeaderBytes,
		ConnState: func(nc net.Conn, state http.ConnState) { connOf(nc).enter(state) },
		ConnContext: func(ctx context.Context, nc net.Conn) context.Context {
			c := connOf(nc)
			_, c.secure = nc.(*tls.Conn)
			return context.WithValue(ctx, connKey{}, c)
		},
	}, newListener(svc, l)
}

type connKey struct{}

// Admit is for the handlers of other paths, to call once they have accepted a request's token.
// Until then its connection may be closed to make room. If there are too many clients, Admit
// has the connection end after this response: a proxy must get its decision all the same.
func Admit(w http.ResponseWriter, r *http.Request) {
	c, ok := r.Context().Value(connKey{}).(*conn)
	if !ok {
		return
	}
	if !c.admitted {
		c.listener.lobby.protect(c)
	}
	if !c.admit() {
		w.Header().Set("Connection", "close")
	}
}

func serveHTTP(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(connKey{}).(*conn)
	if refused := serve(c, w, r); refused != nil {
		c.service.Commands.CountError(refused.text)
		refused.writeTo(w)
	}
}

// serve answers a request, unless it returns why not.
func serve(c *conn, w http.ResponseWriter, r *http.Request) *refusal {
	if r.Method != http.MethodPost && r.Method != http.MethodPut && !onlyReads(r) {
		return errMethod
	}
	user, refused := login(c.service.Users, r)
	if refused != nil {
		return refused
	}
	if !c.admit() {
		return errTooManyClients
	}
	if c.headerMemory.Bytes() > 0 && c.service.Memory.Used() > c.service.Memory.Limit() {
		return errNoMemory // or the header would be held for as long as the body takes
	}
	format, refused := formatOf(r.Header)
	if refused != nil {
		return refused
	}
	if c.session == nil {
		c.session = newSession(c)
	}
	defer c.finishRequest()
	if refused := c.session.request.read(r); refused != nil {
		return refused
	}
	c.readBy.Store(0)
	if onlyReads(r) {
		w.Header()["Cache-Control"] = noStore
	}
	c.session.answer(w, user, format)
	return nil
}
