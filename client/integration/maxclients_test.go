package integration

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

// startFullServer starts a server whose only connection is taken.
func startFullServer(t *testing.T) *testServer {
	t.Helper()
	s := startServer(t, service.Config{MaxClients: 1}, nil)
	require.Equal(t, "PONG", resptest.Dial(t, "tcp", s.addr).Call("PING").Text)
	return s
}

func TestNodeWithTooManyClientsCostsNoDecision(t *testing.T) {
	url := "redis://" + startFullServer(t).addr + "," + startServer(t, service.Config{}, nil).addr
	d := allow(t, newClient(t, client.Options{URL: url}).MustLimiter("p", client.Sliding(5, "1m")), "k")
	assert.NoError(t, d.Cause)
	assert.EqualValues(t, 4, d.Remaining)
}

func TestTooManyClientsIsNamedAsTheCause(t *testing.T) {
	addr := startFullServer(t).addr
	for _, url := range []string{"redis://" + addr, "redis://shop:secret@" + addr + "/3"} {
		d := allow(t, newClient(t, client.Options{URL: url}).MustLimiter("p", client.Sliding(5, "1m")), "k")
		assert.ErrorIs(t, d.Cause, client.ErrUnavailable, url)
		assert.ErrorContains(t, d.Cause, "max number of clients reached", url)
	}
}

// A full server hangs up on a TLS client, since an error would cost it a handshake.
func TestNodeThatEndsTheTLSHandshakeCostsNoDecision(t *testing.T) {
	full := listen(t)
	go func() {
		for conn, err := full.Accept(); err == nil; conn, err = full.Accept() {
			_ = conn.Close()
		}
	}()
	s := startServer(t, service.Config{}, &tls.Config{Certificates: []tls.Certificate{resptest.NewCertificate(t).Pair}})
	url := "rediss://" + full.Addr().String() + "," + s.addr + "?skip_verify=true"
	assert.NoError(t, allow(t, newClient(t, client.Options{URL: url}).MustLimiter("p", client.Sliding(5, "1m")), "k").Cause)
}
