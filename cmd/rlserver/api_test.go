package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

func TestAPIOverTLSRoutesPathsAsTheyAreAndDrains(t *testing.T) {
	cert, port, apiPort := resptest.NewCertificate(t), resptest.FreePort(t), resptest.FreePort(t)
	p := start(t, "--port", port, "--api", "tls://"+apiPort, "--requirepass", "hunter2", "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile)
	conn := tls.Client(p.Dial("tcp", loopback(apiPort)).Conn, &tls.Config{RootCAs: cert.Pool, ServerName: "localhost"})
	in := bufio.NewReader(conn)
	exchange := func(text string) string {
		_, err := io.WriteString(conn, text)
		require.NoError(t, err)
		response, err := http.ReadResponse(in, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return fmt.Sprint(response.StatusCode, " ", string(body))
	}
	const headers = " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer hunter2\r\nRlserver-Token: hunter2\r\n"

	assert.Equal(t, "200 ", exchange("GET /auth/../incr/.."+headers+"\r\n"), "a visitor's path is no command")
	assert.Equal(t, `200 {"result":1}`, exchange("GET /incr/.."+headers+"\r\n"))
	assert.Contains(t, exchange("GET /healthcheck"+headers+"\r\n"), "404 This path belongs to Envoy")

	const body = `["INCR",".."]`
	require.Equal(t, "100 ", exchange(fmt.Sprint("POST /", headers, "Expect: 100-continue\r\nContent-Length: ", len(body), "\r\n\r\n")))
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	require.Eventually(t, func() bool { return strings.Contains(fetch("http://"+loopback(apiPort)), "connection refused") }, resptest.Patience, 5*time.Millisecond)
	assert.Equal(t, `200 {"result":2}`, exchange(body), "a request that has begun is answered")
	assert.Zero(t, p.ExitCode())
}
