//go:build unix

package integration

import (
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
)

func TestClosedTLSConnectionIsNotUsed(t *testing.T) {
	listener := tls.NewListener(listen(t), &tls.Config{Certificates: []tls.Certificate{resptest.NewCertificate(t).Pair}})
	accepted := make(chan net.Conn, 8)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- conn
			go serveFake(conn, func(words []string) string {
				if reply, ok := handshake(words); ok {
					return reply
				}
				return admitted
			})
		}
	}()
	l := newClient(t, client.Options{URL: "rediss://" + listener.Addr().String() + "?skip_verify=true"}).MustLimiter("p", client.Sliding(5, "1m"))
	for range 2 {
		require.NoError(t, allow(t, l, "k").Cause)
		require.NoError(t, allow(t, l, "k").Cause)
		assert.Len(t, accepted, 1, "a live connection is used again")
		require.NoError(t, (<-accepted).Close())
	}
}
