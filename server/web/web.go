// Package web shows a server over HTTP: its health, its metrics for Prometheus,
// and a status page. Nothing here changes the server.
//
// Keys identify people, so the page is guarded. Probes and scrapers need no secret,
// but a scraper that gives none is not shown the rules that could name a key.
package web

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"

	"rlserver/internal/acl"
	"rlserver/internal/service"
)

// A Source is what a Handler shows. A *service.Service is one.
type Source interface {
	Status() service.Status
	Ready() error
	Overview(keyPatterns [][]byte) *service.Overview
	LookUp(db int, key []byte) (service.KeyStatus, error)
}

// Config configures a Handler. Every field may be left zero.
type Config struct {
	// Version is shown from the start, before there is a Source to ask.
	Version string
	// Users are who may see the page. With nil, no password is needed.
	Users *acl.Users
	// Exposed says that strangers may be able to connect. Then there is no page
	// without a password.
	Exposed bool
}

// A Handler serves /healthz, /readyz, /metrics and, at /, the status page. Until
// Show is called it says that the server is loading.
type Handler struct {
	mux    http.ServeMux
	source atomic.Pointer[Source]
}

// New returns a Handler that has no Source yet.
func New(config Config) *Handler {
	if config.Users == nil {
		config.Users = acl.WithPassword("", slog.Default())
	}
	h := new(Handler)
	h.Show(loading{config.Version})
	h.mux.HandleFunc("GET /healthz", serveHealth)
	h.mux.HandleFunc("GET /readyz", h.serveReadiness)
	h.mux.Handle("GET /metrics", metricsHandler(h.current, config.rulesShownTo))
	h.mux.Handle("GET /", config.guard(pageHandler(h.current)))
	return h
}

// Show makes source the subject of all later requests. It is safe to call while serving.
func (h *Handler) Show(source Source) { h.source.Store(&source) }

func (h *Handler) current() Source { return *h.source.Load() }

// contentPolicy lets the page load its own files and nothing else, and makes the
// browser refuse to turn any string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	h.mux.ServeHTTP(w, r)
}

func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (h *Handler) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := h.current().Ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

var errLoading = errors.New("the server is loading its keys")

// loading stands in for a server that is not there yet.
type loading struct{ version string }

func (l loading) Status() service.Status {
	return service.Status{Version: l.version, NotReady: errLoading}
}

func (loading) Ready() error { return errLoading }

func (l loading) Overview([][]byte) *service.Overview { return &service.Overview{Local: l.Status()} }

func (loading) LookUp(int, []byte) (service.KeyStatus, error) { return service.KeyStatus{}, errLoading }

// isLoading reports whether s is the stand-in's, whose zeros are not measurements.
func isLoading(s *service.Status) bool { return errors.Is(s.NotReady, errLoading) }
