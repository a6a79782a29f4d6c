package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"rlserver/engine"
	"rlserver/internal/reload"
	"rlserver/internal/service"
	"rlserver/persist"
	"rlserver/rules"
	"rlserver/server"
)

const (
	// shutdownTimeout is how long clients get to read their last replies.
	shutdownTimeout = 5 * time.Second
	// closeTimeout is how long the disk then gets to take the last changes.
	closeTimeout = 20 * time.Second
)

// serve runs the server until ctx ends.
func serve(ctx context.Context, opts *options, logger *slog.Logger) (err error) {
	config, tlsConfig, err := configure(ctx, opts, logger)
	if err != nil {
		return err
	}
	// Clients that connect during the load wait for it. An error would let those
	// that fail open admit everything meanwhile.
	listeners, err := listen(opts, tlsConfig)
	if err != nil {
		return err
	}
	defer closeAll(listeners)
	doors, err := openDoors(opts, tlsConfig, &config)
	if err != nil {
		return err
	}
	defer doors.close()
	// HTTP is the first to answer and the last to stop, so that probes can tell a
	// load or a shutdown from a crash.
	monitor, stopHTTP, err := serveMonitor(ctx, opts, tlsConfig, &config)
	if err != nil {
		return err
	}
	defer stopHTTP()

	keyspace := engine.New(engine.Options{Memory: engine.NewMemory(opts.keysShare(config.MaxMemory)), Logger: logger})
	go tuneCollector(ctx, config.MaxMemory, keyspace.Memory().OffHeap, doors.api != nil || doors.grpc != nil)
	closeDir, err := openDir(ctx, opts, keyspace, &config)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}

	svc := service.New(keyspace, config)
	srv := server.New(svc, server.Config{})
	var failed <-chan error
	if node := config.Cluster; node != nil {
		failed = node.Failed()
	}
	monitor.Show(svc) // first, so that no client has a reply while the probes still say "loading"
	for _, l := range listeners {
		logger.Info("listening", "address", l.Addr(), "tls", l.tls != nil)
		go srv.Serve(l.Listener, l.tls)
	}
	shutdown := together(append(doors.serve(svc, logger), srv.Shutdown))
	logReady := func() {
		logger.Info("ready", "version", version, "pid", os.Getpid(), "auth", opts.guarded(), "dir", opts.Dir, "maxmemory", config.MaxMemory)
	}
	if node := config.Cluster; node == nil {
		logReady()
	} else {
		go func() {
			if node.AwaitReady(ctx) == nil {
				logReady()
			}
		}()
	}

	select {
	case <-ctx.Done():
	case err := <-failed:
		return err // closing might wait for a failing disk, and send heartbeats meanwhile
	}
	logger.Info("stopping")
	if node := config.Cluster; node != nil && within(ctx, shutdownTimeout, node.Leave) != nil {
		logger.Warn("could not hand over all that this node leads; its peers will hold an election", "after", shutdownTimeout)
	}
	if within(ctx, shutdownTimeout, shutdown) != nil {
		logger.Warn("cut off clients that did not read their last replies", "after", shutdownTimeout)
	}
	return within(ctx, closeTimeout, closeDir)
}

// configure reads the files that the flags name, and watches them until ctx ends.
func configure(ctx context.Context, opts *options, logger *slog.Logger) (config service.Config, tlsConfig *tls.Config, err error) {
	config = service.Config{MaxClients: opts.MaxClients, Version: version, Settings: opts.settings(), Logger: logger}
	config.Files = reload.NewGroup(ctx, logger)
	if config.Rules, err = watchRules(opts.Rules, config.Files); err != nil {
		return config, nil, err
	}
	if config.MaxMemory, err = opts.memoryCap(); err != nil {
		return config, nil, err
	}
	if err := loadUsers(ctx, opts, &config); err != nil {
		return config, nil, err
	}
	tlsConfig, err = loadTLS(opts, &config)
	return config, tlsConfig, err
}

// openDir sets config.Cluster or config.Disk, if there is a --dir, and returns what closes it.
func openDir(ctx context.Context, opts *options, keyspace *engine.Engine, config *service.Config) (closeDir stopper, err error) {
	switch {
	case opts.Dir == "":
		return func(context.Context) error { return nil }, nil
	case opts.ClusterAddr != "":
		config.Cluster, err = openNode(opts, keyspace.Memory(), config.Files, config.Logger)
		return config.Cluster.Close, err
	}
	config.Disk, err = persist.Open(ctx, keyspace, persist.Options{Dir: opts.Dir, Interval: time.Duration(opts.syncPolicy()), Logger: config.Logger})
	return config.Disk.Close, err
}

// A stopper ends something gracefully, or abruptly once its context has ended.
type stopper func(context.Context) error

// together returns a stopper that runs several at once.
func together(stoppers []stopper) stopper {
	return func(ctx context.Context) error {
		var group errgroup.Group
		for _, stop := range stoppers {
			group.Go(func() error { return stop(ctx) })
		}
		return group.Wait()
	}
}

// within gives a step of the shutdown some time, though ctx has ended.
func within(ctx context.Context, timeout time.Duration, step stopper) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	return step(ctx)
}

// watchRules returns nil if there is no file.
func watchRules(path string, files *reload.Group) (*rules.File, error) {
	if path == "" {
		return nil, nil
	}
	file, err := rules.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use --rules: %w", err)
	}
	files.Watch(file.Watcher)
	return file, nil
}
