package integration

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

func TestInvalidOptionsNameTheCause(t *testing.T) {
	for want, opts := range map[string]client.Options{
		"not both":              {URL: "redis://127.0.0.1:7600", Redis: &redis.Client{}},
		"URL or URLs":           {URL: "redis://a", URLs: []string{"redis://b"}},
		"different databases":   {URLs: []string{"redis://a/1", "redis://b/2"}},
		"Rules or a RulesFile":  {Rules: "[rules]", RulesFile: "rules.toml"},
		"invalid rules: line 2": {Rules: "[rules]\nk = 'sliding five 1m'"},
		"invalid MaxMemory":     {MaxMemory: -1},
		"invalid timeout":       {Timeout: -1},
		"invalid fallback":      {Fallback: client.FailClosed + 1},
		"invalid URL":           {URL: "127.0.0.1:7600"},
	} {
		_, err := client.New(opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestSaysOnceThatItCountsInProcess(t *testing.T) {
	var log logBuffer
	c := newClient(t, client.Options{Logger: log.logger()})
	allow(t, c.MustLimiter("a", client.Sliding(1, "1m")), "k")
	allow(t, c.MustLimiter("b", client.Sliding(1, "1m")), "k")
	assert.Equal(t, 1, strings.Count(log.String(), "\n"))
	assert.Contains(t, log.String(), "in this process")
}

func TestConnectsOnFirstUse(t *testing.T) {
	s := startServer(t, service.Config{}, nil)
	r := newRedis(t, &redis.Options{Addr: s.addr})
	c := newClient(t, client.Options{Redis: r})
	l := c.MustLimiter("p", client.Sliding(1, "1m"))
	assert.Zero(t, r.PoolStats().TotalConns)
	assert.NoError(t, allow(t, l, "k").Cause)

	require.NoError(t, c.Close())
	assert.NoError(t, r.Ping(t.Context()).Err(), "the application's client stays open")
}

func TestPasswordIsCheckedAndNeverShown(t *testing.T) {
	s := startServer(t, service.Config{Password: "hunter/2"}, nil)
	var log logBuffer
	for credentials, want := range map[string]string{"": "NOAUTH", ":hunter3@": "WRONGPASS", "ada:hunter%2F2@": "WRONGPASS"} {
		c := newClient(t, client.Options{URL: "redis://" + credentials + s.addr, Logger: log.logger()})
		for range 3 {
			d, err := c.MustLimiter("p", client.Sliding(1, "1m")).Allow(t.Context(), "k")
			require.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, client.ErrUnavailable)
			assert.NotContains(t, err.Error(), "hunter")
			assert.Zero(t, d)
		}
		assert.ErrorContains(t, c.Ping(t.Context()), want)
	}
	assert.NoError(t, newClient(t, client.Options{URL: "redis://:hunter%2F2@" + s.addr}).Ping(t.Context()))

	down := newClient(t, client.Options{URL: "redis://:hunter2@127.0.0.1:" + resptest.FreePort(t), Logger: log.logger()})
	err := down.Ping(t.Context())
	require.ErrorIs(t, err, client.ErrUnavailable)
	assert.NotContains(t, err.Error()+log.String(), "hunter")
}

func TestTLS(t *testing.T) {
	cert := resptest.NewCertificate(t)
	s := startServer(t, service.Config{}, &tls.Config{Certificates: []tls.Certificate{cert.Pair}})
	for _, opts := range []client.Options{
		{URL: "rediss://" + s.addr + "?skip_verify=true"},
		{Redis: newRedis(t, &redis.Options{Addr: s.addr, TLSConfig: &tls.Config{RootCAs: cert.Pool}})},
	} {
		assert.NoError(t, allow(t, newClient(t, opts).MustLimiter("p", client.Sliding(5, "1m")), "k").Cause)
	}

	_, err := newClient(t, client.Options{URL: "rediss://" + s.addr}).MustLimiter("p", client.Sliding(5, "1m")).Allow(t.Context(), "k")
	assert.ErrorContains(t, err, "certificate", "an untrusted server is a mistake, not an outage")
}
