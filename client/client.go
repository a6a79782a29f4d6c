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

	"rlserver/engine"
	"rlserver/rules"
)

const (
	// DefaultTimeout is the default of [Options.Timeout].
	DefaultTimeout = 100 * time.Millisecond
	// DefaultMaxMemory is the default of [Options.MaxMemory].
	DefaultMaxMemory = 128 << 20
)

// ErrClosed is returned for a call on a [Client] that has been closed.
var ErrClosed = errors.New("rlserver: the client is closed")

// Options configure a [Client]. With no URL, URLs or Redis, it counts in this
// process.
type Options struct {
	// URL names the server: redis://[:password@]host[:port][/db], rediss://
	// for TLS, or unix://[:password@]/path. For a cluster, it may list
	// the nodes: redis://:password@a:6379,b:6379,c:6379.
	URL string
	// URLs name the nodes of one cluster, in place of URL. Calls go to the first
	// until it fails, and then to the next.
	URLs []string
	// Redis is the application's own connection to the server, in place of a
	// URL. It stays the application's to close. Its retries never send a
	// command twice, but it may dial several times. Neither those nor its timeouts
	// can make a call last longer than Timeout.
	Redis redis.UniversalClient

	// Timeout is how long a node may stay silent, connecting included, before
	// it is taken to be down. Time in which this process is paused, or too busy
	// to read a reply, does not count; a call's context bounds its whole wait.
	// It defaults to DefaultTimeout.
	Timeout time.Duration
	// Fallback is how limiters decide in an outage. It defaults to FailLocal.
	Fallback Fallback

	// Rules is the text of a rules file, for [Client.Rule]. With no server, these
	// are the rules. With one, they are what the fallbacks go by.
	Rules string
	// RulesFile is the path of such a file, in place of Rules. It is read again
	// when it changes.
	RulesFile string
	// MaxMemory is the most bytes that the counts in this process may take. At
	// that, no count is dropped. With no server, calls that need more are refused;
	// in an outage, they are counted approximately. It defaults to DefaultMaxMemory.
	MaxMemory int64

	// Logger is told of outages. It defaults to slog.Default.
	Logger *slog.Logger
	// Clock replaces the system's clock for counts kept in this process, so
	// that a test can move it. See package enginetest.
	Clock engine.Clock
}

func (o *Options) validate() error {
	switch {
	case o.URL != "" && len(o.URLs) > 0:
		return errors.New("give URL or URLs, not both")
	case len(o.urls()) > 0 && o.Redis != nil:
		return errors.New("give a URL or a Redis client, not both")
	case o.Rules != "" && o.RulesFile != "":
		return errors.New("give Rules or a RulesFile, not both")
	case o.MaxMemory < 0:
		return fmt.Errorf("invalid MaxMemory %d: want more than 0, or 0 for %d", o.MaxMemory, DefaultMaxMemory)
	case o.Timeout < 0:
		return fmt.Errorf("invalid timeout %v: want more than 0, or 0 for %v", o.Timeout, DefaultTimeout)
	case o.Fallback > FailClosed:
		return fmt.Errorf("invalid fallback %d: want FailLocal, FailOpen or FailClosed", o.Fallback)
	}
	return nil
}

func (o *Options) urls() []string {
	if o.URL != "" {
		return []string{o.URL}
	}
	return o.URLs
}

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

	// closing ends just before life, so that calls of Wait can give their places up.
	// Each holds waits for reading until it has.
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
