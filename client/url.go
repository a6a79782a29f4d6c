package client

import (
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"rlserver/internal/redisurl"
)

var errURLForm = errors.New("want redis://[[user]:password@]host[:port][,host[:port]...][/db], or rediss:// or unix://, " +
	"with any of / ? # % or space in the password percent-encoded")

// parseURLs returns the settings for each node that the URLs name.
func parseURLs(urls []string) ([]*redis.Options, error) {
	var nodes []*redis.Options
	for _, raw := range urls {
		before, hosts, after := cutHosts(raw)
		for host := range strings.SplitSeq(hosts, ",") {
			if host == "" && hosts != "" {
				return nil, errURLForm
			}
			settings, err := parseURL(before + host + after)
			if err != nil {
				return nil, err
			}
			if len(nodes) > 0 && settings.DB != nodes[0].DB {
				return nil, errors.New("the URLs name different databases, which would be different counts")
			}
			nodes = append(nodes, settings)
		}
	}
	return nodes, nil
}

// cutHosts splits a URL around its list of hosts, which net/url cannot read.
func cutHosts(raw string) (before, hosts, after string) {
	_, rest, _ := strings.Cut(raw, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest, after = rest[:end], rest[end:]
	}
	hosts = rest[strings.LastIndexByte(rest, '@')+1:]
	return raw[:len(raw)-len(hosts)-len(after)], hosts, after
}

// parseURL returns the settings of a connection that the client makes itself.
func parseURL(raw string) (*redis.Options, error) {
	if !redisurl.Safe(raw) {
		return nil, errURLForm
	}
	settings, err := redis.ParseURL(raw)
	if err != nil {
		return nil, err
	}

	// The breaker retries in the background, so that no caller waits for a retry.
	settings.MaxRetries, settings.DialerRetries = -1, 1
	settings.ContextTimeoutEnabled = true
	// The first call pays for the handshake, which these cut to one round trip.
	settings.Protocol, settings.DisableIdentity = 2, true
	// Every command goes in a pipeline, so pipelines need no pool of their own.
	settings.PipelinePoolSize = -1
	return settings, nil
}
