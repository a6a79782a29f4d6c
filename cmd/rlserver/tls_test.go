package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// concatenate overwrites a file, in place, with the texts of others.
func concatenate(t *testing.T, to string, from ...string) {
	t.Helper()
	var all []byte
	for _, path := range from {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		all = append(all, text...)
	}
	require.NoError(t, os.WriteFile(to, all, 0o600))
}

func awaitLogged(t *testing.T, p *resptest.Process, text string, times int) {
	t.Helper()
	for deadline := time.Now().Add(resptest.Patience); strings.Count(p.Log(), text) < times; time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "%q is not in the log:\n%s", text, p.Log())
	}
}

// decideOverTLS makes one decision on a connection of its own.
func decideOverTLS(addr string, config *tls.Config) (state tls.ConnectionState, err error) {
	conn, err := tls.Dial("tcp", addr, config)
	if err != nil {
		return state, err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "RL.FIXED k 1000000 1h\r\n"); err != nil {
		return state, err
	}
	reply, err := resptest.Read(bufio.NewReader(conn))
	if err == nil && !strings.HasPrefix(reply.String(), "[1 ") {
		err = fmt.Errorf("the reply is %s", reply)
	}
	return conn.ConnectionState(), err
}

func TestACertificateIsChangedUnderLoadWithNoErrorAndEveryPortShowsIt(t *testing.T) {
	old, next, envoyConfig := resptest.NewCertificate(t), resptest.NewCertificate(t), t.TempDir()
	port, httpPort, apiPort, grpcPort := resptest.FreePort(t), resptest.FreePort(t), resptest.FreePort(t), resptest.FreePort(t)
	require.NoError(t, os.WriteFile(filepath.Join(envoyConfig, "a.yaml"), []byte("domain: a\n"), 0o600))
	p := start(t, "--port", "0", "--tls-port", port, "--http", "tls://"+httpPort, "--api", "tls://"+apiPort,
		"--grpc", "tls://"+grpcPort, "--envoy-config", envoyConfig, "--tls-cert-file", old.CertFile, "--tls-key-file", old.KeyFile)
	either := &tls.Config{RootCAs: old.Pool.Clone(), ServerName: "localhost"}
	either.RootCAs.AddCert(next.Pair.Leaf)
	lasting := resptest.Over(t, tls.Client(p.Dial("tcp", loopback(port)).Conn, either))
	require.Equal(t, "+PONG", lasting.Do("PING"))
	shown := func() *x509.Certificate {
		state, err := decideOverTLS(loopback(port), either)
		require.NoError(t, err)
		return state.PeerCertificates[0]
	}

	var load sync.WaitGroup
	var stopped atomic.Bool
	var decisions atomic.Int64
	defer load.Wait()
	defer stopped.Store(true)
	for range 2 {
		load.Go(func() {
			for ; !stopped.Load(); decisions.Add(1) {
				if _, err := decideOverTLS(loopback(port), either); !assert.NoError(t, err) {
					return
				}
			}
		})
	}

	concatenate(t, old.CertFile, next.CertFile)
	awaitLogged(t, p, "private key does not match", 1)
	assert.True(t, shown().Equal(old.Pair.Leaf), "half of a new pair changes nothing")
	concatenate(t, old.KeyFile, next.KeyFile)
	awaitLogged(t, p, "reloaded the TLS files", 1)
	assert.True(t, shown().Equal(next.Pair.Leaf))
	assert.Equal(t, "+PONG", lasting.Do("PING"))
	assert.Positive(t, decisions.Load())

	for _, port := range []string{httpPort, apiPort, grpcPort} {
		conn, err := tls.Dial("tcp", loopback(port), &tls.Config{RootCAs: next.Pool, NextProtos: []string{"h2", "http/1.1"}})
		require.NoError(t, err)
		if port == grpcPort {
			assert.Equal(t, "h2", conn.ConnectionState().NegotiatedProtocol, "gRPC's clients insist on it")
		}
		assert.NoError(t, conn.Close())
	}
}

func TestAnAuthorityThatLeavesTheFileAdmitsNobodyNotEvenByResumption(t *testing.T) {
	cert, old, next, port := resptest.NewCertificate(t), resptest.NewCertificate(t), resptest.NewCertificate(t), resptest.FreePort(t)
	p := start(t, "--port", "0", "--tls-port", port, "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", old.CertFile)
	p.Dial("tcp", loopback(port))
	as := func(client resptest.Certificate) *tls.Config {
		return &tls.Config{RootCAs: cert.Pool, Certificates: []tls.Certificate{client.Pair}, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	}
	resuming := as(old)
	for _, resumes := range []bool{false, true} {
		state, err := decideOverTLS(loopback(port), resuming)
		require.NoError(t, err)
		require.Equal(t, resumes, state.DidResume)
	}

	concatenate(t, old.CertFile, next.CertFile)
	awaitLogged(t, p, "reloaded the TLS files", 1)
	_, err := decideOverTLS(loopback(port), resuming)
	assert.Error(t, err)
	_, err = decideOverTLS(loopback(port), as(next))
	assert.NoError(t, err)
}

func TestAChainThatIsCutShortIsRefused(t *testing.T) {
	cert, intermediate := resptest.NewCertificate(t), resptest.NewCertificate(t)
	opts := tlsOptions{TLSCertFile: cert.CertFile, TLSKeyFile: cert.KeyFile}
	concatenate(t, cert.CertFile, cert.CertFile, intermediate.CertFile)
	chain, err := os.ReadFile(cert.CertFile)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(cert.CertFile, []byte("\ufeff"+strings.ReplaceAll(string(chain), "\n", "\r\n")), 0o600))
	config, err := opts.readTLS(nil, time.Now())
	require.NoError(t, err)
	assert.Len(t, config.Certificates[0].Certificate, 2)

	require.NoError(t, os.WriteFile(cert.CertFile, chain[:len(chain)-100], 0o600))
	_, err = opts.readTLS(nil, time.Now())
	assert.ErrorContains(t, err, "cut short")
}

func TestAnExpiredCertificateDoesNotReplaceAValidOne(t *testing.T) {
	cert := resptest.NewCertificate(t)
	opts, now := tlsOptions{TLSCertFile: cert.CertFile, TLSKeyFile: cert.KeyFile}, cert.Pair.Leaf.NotAfter.Add(time.Second)
	expiring := func(at time.Time) *tls.Config {
		return &tls.Config{Certificates: []tls.Certificate{{Leaf: &x509.Certificate{NotAfter: at}}}}
	}
	_, err := opts.readTLS(expiring(now.Add(time.Hour)), now)
	assert.ErrorContains(t, err, "expired at")
	for _, inForce := range []*tls.Config{nil, expiring(now.Add(-time.Hour))} {
		_, err = opts.readTLS(inForce, now)
		assert.NoError(t, err)
	}
}
