package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	echo  Call[string, string] = "echo"
	greet Stream[string]       = "greet"
)

func newNetwork(t *testing.T, secret string, speaks versions) (n *Network, dials *atomic.Int32) {
	t.Helper()
	dials = new(atomic.Int32)
	n, err := NewNetwork([]string{secret}, func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	})
	require.NoError(t, err)
	n.versions = speaks
	return n, dials
}

// serve starts a server whose echo call reads twice from hold, if it is asked to "wait".
func serve(t *testing.T, n *Network) (addr string, hold chan struct{}) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s, hold := n.NewServer(t.Context(), slog.New(slog.DiscardHandler)), make(chan struct{})
	echo.Handle(s, func(ctx context.Context, text string) (string, error) {
		switch text {
		case "wait":
			<-hold
			<-hold
		case "hang":
			<-ctx.Done()
			time.Sleep(10 * time.Millisecond)
		case "fail":
			return "", errors.New("as asked")
		}
		return text, nil
	})
	greet.Handle(s, func(name string) (func(net.Conn), error) {
		if name == "" {
			return nil, errors.New("no name")
		}
		return func(conn net.Conn) {
			_, _ = io.WriteString(conn, name)
			_, _ = io.Copy(conn, conn)
		}, nil
	})
	stopped := make(chan error)
	go func() { stopped <- s.Serve(listener) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	return listener.Addr().String(), hold
}

func TestATimedOutCallHarmsNoOther(t *testing.T) {
	n, dials := newNetwork(t, "s", supported)
	addr, hold := serve(t, n)
	slow := make(chan error)
	go func() {
		_, err := echo.Do(t.Context(), n, addr, "wait")
		slow <- err
	}()
	hold <- struct{}{}

	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := echo.Do(brief, n, addr, "hang")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	hold <- struct{}{}
	require.NoError(t, <-slow)
	_, err = echo.Do(t.Context(), n, addr, "fail")
	require.EqualError(t, err, "as asked")
	assert.EqualValues(t, 1, dials.Load())
}

func TestAStreamCarriesBytesBothWays(t *testing.T) {
	n, _ := newNetwork(t, "s", supported)
	addr, _ := serve(t, n)
	_, err := greet.Dial(t.Context(), n, addr, "")
	require.ErrorContains(t, err, "no name")

	conn, err := greet.Dial(t.Context(), n, addr, "ada")
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, " lovelace\n")
	require.NoError(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "ada lovelace\n", line)
}

func TestPeersUseTheNewestVersionThatBothSpeak(t *testing.T) {
	server, _ := newNetwork(t, "s", versions{3, 5})
	addr, _ := serve(t, server)
	client, _ := newNetwork(t, "s", supported)
	for speaks, want := range map[versions]int{{2, 2}: 0, {2, 3}: 3, {4, 9}: 5, {6, 7}: 0} {
		client.versions = speaks
		_, errCall := echo.Do(t.Context(), client, addr, "")
		conn, errStream := greet.Dial(t.Context(), client, addr, "ada")
		if want == 0 {
			require.ErrorIs(t, errCall, ErrVersion)
			require.ErrorIs(t, errStream, ErrVersion)
			continue
		}
		require.NoError(t, errors.Join(errCall, errStream))
		assert.Equal(t, want, conn.(*Conn).Version)
		require.NoError(t, conn.Close())
	}
}

func TestVersion1IsRefusedWithAdvice(t *testing.T) {
	n, _ := newNetwork(t, "s", supported)
	old := baseConfig()
	old.Certificates = []tls.Certificate{*(*n.keys.Load())[0].certificate}
	old.NextProtos = []string{version1}

	addr, _ := serve(t, n)
	conn, err := tls.Dial("tcp", addr, old)
	require.NoError(t, err)
	defer conn.Close()
	_, err = fmt.Fprintln(conn, `{"Purpose":"control"}`)
	require.NoError(t, err)
	refusal, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, refusal, "stop every node")

	listener, err := tls.Listen("tcp", "127.0.0.1:0", old)
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	_, err = echo.Do(t.Context(), n, listener.Addr().String(), "")
	assert.ErrorIs(t, err, ErrVersion)
}

func TestAPeerWithoutTheSecretIsRefused(t *testing.T) {
	server, _ := newNetwork(t, "s", supported)
	addr, _ := serve(t, server)
	client, _ := newNetwork(t, "a guess", supported)
	_, err := echo.Do(t.Context(), client, addr, "")
	require.ErrorIs(t, err, ErrWrongSecret)

	careless := baseConfig() // the server must refuse by itself
	careless.Certificates = []tls.Certificate{*(*client.keys.Load())[0].certificate}
	conn, err := tls.Dial("tcp", addr, careless)
	require.NoError(t, err, "in TLS 1.3 the refusal follows the dialler's side of the handshake")
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorContains(t, err, "bad certificate")
}

func TestReachingANewProcessClosesTheConnectionsToTheOld(t *testing.T) {
	var resolved string
	client, err := NewNetwork([]string{"s"}, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, resolved)
	})
	require.NoError(t, err)
	before, _ := newNetwork(t, "s", supported)
	after, _ := newNetwork(t, "s", supported)

	resolved, _ = serve(t, before)
	first := openStream(t, client, "node:1")
	require.NoError(t, before.SetSecrets("s", "next"))
	second := openStream(t, client, "node:1")
	assert.True(t, echoes(t, first))

	resolved, _ = serve(t, after)
	third := openStream(t, client, "node:1")
	assert.Equal(t, []bool{false, false, true}, []bool{echoes(t, first), echoes(t, second), echoes(t, third)})
}
