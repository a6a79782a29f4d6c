package main

import (
	"log/slog"
	"net/http"
	"time"

	"rlserver/internal/service"
)

// serveAPI serves --api. envoyJSON is nil without --envoy-config.
func serveAPI(e *endpoint, svc *service.Service, _ http.Handler, logger *slog.Logger) stopper {
	e.Listener = svc.Admitting(e.Listener, service.TLSConnectionBytes)
	return serveHTTP(e, &http.Server{
		Handler:     http.NotFoundHandler(),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
	}, logger)
}
