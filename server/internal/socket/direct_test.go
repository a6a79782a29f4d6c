package socket

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func directPair(t *testing.T) (server *Direct, client net.Conn) {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	client, err = new(net.Dialer).DialContext(t.Context(), "tcp", l.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	accepted, err := l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = accepted.Close() })
	server, err = NewDirect(accepted)
	require.NoError(t, err)
	return server, client
}

func TestDirectEchoesMoreThanTheKernelHolds(t *testing.T) {
	server, client := directPair(t)
	sent := bytes.Repeat([]byte("0123456"), 4<<20)
	go func() {
		_, _ = client.Write(sent) // a failure shows as missing bytes
		_ = client.(Conn).CloseWrite()
	}()
	got, err := io.ReadAll(server)
	require.NoError(t, err)
	go func() {
		n, err := server.Write(got)
		assert.Equal(t, len(got), n, err)
		_ = server.CloseWrite()
	}()
	echo, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, echo))
}

func TestDirectFailsAsAPlainConnectionDoes(t *testing.T) {
	server, _ := directPair(t)
	var failed *net.OpError
	require.NoError(t, server.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := server.Read(make([]byte, 1))
	require.ErrorAs(t, err, &failed)
	assert.Equal(t, "read", failed.Op)
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)

	require.NoError(t, server.Close())
	_, err = server.Read(make([]byte, 1))
	assert.ErrorIs(t, err, net.ErrClosed)
	_, err = server.Write([]byte("x"))
	assert.ErrorIs(t, err, net.ErrClosed)
}
