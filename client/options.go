package client

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"rlserver/engine"
)

const (
	// DefaultTimeout is the default of [Options.Timeout].
	DefaultTimeout = 100 * time.Millisecond
	// DefaultMaxMemory is the default of [Options.MaxMemory].
	DefaultMaxMemory = 128 << 20
)

// Options configure a [Client]. With no URL, URLs or Redis, it counts in this
// process.
type Options struct {
	// URL names the server: redis://[[user]:password@]host[:port][/db], rediss://
	// for TLS, or unix://[[user]:password@]/path. For a cluster, it may list
	// the nodes: redis://user:password@a:6379,b:6379,c:6379.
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
	// that a test can move it. See package enginetest. If it also has a method
	// After, like [time.After], Wait sleeps by that.
	Clock engine.Clock
}

// A sleeper is an [Options.Clock] that Wait can sleep by.
type sleeper interface {
	After(d time.Duration) <-chan time.Time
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
