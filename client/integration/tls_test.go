package integration

import (
	"crypto/tls"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

func TestMistakeThatOutlastsTheTimeoutIsAnErrorUntilMended(t *testing.T) {
	cert := resptest.NewCertificate(t)
	s := startServer(t, service.Config{}, &tls.Config{Certificates: []tls.Certificate{cert.Pair}})
	var mended atomic.Bool
	slowToDistrust := &tls.Config{RootCAs: cert.Pool, VerifyConnection: func(tls.ConnectionState) error {
		if mended.Load() {
			return nil
		}
		time.Sleep(brief + tick)
		return &tls.CertificateVerificationError{Err: assert.AnError}
	}}
	own := newRedis(t, &redis.Options{Addr: s.addr, TLSConfig: slowToDistrust, DialerRetries: 1})
	l := newClient(t, client.Options{Redis: own, Timeout: brief}).MustLimiter("p", client.Sliding(5, "1m"))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := l.Allow(t.Context(), "k")
		assert.ErrorIs(c, err, assert.AnError)
	}, patience, tick)
	mended.Store(true)
	served(t, l, "k")
}

func TestPlainTextOnATLSPortIsAMistake(t *testing.T) {
	s := startServer(t, service.Config{}, &tls.Config{Certificates: []tls.Certificate{resptest.NewCertificate(t).Pair}})
	eachConnection(t, func(t *testing.T, to func(string, client.Options) *client.Client) {
		assert.ErrorContains(t, to(s.addr, client.Options{}).Ping(t.Context()), "rediss://")
		l := to(s.addr, client.Options{}).MustLimiter("p", client.Sliding(5, "1m"))
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() {
				_, err := l.Allow(t.Context(), "k")
				assert.ErrorContains(t, err, "rediss://")
			})
		}
		calls.Wait()
	})
}
