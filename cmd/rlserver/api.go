package main

import (
	"log/slog"
	"net/http"

	"rlserver/internal/service"
	"rlserver/server/api"
	"rlserver/server/forwardauth"
)

// serveAPI serves --api. envoyJSON is nil without --envoy-config.
func serveAPI(e *endpoint, svc *service.Service, envoyJSON http.Handler, logger *slog.Logger) stopper {
	if envoyJSON == nil {
		envoyJSON = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "This path belongs to Envoy's rate-limit service: set --envoy-config.", http.StatusNotFound)
		})
	}
	srv, l := api.NewServer(svc, e.Listener)
	e.Listener = l
	commands, auth := srv.Handler, forwardauth.New(svc)
	// A ServeMux would redirect a path with "//" or "..", which a key or a visitor's path may hold.
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case forwardauth.Handles(r):
			auth.ServeHTTP(w, r)
		case r.URL.Path == "/json" || r.URL.Path == "/healthcheck":
			envoyJSON.ServeHTTP(w, r)
		default:
			commands.ServeHTTP(w, r)
		}
	})
	return serveHTTP(e, srv, logger)
}
