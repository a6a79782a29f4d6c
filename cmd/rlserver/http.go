package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"rlserver/internal/logging"
	"rlserver/internal/service"
	"rlserver/server/web"
)

// monitorShutdownTimeout is how long the requests to --http that are under way get to finish.
const monitorShutdownTimeout = 2 * time.Second

// serveMonitor serves --http, if it is set, until stop is called. The handler says
// "loading" until it is given a server to show.
func serveMonitor(ctx context.Context, opts *options, tlsConfig *tls.Config, config *service.Config) (handler *web.Handler, stop func(), err error) {
	e, err := openEndpoint("--http", opts.HTTP, tlsConfig)
	if e == nil {
		return web.New(web.Config{}), func() {}, err
	}
	page := web.Config{Version: version, Users: config.Users, Exposed: opts.exposes(e)}
	config.Logger.Info("serving metrics, health and status", "url", e.url())
	if page.PageWithheld() {
		config.Logger.Warn("the status page is off, since it shows keys: set --requirepass, or give --http a loopback address")
	}
	handler = web.New(page)
	shutdown := serveHTTP(e, &http.Server{
		Handler:     handler,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
	}, config.Logger)
	return handler, func() { _ = within(ctx, monitorShutdownTimeout, shutdown) }, nil // a scrape that is cut off is no loss
}

// serveHTTP runs srv on an endpoint until the stopper is called, or the endpoint is closed.
func serveHTTP(e *endpoint, srv *http.Server, logger *slog.Logger) stopper {
	srv.ErrorLog = logging.NewThrottled(logger).Standard("an HTTP connection failed")
	l := e.Listener
	if e.tls != nil {
		l = tls.NewListener(l, e.tls)
	}
	go func() {
		if err := srv.Serve(l); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			logger.Error("cannot serve "+e.flag+" any longer", "error", err)
		}
	}()
	return func(ctx context.Context) error {
		err := srv.Shutdown(ctx)
		if err != nil {
			_ = srv.Close() // its error is about the listener, which is closed already
		}
		return err
	}
}
