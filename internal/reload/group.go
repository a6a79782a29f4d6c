package reload

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// A Group runs the watchers of a server, and gives each of them every SIGHUP. It
// is safe for concurrent use.
type Group struct {
	ctx    context.Context
	logger *slog.Logger

	mu       sync.Mutex
	watchers []*Watcher
}

// NewGroup returns a group that runs until ctx ends. From now on SIGHUP does not
// end the process, even if there is nothing to reload.
func NewGroup(ctx context.Context, logger *slog.Logger) *Group {
	notifyHangups()
	return &Group{ctx: ctx, logger: logger}
}

func notifyHangups() chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}

// Watch starts w.
func (g *Group) Watch(w *Watcher) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watchers = append(g.watchers, w)
	hangups := notifyHangups()
	go func() {
		defer signal.Stop(hangups)
		w.Watch(g.ctx, hangups, g.logger)
	}()
}

// Errs has an entry for each kind of file that is watched: why its last load
// failed, or nil. A nil group has none.
func (g *Group) Errs() map[string]error {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	errs := make(map[string]error, len(g.watchers))
	for _, w := range g.watchers {
		errs[w.kind] = errors.Join(errs[w.kind], w.Err())
	}
	return errs
}
