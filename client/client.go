package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"rlserver/rules"
)

// ErrClosed is returned for a call on a [Client] that has been closed.
var ErrClosed = errors.New("rlserver: the client is closed")

// A Client is the place where counts are kept: a server, or this process. It is
// safe for concurrent use, and concurrent calls share round trips, so a program
// should have one for all its limiters.
type Client struct {
	server   *remote             // nil if there is none
	history  *history            // what the server last said; nil if there is no server
	owned    []*redis.Client     // the connections that are not the application's
	local    *embedded           // the fallbacks' counts, or all of them if there is no server
	rules    func() *rules.Rules // nil if the options give none
	fallback Fallback

	now   func() time.Time
	after func(time.Duration) <-chan time.Time

	// life ends at Close, and the background work with it.
	life      context.Context
	end       context.CancelFunc
	closeOnce sync.Once

	// closing ends just before life, so that calls of Wait can still send their refunds.
	// Each call holds a read lock on waits until it is done, and Close waits for them.
	closing  context.Context
	endWaits context.CancelFunc
	waits    sync.RWMutex
}

// New returns a Client. It does not connect: the first call does, or [Client.Ping].
func New(opts Options) (*Client, error) {
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("rlserver: %w", err)
	}
	nodes, err := parseURLs(opts.urls())
	if err != nil {
		return nil, fmt.Errorf("rlserver: invalid URL: %w", err)
	}
	logger := cmp.Or(opts.Logger, slog.Default())
	c := &Client{
		fallback: opts.Fallback,
		now:      time.Now,
		after:    time.After,
	}
	if opts.Clock != nil {
		c.now = opts.Clock.Wall
	}
	if clock, ok := opts.Clock.(sleeper); ok {
		c.after = clock.After
	}
	c.life, c.end = context.WithCancel(context.Background())
	if c.rules, err = loadRules(c.life, &opts, logger); err != nil {
		c.end()
		return nil, fmt.Errorf("rlserver: invalid rules: %w", err)
	}
	c.closing, c.endWaits = context.WithCancel(c.life)
	c.local = newEmbedded(opts.Clock, cmp.Or(opts.MaxMemory, DefaultMaxMemory), c.rules, logger)

	timeout := cmp.Or(opts.Timeout, DefaultTimeout)
	var servers []redis.UniversalClient
	if opts.Redis != nil {
		servers = append(servers, opts.Redis)
	}
	for _, settings := range nodes {
		own := newRedisClient(*settings, timeout)
		servers, c.owned = append(servers, own), append(c.owned, own)
	}
	if len(servers) == 0 {
		logger.Info("rlserver: no server URL, so limits are counted in this process alone")
		return c, nil
	}
	c.history = newHistory(c.now)
	if c.server, err = newRemote(c.life, servers, timeout, logger); err != nil {
		return nil, errors.Join(fmt.Errorf("rlserver: %w", err), c.Close())
	}
	return c, nil
}

// Ping connects, and reports whether the server answers and accepts the
// password. It waits for up to two seconds more than the Timeout. Of several nodes
// it tries all, and one answer is enough.
//
// Called at start-up, it finds a mistake before a user does, and spares the
// first decision the handshake. An outage is an error that wraps [ErrUnavailable].
func (c *Client) Ping(ctx context.Context) error {
	if err := c.ready(ctx); err != nil || c.server == nil {
		return err
	}
	return c.server.ping(ctx)
}

// Close frees the client's connections, and the counts kept in this process. Calls
// of Wait end with [ErrClosed], and refunds that they owe are sent first.
func (c *Client) Close() (err error) {
	c.closeOnce.Do(func() {
		c.endWaits()
		c.waits.Lock()
		defer c.waits.Unlock()
		c.end()
		c.local.close()
		if c.server != nil {
			err = c.server.stopwatch.close()
		}
		for _, own := range c.owned {
			err = errors.Join(err, own.Close())
		}
	})
	return err
}

// ready returns the reason why a call should go no further, if there is one.
func (c *Client) ready(ctx context.Context) error {
	if c.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}
